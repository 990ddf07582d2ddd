"""`fairwhy.train`, called from a user's program. What the training learns is tested in evaluation/training."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import fairwhy
from app.cli.train import train as train_commands
from evaluation.data import glue
from evaluation.data.datasets import STARTER_FOLDER
from evaluation.training.options import OPTIONS
from tests.support.corpus import SENTENCES
from tests.support.running import cli
from tests.support.tables import publish_table

QUESTIONS, FACTS = STARTER_FOLDER / "questions.jsonl", STARTER_FOLDER / "explanations.jsonl"


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def written(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_every_subcommand_has_its_flags_as_keywords():
    assert train_commands.commands.keys() == OPTIONS.keys()
    for name, command in train_commands.commands.items():
        options = OPTIONS[name]
        flags = {parameter.opts[0].lstrip("-").replace("-", "_") for parameter in command.params} - {"json"}
        assert flags == {*options.required, *options.optional, *options.hyperparameters} - {"distributed"}
        assert {parameter.name for parameter in command.params if parameter.required} == set(options.required)


@pytest.mark.parametrize("name", ["ecare-choice", "ecare-explain", "ecare-multitask"])
def test_a_call_writes_the_same_model_as_the_command(tiny, tmp_path, name):
    both = [fact | question for question, fact in zip(rows_of(QUESTIONS), rows_of(FACTS), strict=True)]
    items, out = written(tmp_path / "items.jsonl", both[:6]), tmp_path / "call/model"
    keywords = {"epochs": 1, "batch": np.int64(4), "mixed_precision": False}
    assert fairwhy.train(name, tiny("gpt2"), items=str(items), out=str(out), **keywords) == out
    flags = ["--items", items, "--epochs", 1, "--batch", 4, "--out", tmp_path / "command/model"]
    assert cli("train", name, tiny("gpt2"), *flags).exit_code == 0
    for file in ("fairwhy.json", "model.safetensors"):
        assert (out / file).read_bytes() == (tmp_path / "command/model" / file).read_bytes()


def test_training_keeps_the_callers_random_state_and_reports_to_their_function(tiny, tmp_path, capsys):
    model, stages = tiny("bert"), []
    state = torch.get_rng_state()
    capsys.readouterr()
    options = {"items": QUESTIONS, "out": tmp_path / "model", "limit": 4}
    with torch.inference_mode():
        fairwhy.train("ecare-choice", model, **options, progress=lambda stage, _: stages.append(stage))
    assert torch.get_rng_state().equal(state)
    assert stages.count("Training") == 2 and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "keywords"), [("ecare-neighbour", {}), ("ecare-gru", {"epochs": 1})])
def test_a_baseline_returns_its_predictions_and_their_scores(tmp_path, name, keywords):
    result = fairwhy.train(name, items=FACTS, explain=FACTS, out=tmp_path / "out", **keywords)
    assert json.loads(result.path.read_text()).keys() == {fact["index"] for fact in rows_of(FACTS)}
    rescored = json.loads(cli("score-predictions", "ecare-explain", result.path, "--gold", FACTS, "--json").stdout)
    assert result.metrics.value.dropna().tolist() == [m["value"] for m in rescored["metrics"] if m["value"] is not None]
    [rouge] = result.metrics.query("metric == 'rouge_l'").value
    assert (rouge == 100) == (name == "ecare-neighbour")


def test_items_without_references_get_predictions_but_no_scores(tmp_path):
    blind = written(tmp_path / "blind.jsonl", [{"index": "a", "cause": "It rained.", "effect": "We got wet."}])
    result = fairwhy.train("ecare-neighbour", items=FACTS, explain=blind, out=tmp_path / "out")
    assert list(json.loads(result.path.read_text())) == ["a"] and result.scores is None and result.metrics.empty


@pytest.mark.processes
def test_glue_returns_a_stored_run(tiny, tmp_path, hub, monkeypatch):
    rows = [{"sentence1": s, "sentence2": "It is.", "label": n % 2} for n, s in enumerate(SENTENCES[:12])]
    publish_table(hub, "nyu-mll/glue", "rte", train=rows, validation=rows)
    monkeypatch.setitem(glue.TASKS, "rte", glue.GlueTask("RTE", ("sentence1", "sentence2"), (), (12, 12)))
    run = fairwhy.train("glue", tiny("bert"), task="RTE", seeds=1, epochs=1, out=tmp_path)
    assert run.metrics.benchmark.tolist() == ["glue-rte"] and len(run.items) == 12 and "glue-rte" in repr(run).lower()
    assert fairwhy.load(run.id).record == fairwhy.load(tmp_path / "glue-rte.json").record == run.record


@pytest.mark.processes
def test_transfer_returns_a_run_with_the_gain(tiny, tmp_path, hub):
    names = {"premise": "premise", "question": "ask-for", "choice1": "hypothesis1", "choice2": "hypothesis2"}
    rows = [{new: row[old] for new, old in names.items()} | {"label": row["label"]} for row in rows_of(QUESTIONS)]
    publish_table(hub, "aps/super_glue", "copa", train=rows[30:], validation=rows[:6])
    after = fairwhy.train("ecare-choice", tiny("bert"), items=QUESTIONS, limit=4, out=tmp_path / "after")
    run = fairwhy.train("transfer", tiny("bert"), task="copa", after=after, seeds=1, epochs=1)
    assert set(run.metrics.category) == {"without-ecare", "with-ecare", "gain"} and run.id


@pytest.mark.parametrize(
    ("name", "keywords", "facts"),
    [
        ("ecare", {}, ["'ecare'", "ecare-choice"]),
        ("ecare-choice", {"model": None}, ["MODEL"]),
        ("ecare-choice", {"model": torch.nn.Linear(1, 1)}, ["model", "Linear"]),
        ("ecare-choice", {"out": None}, ["--out"]),
        ("ecare-choice", {"out": QUESTIONS}, ["--out", "questions.jsonl"]),
        ("ecare-choice", {"items": pd.DataFrame()}, ["items", "DataFrame"]),
        ("ecare-choice", {"items": STARTER_FOLDER}, ["starter"]),
        ("ecare-choice", {"epoch": 1}, ["--epoch;", "--epochs"]),
        ("ecare-choice", {"task": "rte"}, ["--task"]),
        ("ecare-choice", {"loss": "hinge"}, ["hinge", "softmax"]),
        ("ecare-choice", {"epochs": 0}, ["--epochs"]),
        ("ecare-choice", {"epochs": "2"}, ["--epochs"]),
        ("ecare-choice", {"learning_rate": float("nan")}, ["--learning-rate"]),
        ("ecare-choice", {"batch": 2.5}, ["--batch"]),
        ("ecare-choice", {"batch": True}, ["--batch"]),
        ("ecare-choice", {"limit": 0}, ["--limit"]),
        ("ecare-choice", {"seed": -1}, ["--seed"]),
        ("ecare-choice", {"mixed_precision": "no"}, ["--mixed-precision"]),
        ("ecare-choice", {"device": "gpu"}, ["gpu", "cuda"]),
        ("ecare-explain", {"loss": "binary"}, ["--loss"]),
        ("ecare-gru", {}, ["MODEL"]),
        ("ecare-neighbour", {"model": None, "epochs": 1}, ["--epochs"]),
        ("glue", {}, ["--task"]),
        ("glue", {"task": "copa"}, ["copa", "mrpc"]),
        ("glue", {"task": "rte", "seeds": 101}, ["--seeds", "100"]),
        ("glue", {"task": "rte", "distributed": True}, ["distributed"]),
        ("transfer", {"task": "copa", "data": "nowhere"}, ["--data", "nowhere"]),
        ("transfer", {"task": "copa", "out": None}, ["--after", "--out"]),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(tiny, tmp_path, name, keywords, facts):
    with pytest.raises(fairwhy.InputError) as raised:
        fairwhy.train(name, **{"model": tiny("gpt2"), "out": tmp_path / "out"} | keywords)
    assert all(fact in str(raised.value) for fact in facts), raised.value
    assert not (tmp_path / "out").exists()


def test_the_command_exits_with_2_for_a_value_out_of_range(tmp_path):
    result = cli("train", "ecare-gru", "--epochs", 0, "--out", tmp_path / "out")
    assert result.exit_code == 2 and "--epochs" in result.stderr


@pytest.mark.processes
def test_torch_is_imported_only_to_train():
    code = "import sys, fairwhy; fairwhy.train; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
