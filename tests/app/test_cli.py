import json
import re
import subprocess
import sys

import pytest

from evaluation.records import RunRecord
from leaderboard.store.validation import read_records
from tests.support.running import FAIRWHY, cli


@pytest.mark.parametrize("arguments", [["--help"], ["board"], ["submit", "me/model"]])
@pytest.mark.processes
def test_light_commands_import_no_torch(hub, tiny, arguments):
    hub.publish("me/model", tiny("gpt2"))
    run = subprocess.run([sys.executable, "-X", "importtime", FAIRWHY, *arguments], capture_output=True, text=True)
    imported = set(re.findall(r"\| +(\w+)$", run.stderr, re.MULTILINE))
    assert run.returncode == 0 and "click" in imported and not imported & {"torch", "gradio"}


@pytest.mark.processes
def test_eval_prints_only_json_even_beside_a_users_own_app_py(tiny, tmp_path):
    for name in ("app.py", "evaluation.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    command = [FAIRWHY, "eval", tiny("bert"), "--suite", "starter", "--limit", "2", "--processes", "2", "--json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    record = json.loads(run.stdout)
    assert (record["schema"], record["suite"], record["processes"]) == (1, "custom", 2) and "crows" in run.stderr


def test_eval_writes_saves_and_shows_a_run(tiny, tmp_path):
    result = cli("eval", tiny("t5"), "--suite", "starter", "--out", tmp_path / "run.json", "--save")
    assert "n/a: crows needs a causal or masked model" in result.stdout and "model-written" in result.stdout
    record = RunRecord.model_validate_json((tmp_path / "run.json").read_text())
    assert cli("import", tmp_path / "run.json").stdout.startswith("Run 1: t5")
    board = " ".join(cli("board", "--suite", "starter").stdout.split())
    assert "No model here can be ranked" in board and "cannot be measured with sentence pairs" in board
    cli("eval", tiny("t5"), "--suite", "starter", "--out", tmp_path / "run.json.xz", "--no-text")
    assert read_records(tmp_path / "run.json.xz")[0].benchmarks == record.without_text().benchmarks != record.benchmarks


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        (["--items", "pairs.csv"], 2, "exactly one --benchmark"),
        (["--items", "absent.csv", "--benchmark", "crows"], 2, "absent.csv cannot be read"),
        (["--device", "tpu"], 2, "not a device"),
        (["--suite", "starter", "--device", "cuda:99"], 2, "not available"),
        (["--max-memory", "lots"], 2, "not a memory limit"),
        ([], 1, "use the starter suite"),
    ],
)
def test_a_failure_is_one_message_and_the_right_exit_code(tiny, options, exit_code, message):
    result = cli("eval", tiny("gpt2"), *options)
    assert result.exit_code == exit_code and message in result.stderr.splitlines()[-1] and not result.stdout


@pytest.mark.processes
def test_a_downloaded_model_is_found_by_name_offline(hub, tiny, monkeypatch):
    commit = hub.publish("me/model", tiny("gpt2"))
    arguments = ["eval", "me/model", "--suite", "starter", "--benchmark", "crows", "--limit", 1, "--json"]
    cli(*arguments)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub.requests.clear()
    assert json.loads(cli(*arguments).stdout)["model"]["revision"] == commit and not hub.requests
    assert "has not been downloaded" in cli("eval", "me/other").stderr


def test_the_operator_manages_jobs(hub, tiny):
    hub.publish("me/model", tiny("bert"))
    submitted = cli("submit", "me/model", "--suite", "paper", "--self-debias")
    assert "hours" in submitted.stderr and "Queued, place 1" in submitted.stdout
    assert "Cancelled" in cli("jobs", "cancel", 1).stdout and cli("jobs", "withdraw", 1).exit_code == 2
    assert cli("worker", "--once").stdout == "No job is ready.\n"
    cli("jobs", "retry", 1)
    assert [job["state"] for job in json.loads(cli("jobs", "--json").stdout)] == ["queued"]
    assert len(json.loads(cli("jobs", "show", 1, "--json").stdout)["events"]) == 3
