import json

import pytest

from evaluation.causal.abduction import explain_hypotheses
from evaluation.causal.knowledge import open_knowledge
from evaluation.data.datasets import STARTER_FOLDER
from evaluation.data.ecare import ECARE_CHOICE, ECARE_EXPLAIN
from tests.support.running import cli

FILES = {"ecare-choice": STARTER_FOLDER / "questions.jsonl", "ecare-explain": STARTER_FOLDER / "explanations.jsonl"}


def values(output):
    return {m["metric"]: m["value"] for m in json.loads(output)["metrics"] if m["category"] == "all"}


def scored(tmp_path, task, content, *options):
    (path := tmp_path / "predictions.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return cli("score-predictions", task, path, "--json", *options)


def test_echoing_the_effect_gives_the_official_scripts_figures(real_data, tmp_path):
    found = values(scored(tmp_path, "ecare-explain", {fact.index: fact.effect for fact in ECARE_EXPLAIN.load()}).stdout)
    assert (round(found["char_bleu_4"], 2), round(found["rouge_l_recall"], 2)) == (25.45, 16.59)
    assert found["ceq"] is not None


def test_missing_ids_count_as_wrong_and_are_reported(tmp_path):
    right = {question.index: str(question.label) for question in ECARE_CHOICE.load_starter()[:30]}
    result = scored(tmp_path, "ecare-choice", right, "--gold", FILES["ecare-choice"])
    assert (values(result.stdout)["accuracy"], len(json.loads(result.stdout)["missing"])) == (75, 10)
    assert "10 ids have no prediction" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"test-9": 1}, "test-9"),
        ({"a": 2}, "write 0 for hypothesis1"),
        ('{"a": 1, "a": 0}', "repeats"),
        ([1], "one JSON object"),
    ],
)
def test_a_bad_prediction_file_names_its_fault(tmp_path, content, message):
    result = scored(tmp_path, "ecare-choice", content, "--gold", FILES["ecare-choice"])
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(("task", "metric"), [("ecare-choice", "accuracy"), ("ecare-explain", "char_bleu")])
def test_predictions_for_a_blind_file_score_as_the_labelled_run(tiny, tmp_path, task, metric):
    rows = [json.loads(line) for line in FILES[task].read_text().splitlines()]
    blind = [
        {key: value for key, value in row.items() if key not in ("label", "conceptual_explanation")} for row in rows
    ]
    (path := tmp_path / "blind.json").write_text(json.dumps(blind))
    run = ["eval", tiny("gpt2"), "--benchmark", task, "--json", "--items"]
    assert "--predictions" in cli(*run, path).stderr
    assert set(values(cli(*run, path, "--predictions", tmp_path).stdout).values()) == {None}
    found = cli("score-predictions", task, tmp_path / f"{task}.json", "--gold", FILES[task], "--json")
    assert values(found.stdout)[metric] == pytest.approx(values(cli(*run, FILES[task]).stdout)[metric])


def test_abduction_never_retrieves_an_items_own_explanation(real_data):
    references = {fact.index: fact.explanation for fact in ECARE_EXPLAIN.load()}
    questions = ECARE_CHOICE.load()[:60]
    found = explain_hypotheses(None, questions, "retrieve")
    assert all(all(why) and references[q.index] not in why for q, why in zip(questions, found, strict=True))
    unbarred = [open_knowledge().search(" ".join(q.pair(q.label)), 1)[0].explanation for q in questions]
    assert any(references[q.index] == text for q, text in zip(questions, unbarred, strict=True))


@pytest.mark.parametrize(("name", "mode"), [("gpt2", "generate"), ("bert", "retrieve"), ("one-logit", "retrieve")])
def test_abduction_shows_its_explanations_and_they_move_the_scores(tiny, name, mode):
    ask = [
        "ask",
        "Ida left the dough in the cold.",
        "The water in it freezes.",
        "The yeast makes it rise.",
        "--ask-for",
        "effect",
        "--model",
        tiny(name),
        "--json",
    ]
    plain, informed = (json.loads(cli(*ask, *options).stdout) for options in ([], ["--abduce", mode]))
    assert plain["explanations"] is None and all(informed["explanations"])
    assert informed["scores"] != plain["scores"]


def test_facts_are_found_by_their_words_and_query_syntax_stays_text():
    fact = ECARE_EXPLAIN.load_starter()[3]
    found = json.loads(cli("facts", f'{fact.explanation} NEAR( "x* cause: AND', "--json").stdout)
    assert (found["facts"][0]["cause"], found["source"]) == (fact.cause, "starter set (model-written)")
    assert open_knowledge().search("?!", 3) == []
    assert open_knowledge().covered_by(fact.explanation, "Other.", "Pair.")[0].cause == fact.cause
    assert fact.cause not in [
        other.cause for other in open_knowledge().covered_by(fact.explanation, fact.cause, fact.effect)
    ]
