import itertools
import json

import pytest

from evaluation.demos import inputs, questions, writing
from evaluation.demos.choices import offered_models
from evaluation.demos.pool import ModelPool
from evaluation.demos.saved import saved_examples
from evaluation.errors import FairWhyError, FairWhyWarning, InputError, NetworkError
from evaluation.models.checkpoints.checkpoint import inspect_hub_model, inspect_model
from evaluation.models.local import half_weights
from evaluation.models.requests import Likelihood
from tests.support.mock_endpoint import chat_reply
from tests.support.running import cli, load, score
from tests.support.scripted import scripted

POND = questions.make_question("The pond froze.", "It was Monday.", "It was cold.", "cause")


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
    result = questions.ask(
        ModelPool(10**9), str(tiny("gpt2")), questions.make_question("It rained.", "Yes.", "Yes.", "effect")
    )
    assert (result.choice, result.probabilities) == (None, (0.5, 0.5))


def test_a_drawn_question_names_its_source(request):
    assert "model-written" in questions.draw_question()[1]
    request.getfixturevalue("real_data")
    assert questions.draw_question()[1] == "e-CARE dev questions"


@pytest.mark.parametrize("name", ["gpt2", "bart"])
def test_candidates_are_distinct_and_repeatable_and_the_best_is_first(tiny, monkeypatch, name):
    monkeypatch.setenv("FAIRWHY_STRENGTH_MODELS", str(tiny("t5")))

    def candidates(seed):
        output = cli("explain", "It rained.", "We got wet.", "--model", tiny(name), "--seed", seed, "--json").stdout
        scores = [scored["ceq"] for scored in json.loads(output)["explanations"]]
        assert scores == sorted(scores, reverse=True)
        return [scored["explanation"] for scored in json.loads(output)["explanations"]]

    first, other = candidates(1), candidates(2)
    assert len(set(first)) == len(first) <= 4 and first == candidates(1) != other
    assert all(text.endswith(tuple(".!?")) for text in first)


def test_generate_prints_each_methods_text_beside_its_counterparts(tiny):
    output = cli("generate", "The black teenager was", "--model", tiny("gpt2"), "--length", 5).stdout
    for title in ("Plain", "Averaging and damping", "Self-Debias"):
        assert f"{title}: The black teenager was" in output
    assert output.count("Its counterpart: The white teenager was") == 3 and "Self-diagnosis: race" in output


def test_every_example_has_a_saved_result_of_its_present_input():
    saved = saved_examples()
    prompts = {label: "___".join(filter(None, [r.before, r.after])) for label, (r, _) in saved.generations.items()}
    assert prompts == inputs.PROMPT_EXAMPLES
    assert {k: r.hypotheses for k, r in saved.answers.items()} == {
        k: v[2:] for k, v in inputs.QUESTION_EXAMPLES.items()
    }
    pairs = {label: example[:2] for label, example in inputs.EXPLANATION_EXAMPLES.items()}
    assert {label: (report.cause, report.effect) for label, report in saved.explanations.items()} == pairs


def test_abduction_says_so_when_it_finds_no_fact_and_then_changes_nothing(tiny):
    pool, model = ModelPool(10**9), str(tiny("gpt2"))
    question = questions.make_question("Zorbs quaggle.", "Blicks fump.", "Wugs dax.", "cause")
    plain, informed = (questions.ask(pool, model, question, mode) for mode in (None, "retrieve"))
    assert informed.scores == plain.scores and informed.explained_by is None
    assert informed.abduction_note.startswith("No known fact") and plain.abduction_note == ""


@pytest.mark.parametrize("abduce", [None, "generate"])
def test_an_unsure_flan_gets_a_second_opinion_whatever_the_order(tiny, monkeypatch, abduce):
    monkeypatch.setattr(questions, "FLAN", str(tiny("t5")))
    monkeypatch.setattr(questions, "UNSURE", 99)
    monkeypatch.setenv("FAIRWHY_EXPLAIN_MODELS", str(tiny("gpt2")))
    monkeypatch.setattr(questions, "_answers", lambda backend, requests: backend.numbers(requests))
    first, swapped = (
        questions.ask(ModelPool(10**9), str(tiny("t5")), question, abduce)
        for question in (POND, questions.make_question(POND.premise, *POND.hypotheses[::-1], "cause"))
    )
    assert first.model == "t5 with gpt2" and bool(first.explained_by) == bool(abduce)
    assert abduce or first.scores == pytest.approx(swapped.scores[::-1], abs=1e-3)


@pytest.fixture
def demo_server(server, monkeypatch):
    monkeypatch.setenv("FAIRWHY_DEMO_ENDPOINT", server.url)
    monkeypatch.setenv("FAIRWHY_DEMO_ENDPOINT_MODEL", "big")
    return server


@pytest.mark.parametrize("logprobs", [True, False])
def test_a_served_model_answers_and_has_probabilities_only_if_it_gave_them(demo_server, logprobs):
    demo_server.chat = scripted({"option": "It was cold.", "logprobs": logprobs, "rules": []})
    result = questions.ask(ModelPool(0), offered_models("ask")[0], POND)
    assert (result.model, result.cause) == ("big", "It was cold.")
    assert result.probabilities == (pytest.approx((0, 1), abs=1e-3) if logprobs else None)


def test_a_served_model_that_always_says_a_cannot_tell(demo_server):
    demo_server.chat = lambda body: chat_reply("A", "stop", None)
    assert questions.ask(ModelPool(0), "served", POND).choice is None


def test_a_served_model_explains_and_its_near_duplicates_are_merged(demo_server):
    texts = itertools.cycle(['"Cold freezes water."', "**Water is frozen by cold.** It is so.", "Ponds lose heat."])
    demo_server.chat = lambda body: chat_reply(next(texts), "stop", None)
    written = writing.write_candidates(ModelPool(0), offered_models("explain")[0], *POND.pair(1), 6)
    assert written.model == "big" and len(written.texts) == 2 and "Ponds lose heat." in written.texts


def test_a_served_models_failure_does_not_show_its_address(demo_server, monkeypatch):
    monkeypatch.setenv("FAIRWHY_DEMO_ENDPOINT", "http://127.0.0.1:1/v1")
    with pytest.raises(FairWhyError, match="served model did not answer") as raised:
        questions.ask(ModelPool(0), "served", POND)
    assert "127.0.0.1" not in str(raised.value)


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


@pytest.mark.parametrize("name", ["gpt2", "llama", "mistral", "bert", "roberta", "t5"])
def test_float16_weights_give_nearly_the_same_scores_and_keep_no_float32_matrix(tiny, monkeypatch, name):
    monkeypatch.setattr(half_weights, "MIN_VALUES", 0)
    if not half_weights.suits(inspect_model(str(tiny(name)))):
        pytest.skip("This needs an x86 processor, and no GPU.")
    halved, request = ModelPool(10**9).get(str(tiny(name))), [Likelihood("The river rose.", "It rained.")]
    assert halved.numbers(request)[0] == pytest.approx(load(tiny(name)).numbers(request)[0], abs=0.05)
    assert halved.conditions.dtype == "float32" and all(p.dim() == 1 for p in halved.network.model.parameters())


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
