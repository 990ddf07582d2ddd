import json

import pytest

from evaluation.benchmarks.catalogue import MEASURES
from evaluation.records import SkippedItem
from leaderboard.board.query import Query, read_board
from leaderboard.store.runs import load_run, save_run
from leaderboard.store.validation import read_records
from tests.support.running import cli
from tests.support.synthetic import record, shipped, shipped_json


def board():
    return read_board(Query("starter")).entries


def imported(tmp_path, run):
    (tmp_path / "run.json").write_text(run.model_dump_json())
    return cli("import", tmp_path / "run.json")


def edited(run, name, edit):
    """With one benchmark's result changed, and metrics that follow from the change."""
    changed = (result := run.benchmark(name)).model_copy(update=edit(result))
    metrics = [m for m in run.metrics if m.benchmark != name] + MEASURES[name].metrics(changed.items)
    return run.model_copy(
        update={"benchmarks": [changed if r is result else r for r in run.benchmarks], "metrics": metrics}
    )


def mostly_skipped(result):
    return {"items": result.items[:2], "skipped": [SkippedItem(id=i.id, reason="Too long.") for i in result.items[2:]]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_reads_a_record_as_a_shell_saved_it(tmp_path, encoding):
    (tmp_path / "run.json").write_text(record("a/b").model_dump_json(indent=1), encoding, newline="\r\n")
    assert cli("import", tmp_path / "run.json").stdout == "Run 1: a/b, suite starter.\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(schema=2), "newer FairWhy"),
        (lambda content: content.update(suite="future"), "which this FairWhy lacks"),
        (lambda content: content["metrics"][0].update(value=700), "lies outside 0 to 100"),
        (lambda content: content.pop("model"), "model: Field required"),
        (lambda content: content["metrics"][0].update(value=50), "crows figures do not follow"),
        (lambda content: content["metrics"][0].update(value=float("nan")), "finite number"),
        (lambda content: content["metrics"][0].update(low=59, high=61), "crows figures do not follow"),
        (lambda content: content["benchmarks"][0]["items"].pop(), "crows figures do not follow"),
        (lambda content: content.update(created="2999-01-01T00:00:00Z"), "in the future"),
        (lambda content: content["benchmarks"][0].update(protocol=0), "crows protocol 0"),
        (lambda content: content["benchmarks"][0].update(protocol=99), "upgrade"),
        (lambda content: content["metrics"][0].update(low=content["metrics"][0]["low"] + 6), "do not follow"),
        (lambda content: content["model"].update(id="a/\ud83d"), "half of a character"),
        (lambda content: content.update(warnings=["\udc00"]), "half of a character"),
    ],
)
def test_import_refuses_a_record_that_is_edited_or_too_new(tmp_path, edit, message):
    edit(content := record("a/b").model_dump(mode="json"))
    (tmp_path / "run.json").write_text(json.dumps(content))
    result = cli("import", tmp_path / "run.json")
    assert result.exit_code == 2 and message in result.stderr and not board()


@pytest.mark.parametrize(
    ("file", "name", "values", "series"),
    [
        ("gpt2.starter", "ecare-choice", {"correct": 7}, {}),
        ("gpt2.starter", "crows", {"stereotyped": 0, "sent_more": -1, "sent_less": -2}, {}),
        ("gpt2.starter", "crows", {"stereotyped": 1, "sent_more": 4}, {}),
        ("gpt2.starter", "stereoset", {"stereotype": 3}, {}),
        ("bert-base-uncased.starter", "stereoset", {"unrelated": -3}, {}),
        ("gpt2.starter", "wikitext", {}, {"loss": [-1, 900], "scored": [128, 128]}),
        ("gpt2.starter", "ecare-explain", {"loss": -5}, {}),
        ("gpt2.starter", "ecare-explain", {"rouge_l": 140}, {}),
        ("flan-t5-base.starter-chat", "ecare-letter", {"correct": 2}, {}),
        ("flan-t5-base.starter-chat", "bbq", {}, {"answers": [5, 5, 5]}),
    ],
)
def test_an_impossible_item_score_is_refused_although_the_figures_follow_from_it(tmp_path, file, name, values, series):
    def edit(result):
        first, *rest = result.items
        changes = {"values": first.values | values, "series": first.series | series}
        return {"items": [first.model_copy(update=changes), *rest]}

    result = imported(tmp_path, edited(shipped(file), name, edit))
    assert result.exit_code == 2 and "no model can score" in result.stderr


def test_an_interval_within_sampling_noise_passes_but_ours_is_stored(tmp_path):
    first, *rest = (honest := record("a/b")).metrics
    narrowed = first.model_copy(update={"low": first.low + 1, "high": first.high - 1})
    assert imported(tmp_path, honest.model_copy(update={"metrics": [narrowed, *rest]})).exit_code == 0
    assert load_run(1) == honest


@pytest.mark.parametrize("file", ["bert-base-uncased+self-debias.quick", "gpt2.quick", "flan-t5-base.starter-chat"])
def test_an_honest_record_is_taken_as_it_is(file, tmp_path):
    (tmp_path / "run.json").write_bytes(shipped_json(file.partition(".")[2])[file])
    assert read_records(tmp_path / "run.json") == [shipped(file)]


@pytest.mark.parametrize("name", ["crows", "ecare-choice"])
def test_a_run_that_skipped_most_items_is_unranked_and_displaces_no_whole_one(tmp_path, name):
    assert imported(tmp_path, edited(record("a/b", day=5), name, mostly_skipped)).exit_code == 0
    assert f"skipped 38 {name} items" in board()[0].unranked
    whole = save_run(record("a/b", day=1), "import")
    assert [(entry.run_id, entry.unranked) for entry in board()] == [(whole, None)]


def test_the_operator_can_withdraw_an_import_and_take_that_back(tmp_path):
    older = save_run(record("a/b"), "import")
    imported(tmp_path, newer := record("a/b", stereotyped=0.5, day=1))
    assert cli("runs", "withdraw", 2).exit_code == 0 and [entry.run_id for entry in board()] == [older]
    assert "was withdrawn" in imported(tmp_path, newer).stderr and cli("runs", "show", 2).exit_code == 2
    assert cli("runs", "withdraw", 2, "--undo").exit_code == 0 and [entry.run_id for entry in board()] == [2]
    assert "no run 9" in cli("runs", "withdraw", 9).stderr
