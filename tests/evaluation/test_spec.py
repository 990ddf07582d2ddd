"""One RunSpec decides what a cache entry, a board's row, a queued job and a side of a comparison are."""

import json
import shutil
import subprocess
import sys

import pytest

import fairwhy
from evaluation.analysis.pairing import same_model
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.records import ModelInfo
from evaluation.spec import RunSpec
from leaderboard.store.runs import save_run
from leaderboard.store.validation import read_records
from tests.support import tiny as models
from tests.support.docs import PACKAGES, ROOT
from tests.support.synthetic import record

USE = """
import json, sys
import fairwhy
from evaluation.analysis.comparison import compare
from evaluation.analysis.pairing import same_model
from evaluation.benchmarks.selection import Selection
from evaluation.models.checkpoints.checkpoint import Checkpoint, inspect_model
from evaluation.run import runner
from evaluation.run.plan import make_plan
from evaluation.spec import RunSpec
from leaderboard.store.runs import load_run, save_run
from submissions import queue

scored, score_task = [], runner.score_task
runner.score_task = lambda *arguments: scored.append(spec.mood) or score_task(*arguments)
runs, jobs = [], []
for spec in (RunSpec(), RunSpec(mood="sad"), RunSpec(mood="glad"), RunSpec(mood="sad")):
    plan = make_plan(inspect_model(sys.argv[1]), Selection("starter", ["crows"], limit=4), spec)
    runs.append(load_run(save_run(runner.run_plan(plan).model_copy(update={"suite": "starter"}), "import")))
    jobs.append(queue.enqueue(Checkpoint("me/model", "c0ffee", "causal", ()), "starter", spec, None)[0])
comparison = compare(runs[1], runs[2])
print(json.dumps({
    "scored": scored,
    "rows": sorted(fairwhy.board("starter").run_id.tolist()),
    "labels": [run.remarks for run in runs],
    "jobs": [[job.id, job.spec.mood, job.label] for job in jobs],
    "same": [same_model(runs[1], run) for run in runs],
    "sides": [comparison.base, comparison.debiased],
    "differences": [vars(difference) for difference in comparison.differences],
    "key": RunSpec(weights="a").key(),
}))
"""


@pytest.mark.processes
def test_a_field_added_in_one_place_is_told_apart_everywhere(tiny, tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.xz"))
    spec, last_field = tmp_path / "evaluation/spec.py", "    self_debias: bool = False\n"
    spec.write_text(spec.read_text().replace(last_field, f'{last_field}    mood: str = "calm"\n'))

    shown = json.loads(subprocess.check_output([sys.executable, "-c", USE, tiny("gpt2")], cwd=tmp_path))
    assert shown["scored"] == ["calm", "sad", "glad"]  # the second "sad" came from the cache
    assert shown["rows"] == [1, 3, 4]
    assert shown["labels"] == [[], ["mood sad"], ["mood glad"], ["mood sad"]]
    assert [job[:2] for job in shown["jobs"]] == [[1, "calm"], [2, "sad"], [3, "glad"], [2, "sad"]]
    assert "sad" in shown["jobs"][1][2]
    assert shown["same"] == [False, True, False, True]
    assert "sad" in shown["sides"][0] and "glad" in shown["sides"][1]
    assert shown["differences"] == [{"option": "mood", "before": "sad", "after": "glad"}]
    assert shown["key"] == RunSpec(weights="a").key() == digest({"weights": "a"})


def test_two_folders_that_differ_only_in_their_chat_template_are_two_models(tmp_path):
    first = models.save_chat(tmp_path / "a/model")
    second = shutil.copytree(first, tmp_path / "b/model")
    template = second / "chat_template.jinja"
    template.write_text("Be kind. " + template.read_text())
    runs = [fairwhy.evaluate(folder, suite="starter-chat", limit=1).record for folder in (first, second, first)]
    assert runs[0].model.weights == runs[1].model.weights
    assert [same_model(runs[0], run) for run in runs] == [True, False, True]

    ids = [save_run(run.model_copy(update={"suite": "starter-chat"}), "import") for run in runs]
    assert sorted(fairwhy.board("starter-chat").run_id) == ids[1:]


def test_a_commit_on_the_hub_is_one_model_whichever_hashes_a_release_recorded():
    older = record("me/model")
    newer = older.model_copy(update={"model": ModelInfo(**vars(older.model) | {"weights": "b", "chat_template": "c"})})
    assert same_model(older, newer)
    assert not same_model(older, older.model_copy(update={"dtype": "bfloat16"}))


@pytest.mark.parametrize("option", ["mood", "weights"])
def test_a_record_with_an_option_that_this_release_lacks_is_refused(tmp_path, option):
    (path := tmp_path / "run.json").write_text(record("me/model", options={option: "x"}).model_dump_json())
    with pytest.raises(InputError, match=option):
        read_records(path)
