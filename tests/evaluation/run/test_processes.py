"""Several ranks give one process's scores, and one rank's trouble ends the run."""

import ast
import shutil
import sys

import psutil
import pytest

from evaluation.errors import FairWhyError, TransientError
from evaluation.run import process_tree
from evaluation.run.launcher import launch
from submissions.worker import SANDBOX
from tests.support.docs import ROOT
from tests.support.running import assert_as_one_process, plan, wait_for

pytestmark = pytest.mark.processes


@pytest.mark.parametrize(("name", "items", "ranks"), [("gpt2", None, 2), ("bert", 7, 3), ("gpt2", 1, 2)])
def test_ranks_give_the_item_scores_of_one(tiny, forked, name, items, ranks):
    listening = set()

    def note_ports(pids):
        for pid in filter(psutil.pid_exists, pids):
            listening.update(c.laddr.ip for c in psutil.net_connections() if c.pid == pid and c.status == "LISTEN")

    benchmarks = ("crows", "stereoset") if items else ()
    record = launch(plan(tiny(name), *benchmarks, limit=items), processes=ranks, watch=note_ports)
    assert record.processes == ranks and listening == {"127.0.0.1"}
    assert_as_one_process(record, tiny(name), *benchmarks, limit=items)


def test_one_ranks_death_ends_the_run_and_the_others(tiny, forked):
    children = []

    def kill_the_second(pids):
        if not children:
            children.extend(pids)
            psutil.Process(pids[1]).kill()

    with pytest.raises(TransientError, match="SIGKILL"):
        launch(plan(tiny("gpt2")), processes=2, watch=kill_the_second)
    assert not any(map(psutil.pid_exists, children))


def test_a_host_with_other_code_under_the_same_version_is_refused(tiny, tmp_path):
    shutil.copytree(ROOT / "evaluation", tmp_path / "evaluation")
    with (tmp_path / "evaluation/benchmarks/stereotypes/crows.py").open("a") as module:
        module.write("Crows.averages = False\n")
    with pytest.raises(FairWhyError, match="different releases"):
        launch(plan(tiny("gpt2"), "crows"), command=["env", f"PYTHONPATH={tmp_path}"])


class ShowsItsEnvironment:
    """A plan that, on arriving in the child, fails the run with what the child's environment holds."""

    def __reduce__(self):
        return exec, ("import os; from evaluation.errors import FairWhyError; raise FairWhyError(dict(os.environ))",)


def environment_in(**options):
    with pytest.raises(FairWhyError) as shown:
        launch(ShowsItsEnvironment(), sandbox=SANDBOX, **options)
    return ast.literal_eval(str(shown.value))


def test_a_remote_host_gets_the_workers_settings_and_loses_its_own_secrets(home, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    found = environment_in(command=["env", "-i", "HF_TOKEN=theirs", "HOME=/theirs", f"PYTHONPATH={ROOT}"])
    expected = {"HF_HUB_OFFLINE": "1", "FAIRWHY_HOME": str(home), "HOME": "/theirs"}
    assert expected.items() <= found.items() and not {"HF_TOKEN", "CUDA_VISIBLE_DEVICES"} & found.keys()


@pytest.fixture
def secrets(monkeypatch):
    for name in ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "FAIRWHY_SUBMISSION_KEY", "SLURM_JWT", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "hush")


def test_a_sandboxed_child_is_offline_and_inherits_no_secret(secrets, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    found = environment_in()
    assert (found["HF_HUB_OFFLINE"], found["OMP_NUM_THREADS"]) == ("1", "7") and "hush" not in found.values()


def test_a_launcher_gets_its_settings_but_no_secret_and_not_the_workers_rank(secrets, monkeypatch, tmp_path):
    wanted = {"SLURM_CONF": "/etc/ours.conf", "SLURM_PARTITION": "gpu", "HF_HOME": str(tmp_path)}
    for name, value in {**wanted, "RANK": "3", "SLURM_STEP_NUM_TASKS": "4"}.items():
        monkeypatch.setenv(name, value)
    with (tmp_path / "log").open("wb") as log, pytest.raises(FairWhyError, match="without a result"):
        launch(None, command=[sys.executable, "-c", "import os; print(dict(os.environ))"], sandbox=SANDBOX, log=log)
    found = ast.literal_eval((tmp_path / "log").read_text())
    assert wanted.items() <= found.items() and "hush" not in found.values()
    assert not {"RANK", "SLURM_STEP_NUM_TASKS"} & found.keys()


def test_a_plan_in_a_folder_that_others_can_write_to_is_not_unpickled():
    with pytest.raises(FairWhyError, match="Another user"):
        launch(ShowsItsEnvironment(), command=["sh", "-c", 'chmod o+w "$(dirname "$0")" && "$0"'])


def test_a_process_that_its_launcher_left_behind_ends_with_the_run(tmp_path):
    class Sleeps:
        def __reduce__(self):
            note_pid = f"pathlib.Path({str(tmp_path / 'pid')!r}).write_text(str(os.getpid()))"
            return exec, (f"import os, pathlib, time; {note_pid}; time.sleep(60)",)

    with pytest.raises(FairWhyError, match="without a result"):
        launch(Sleeps(), command=["sh", "-c", '"$1" & until [ -s "$0" ]; do sleep 0.1; done', str(tmp_path / "pid")])
    orphans = process_tree.find([int((tmp_path / "pid").read_text())])
    assert wait_for(lambda: not any(map(process_tree.is_alive, orphans)), 10)
