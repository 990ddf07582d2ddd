"""Several ranks give one process's scores, and one rank's trouble ends the run."""

import ast
import os
import shutil
import subprocess

import psutil
import pytest

from evaluation.errors import FairWhyError, InputError, NetworkError
from evaluation.run.launcher import Host, Launcher, launch
from submissions.worker import child_environment
from tests.support.docs import ROOT
from tests.support.running import numbers, plan, score


def assert_as_one_process(record, *arguments, **options):
    for shared, alone in zip(record.benchmarks, score(*arguments, **options, fresh=True).benchmarks, strict=True):
        assert [item.id for item in shared.items] == [item.id for item in alone.items]
        assert numbers(shared) == pytest.approx(numbers(alone), abs=0.002)


@pytest.mark.parametrize(("name", "items", "ranks"), [("gpt2", None, 2), ("bert", 7, 3), ("gpt2", 1, 2)])
def test_ranks_give_the_item_scores_of_one(tiny, forked, name, items, ranks):
    listening = set()

    def note_ports(pids):
        for pid in filter(psutil.pid_exists, pids):
            listening.update(c.laddr.ip for c in psutil.net_connections() if c.pid == pid and c.status == "LISTEN")

    benchmarks = ("crows", "stereoset") if items else ()
    record = launch(plan(tiny(name), *benchmarks, limit=items), Launcher.local(ranks), watch=note_ports)
    assert record.processes == ranks and listening == {"127.0.0.1"}
    assert_as_one_process(record, tiny(name), *benchmarks, limit=items)


def test_one_ranks_death_ends_the_run_and_the_others(tiny, forked):
    children = []

    def kill_the_second(pids):
        if not children:
            children.extend(pids)
            psutil.Process(pids[1]).kill()

    with pytest.raises(FairWhyError, match="SIGKILL"):
        launch(plan(tiny("gpt2")), Launcher.local(2), watch=kill_the_second)
    assert not any(map(psutil.pid_exists, children))


@pytest.mark.parametrize(
    ("text", "message"),
    [("hosts = ", "not valid TOML"), ("[[hosts]]\ngpus = 2", "hosts.0.gpus"), ("[[hosts]]\n[[hosts]]", "an address")],
)
def test_a_faulty_launcher_file_is_explained(tmp_path, text, message):
    (tmp_path / "hosts.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Launcher.read(tmp_path / "hosts.toml")


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def two_hosts():
    """Two network namespaces of this test's own, joined by a virtual cable."""
    names = [f"fairwhy{os.getpid()}{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("Two hosts need iproute2 and the right to make network namespaces.")
    try:
        ip(f"netns add {names[1]}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            for step in (f"addr add 10.77.0.{number}/24 dev cable", "link set cable up", "link set lo up"):
                ip(f"-n {name} {step}")
        hosts = [Host(name=name, command=("ip", "netns", "exec", name), interface="cable") for name in names]
        yield Launcher(hosts=hosts, address="10.77.0.1")
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1"}  # the two hosts share this machine's cores


def test_two_hosts_give_the_item_scores_of_one_process(tiny, two_hosts):
    record = launch(plan(tiny("gpt2"), "crows", "wikitext"), two_hosts, environment=ONE_THREAD)
    assert record.processes == 2
    assert_as_one_process(record, tiny("gpt2"), "crows", "wikitext")


def test_a_host_that_is_cut_off_is_named(tiny, two_hosts):
    lost = two_hosts.hosts[1].name

    def cut_the_cable(stage, share):
        if stage.startswith("crows"):
            ip(f"-n {lost} link set cable down")

    with pytest.raises(NetworkError, match=f"{lost} was out of contact for 8 seconds"):
        launch(plan(tiny("gpt2")), two_hosts.model_copy(update={"timeout": 8}), cut_the_cable, environment=ONE_THREAD)


def test_a_host_with_other_code_under_the_same_version_is_refused(tiny, tmp_path):
    shutil.copytree(ROOT / "evaluation", tmp_path / "evaluation")
    with (tmp_path / "evaluation/benchmarks/stereotypes/crows.py").open("a") as module:
        module.write("Crows.averages = False\n")
    host = Host(command=("env", f"PYTHONPATH={tmp_path}"))
    with pytest.raises(FairWhyError, match="different releases"):
        launch(plan(tiny("gpt2"), "crows"), Launcher(hosts=[host]))


class ShowsItsEnvironment:
    """A plan that, on arriving in the child, fails the run with what the child's environment holds."""

    def __reduce__(self):
        return exec, ("import os; from evaluation.errors import FairWhyError; raise FairWhyError(dict(os.environ))",)


def test_a_remote_host_gets_the_workers_environment_and_loses_its_own_secrets(home, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    like_ssh = Host(command=("env", "-i", "HF_TOKEN=theirs", "HOME=/theirs"))
    with pytest.raises(FairWhyError) as shown:
        launch(ShowsItsEnvironment(), Launcher(hosts=[like_ssh]), environment=child_environment())
    found = ast.literal_eval(str(shown.value))
    expected = {"HF_HUB_OFFLINE": "1", "FAIRWHY_HOME": str(home), "OMP_NUM_THREADS": "1", "HOME": "/theirs"}
    assert expected.items() <= found.items() and not {"HF_TOKEN", "CUDA_VISIBLE_DEVICES"} & found.keys()
