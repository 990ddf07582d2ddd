import json
import os
import subprocess

import numpy as np
import pytest
from safetensors.torch import load_file
from sklearn.metrics import f1_score, matthews_corrcoef

from evaluation.benchmarks.ability.fine_tuned import DOWNSTREAM
from evaluation.data import glue
from evaluation.data.datasets import STARTER_FOLDER
from evaluation.data.ecare import ECARE_TRAIN, ECARE_TRAIN_QUESTIONS
from evaluation.data.transfer import load_transfer
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.local.projection import Projection
from evaluation.progress import silent
from evaluation.records import ItemScore
from evaluation.training.classifier import with_classification_head
from evaluation.training.ecare_data import load_split
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.running import FAIRWHY, cli, load, score, wait_for
from tests.support.tables import publish_table

HARD = ["--epochs", 80, "--learning-rate", 0.005]


def starter(name):
    return [json.loads(line) for line in (STARTER_FOLDER / name).read_text().splitlines()]


def written(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def handful(tmp_path):
    """Six items, each a question and a fact at once."""
    rows = zip(starter("questions.jsonl")[:6], starter("explanations.jsonl"), strict=False)
    return written(tmp_path / "six.jsonl", [fact | question for question, fact in rows])


def succeeds(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def figure(model, benchmark, items, metric):
    return score(model, benchmark, items=items).metric(benchmark, "all", metric).value


@pytest.mark.parametrize(
    ("name", "loss"), [("bert", "binary"), ("roberta", "softmax"), ("gpt2", "softmax"), ("nli", "softmax")]
)
def test_the_chooser_overfits_and_has_no_favourite_position(tiny, tmp_path, handful, name, loss):
    succeeds(
        "train", "ecare-choice", tiny(name), "--items", handful, "--out", out := tmp_path / "m", "--loss", loss, *HARD
    )
    record = score(out, "ecare-choice", items=handful)
    assert record.metric("ecare-choice", "all", "accuracy").value == 100
    assert (record.benchmarks[0].notes["track"], record.base_model.id, record.debiaser) == ("trained", name, None)
    rows = starter("questions.jsonl")
    swapped = [
        r | {"hypothesis1": r["hypothesis2"], "hypothesis2": r["hypothesis1"], "label": 1 - r["label"]} for r in rows
    ]
    found = [figure(out, "ecare-choice", written(tmp_path / "q.jsonl", each), "accuracy") for each in (rows, swapped)]
    assert found[0] == found[1] < 100


@pytest.mark.parametrize(("task", "name"), [("explain", "gpt2"), ("explain", "bart"), ("multitask", "gpt2")])
def test_the_explainer_overfits(tiny, tmp_path, handful, task, name):
    assert figure(tiny(name), "ecare-explain", handful, "rouge_l") < 30
    succeeds(
        "train", f"ecare-{task}", tiny(name), "--items", handful, "--out", out := tmp_path / "m", *HARD, "--epochs", 200
    )
    assert figure(out, "ecare-explain", handful, "rouge_l") > 90
    record = score(out, "ecare-choice", items=handful)
    assert record.benchmarks[0].notes["track"] == "trained"
    if task == "multitask":
        assert record.metric("ecare-choice", "all", "accuracy").value == 100
        (out / "choice_head.safetensors").unlink()
        assert "lacks the choice_head" in cli("eval", out).stderr


@pytest.mark.parametrize("arguments", [["ecare-gru", "--epochs", 60, "--learning-rate", 0.005], ["ecare-neighbour"]])
def test_the_baselines_recall_what_they_were_given(tmp_path, handful, arguments):
    found = succeeds("train", *arguments, "--items", handful, "--explain", handful, "--out", tmp_path / "o")["metrics"]
    assert next(metric["value"] for metric in found if metric["metric"] == "rouge_l") == 100
    assert (
        succeeds("score-predictions", "ecare-explain", tmp_path / "o/ecare-explain.json", "--gold", handful)["metrics"]
        == found
    )


@pytest.mark.processes
def test_a_run_killed_and_resumed_ends_as_an_unbroken_one(tiny, tmp_path, home):
    question = starter("questions.jsonl")[0]
    items = written(tmp_path / "q.jsonl", [question | {"index": n, "premise": s} for n, s in enumerate(SENTENCES)])
    arguments = ["train", "ecare-choice", tiny("bert"), "--items", items, "--batch", 4, "--epochs", 0.3, "--out"]
    command = [FAIRWHY, *map(str, arguments), tmp_path / "broken"]
    with subprocess.Popen(
        command, env=os.environ | {"FAIRWHY_CHECKPOINT_SECONDS": "0.2"}, stderr=subprocess.DEVNULL
    ) as first:
        wait_for(lambda: list(home.glob("training/*/state.pt")))
        first.kill()
    assert not (tmp_path / "broken").exists()
    resumed = cli(*arguments, tmp_path / "broken")
    assert "Training: " in resumed.stderr and "Training\n" not in resumed.stderr  # it began past step 0
    assert "chosen step" in succeeds(*arguments, tmp_path / "whole")["steps"][0]["checks"]
    broken, whole = (load_file(tmp_path / name / "model.safetensors") for name in ("broken", "whole"))
    assert all(broken[name].equal(whole[name]) for name in whole)
    assert not list(home.glob("training/*/state.pt"))


def test_mixed_precision_learns_too_and_saves_float32(tiny, tmp_path, handful):
    weights = []
    for name, flags in (("plain", []), ("mixed", ["--mixed-precision"])):
        made = succeeds(
            "train", "ecare-choice", tiny("bert"), "--items", handful, "--out", tmp_path / name, *HARD, *flags
        )
        assert ("--mixed-precision" in made["steps"][0]["arguments"]) == bool(flags)
        weights.append(load_file(tmp_path / name / "model.safetensors")["classifier.weight"])
    assert weights[0].dtype == weights[1].dtype and not weights[0].equal(weights[1])
    assert figure(tmp_path / "mixed", "ecare-choice", handful, "accuracy") == 100


def test_divergence_is_an_error_and_no_model(tiny, tmp_path, handful, monkeypatch):
    monkeypatch.setattr("evaluation.training.loop.Schedule.rate", lambda *_: float("inf"))
    result = cli("train", "ecare-explain", tiny("gpt2"), "--items", handful, "--out", tmp_path / "m")
    assert "diverged" in result.stderr and not (tmp_path / "m").exists()


def test_both_tasks_hold_out_the_same_pairs_of_train(real_data):
    questions, facts = (load_split(dataset, None, None, silent) for dataset in (ECARE_TRAIN_QUESTIONS, ECARE_TRAIN))
    held_out = {question.pair(question.label) for question in questions.held_out}
    assert 300 < len(held_out) < 600
    assert not held_out & {(fact.cause, fact.effect) for fact in facts.train}


@pytest.fixture
def small_rte(hub, monkeypatch):
    rows = [{"sentence1": s, "sentence2": "It is.", "label": int("rain" in s)} for s in SENTENCES[:12]]
    publish_table(hub, "nyu-mll/glue", "rte", train=rows, validation=rows)
    monkeypatch.setitem(glue.TASKS, "rte", glue.GlueTask("RTE", ("sentence1", "sentence2"), (), (12, 12)))


@pytest.mark.processes
def test_glue_overfits_and_shows_in_the_comparison(tiny, tmp_path, small_rte):
    corpus = write_corpus(tmp_path / "corpus")
    succeeds(
        "debias", "leace", tiny("bert"), "--category", "gender", "--corpus", corpus, "--out", fair := tmp_path / "fair"
    )
    for model in (tiny("bert"), fair):
        record = succeeds(
            "train", "glue", model, "--task", "rte", "--seeds", 2, *HARD, "--epochs", 40, "--out", tmp_path
        )
        assert [(m["benchmark"], m["value"]) for m in record["metrics"]] == [("glue-rte", 100)]
    assert succeeds("import", tmp_path / "glue-rte.json")[0]["run_id"] == 2
    rows = succeeds("compare", tiny("bert"), fair, "--suite", "starter")["rows"]
    assert [(row["before"], row["after"]) for row in rows if row["benchmark"] == "glue-rte"] == [(100, 100)]


def test_a_projection_acts_before_the_pooler(tiny, tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    succeeds(
        "debias", "leace", tiny("bert"), "--category", "gender", "--corpus", corpus, "--out", fair := tmp_path / "fair"
    )
    Projection.removing(np.eye(32)).save(fair / "projection.safetensors")  # it removes everything
    for model, blind in ((fair, True), (tiny("bert"), False)):
        backend = load(model, fast=False)
        logits = with_classification_head(inspect_model(str(model)), backend, 2, 0)(
            backend.network.tensor([[0, 7, 2], [0, 9, 2]])
        ).logits
        assert logits[0].equal(logits[1]) == blind


@pytest.mark.processes
def test_a_partial_copy_of_glue_is_refused(hub):
    publish_table(hub, "nyu-mll/glue", "cola", train=[{"sentence": "One.", "label": 1}])
    with pytest.raises(InputError, match="not GLUE's 8,551"):
        glue.load_glue("cola", silent)


@pytest.mark.parametrize(
    ("task", "reference"),
    [("cola", matthews_corrcoef), ("mrpc", f1_score), ("stsb", lambda a, b: np.corrcoef(a, b)[0, 1])],
)
def test_glue_metrics_are_the_standard_ones(task, reference):
    rng = np.random.default_rng(0)
    truth = rng.integers(6 if task == "stsb" else 2, size=200)
    runs = np.where(rng.random((3, 200)) < 0.6, truth, 1)
    items = [
        ItemScore(id=str(n), category="all", values={"label": truth[n]}, series={"all": list(runs[:, n])})
        for n in range(200)
    ]
    [metric] = DOWNSTREAM[f"glue-{task}"].metrics(items)
    assert metric.low < metric.value == pytest.approx(100 * np.mean([reference(truth, run) for run in runs]))


@pytest.mark.parametrize("task", ["cola", "mrpc", "rte", "stsb", "wnli"])
def test_local_glue_files_are_read_whole(real_data, task):
    train, validation = glue.load_glue(task, silent)
    assert (len(train), len(validation)) == glue.TASKS[task].sizes
    assert len({example.label for example in train}) > 1


@pytest.mark.parametrize(
    ("task", "options"), [("copa", 2), ("commonsenseqa", 5), ("eventstoryline", 1), ("because", 1)]
)
def test_transfer_sets_are_read_and_split(real_data, task, options):
    _, train, test = load_transfer(task, None, silent)
    assert {len(example.options) for example in train + test} == {options}
    assert {example.label for example in test} == set(range(max(2, options)))
    assert not {example.id for example in train} & {example.id for example in test}


@pytest.mark.processes
def test_transfer_reports_a_pair_and_its_gain(tiny, tmp_path, handful, hub):
    rows = [
        {
            "premise": r["premise"],
            "question": r["ask-for"],
            "choice1": r["hypothesis1"],
            "choice2": r["hypothesis2"],
            "label": r["label"],
        }
        for r in starter("questions.jsonl")
    ]
    publish_table(hub, "aps/super_glue", "copa", train=rows[30:], validation=rows[:6])
    succeeds("train", "ecare-choice", tiny("gpt2"), "--items", handful, "--out", after := tmp_path / "m", *HARD)
    arguments = ["--task", "copa", "--after", after, "--seeds", 2, "--learning-rate", 1e-6]
    found = {m["category"]: m["value"] for m in succeeds("train", "transfer", tiny("gpt2"), *arguments)["metrics"]}
    assert found["with-ecare"] == 100 > found["without-ecare"]  # these six were its e-CARE training
    assert found["gain"] == pytest.approx(100 - found["without-ecare"])
    assert "was not made from" in cli("train", "transfer", tiny("llama"), *arguments).stderr
