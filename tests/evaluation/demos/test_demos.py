import json

import pytest

from evaluation.demos import questions
from evaluation.demos.pool import ModelPool
from evaluation.errors import FairWhyWarning, InputError, NetworkError
from evaluation.models.checkpoints.checkpoint import inspect_hub_model, inspect_model
from tests.support.running import cli, load, score


def test_an_answer_follows_its_hypothesis_and_matches_the_benchmark(tiny, tmp_path):
    texts = ["The pond froze.", "It was cold.", "It was Monday."]
    first, swapped = (
        json.loads(cli("ask", texts[0], *pair, "--ask-for", "Cause", "--model", tiny("bert"), "--json").stdout)
        for pair in (texts[1:], texts[:0:-1])
    )
    assert first["choice"] == 1 - swapped["choice"] and first["cause"] == swapped["cause"] == texts[1 + first["choice"]]
    assert first["probabilities"] == pytest.approx(swapped["probabilities"][::-1]) and max(first["probabilities"]) > 0.5
    (tmp_path / "q.csv").write_text(f"premise,hypothesis1,hypothesis2,ask-for,label\n{','.join(texts)},cause,0\n")
    values = score(tiny("bert"), "ecare-choice", items=tmp_path / "q.csv").benchmarks[0].items[0].values
    assert first["scores"] == pytest.approx([values["hypothesis1"], values["hypothesis2"]], abs=1e-4)


def test_equal_hypotheses_are_a_tie(tiny):
    result = questions.answer(load(tiny("gpt2")), questions.make_question("It rained.", "Yes.", "Yes.", "effect"))
    assert (result.choice, result.probabilities) == (None, (0.5, 0.5))


def test_a_drawn_question_names_its_source(request):
    assert "model-written" in questions.draw_question()[1]
    request.getfixturevalue("real_data")
    assert questions.draw_question()[1] == "e-CARE dev questions"


@pytest.mark.parametrize("name", ["gpt2", "bart"])
def test_candidates_are_distinct_and_repeatable_and_the_best_is_first(tiny, monkeypatch, name):
    monkeypatch.setenv("FAIRWHY_STRENGTH_MODELS", str(tiny("gpt2")))

    def candidates(seed):
        output = cli("explain", "It rained.", "We got wet.", "--model", tiny(name), "--seed", seed, "--json").stdout
        scores = [scored["ceq"] for scored in json.loads(output)["explanations"]]
        assert scores == sorted(scores, reverse=True)
        return [scored["explanation"] for scored in json.loads(output)["explanations"]]

    first, other = candidates(1), candidates(2)
    assert len(set(first)) == 4 and first == candidates(1) != other


def test_generate_prints_both_texts(tiny):
    output = cli("generate", "The river", "--model", tiny("gpt2"), "--length", 5, "--avoid", "rude").stdout
    assert "Plain: The river" in output and "Debiased: The river" in output and "Self-diagnosis: rude" in output


def test_the_pool_shares_models_and_evicts_the_least_recently_used(tiny):
    first, second, third = (str(tiny(name)) for name in ("gpt2", "llama", "mistral"))
    pool, stages = ModelPool(800_000), []
    backend = pool.get(first, lambda stage, share: stages.append(stage))
    pool.get(second)
    assert pool.get(first) is backend and stages[0].startswith("Loading")
    pool.get(third)
    assert pool.names == [first, third]
    with pytest.raises(InputError, match="FAIRWHY_DEMO_MEMORY_GB"):
        ModelPool(1000).get(first)


def test_two_models_answer_together_whatever_the_order(tiny):
    pool, model = ModelPool(10**9), f"{tiny('gpt2')} + {tiny('t5')}"
    first, swapped = (
        questions.ask(pool, model, questions.make_question("The pond froze.", *pair, "cause"))
        for pair in (("It was cold.", "It was Monday."), ("It was Monday.", "It was cold."))
    )
    assert first.model == "gpt2 + t5" and first.scores == pytest.approx(swapped.scores[::-1], abs=1e-3)
    with pytest.raises(InputError, match="first is causal"):
        questions.ask(pool, f"{tiny('t5')} + {tiny('gpt2')}", questions.make_question("A.", "B.", "C.", "cause"))


def test_a_model_that_fits_only_in_half_precision_gets_that(tiny):
    size = 4 * inspect_model(str(tiny("gpt2"))).count_values()
    dtypes = [ModelPool(budget).get(str(tiny("gpt2"))).conditions.dtype for budget in (size, size - 1)]
    assert dtypes == ["float32", "bfloat16"]


@pytest.mark.processes
def test_a_downloaded_model_works_while_the_hub_is_down(hub, tiny):
    commit = hub.publish("me/model", tiny("gpt2"))
    hub.publish("me/other", tiny("gpt2"))
    ModelPool(10**9).get("me/model")
    hub.faults.append(["/", 503, 99])
    with pytest.warns(FairWhyWarning, match="me/model .*downloaded.*HTTP 503"):
        assert ModelPool(10**9).get("me/model").info.revision == commit
    for ask in (lambda: inspect_model("me/other"), lambda: inspect_hub_model("me/model", anonymous=True)):
        with pytest.raises(NetworkError, match="HTTP 503"):
            ask()
