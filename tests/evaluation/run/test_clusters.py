"""Commands and queued jobs under the real torchrun, `accelerate launch` and srun."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from evaluation.data.datasets import STARTER_FOLDER
from evaluation.errors import NetworkError
from evaluation.records import RunRecord
from evaluation.run import distributed, process_tree
from evaluation.run.launcher import parse_command
from leaderboard.store.runs import load_run
from submissions import queue
from submissions.jobs import get_job
from submissions.limits import Limits
from submissions.worker import Worker
from tests.support import slurm
from tests.support.corpus import write_corpus
from tests.support.docs import PACKAGES, ROOT
from tests.support.running import FAIRWHY, assert_as_one_process, cli, wait_for

BIN = Path(sys.executable).parent
TORCHRUN = "torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
ACCELERATE = "accelerate launch --multi_gpu --num_processes 2 --main_process_port {port}"
SRUN = "srun --ntasks 2"
pytestmark = pytest.mark.processes


@pytest.fixture(autouse=True)
def modest_processes(monkeypatch, home):
    home.mkdir(0o755)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr("submissions.worker.NICENESS", 0)  # or the other tests would starve them


@pytest.fixture(scope="module")
def slurm_config(tmp_path_factory):
    with slurm.cluster(tmp_path_factory.mktemp("slurm")) as config:
        yield config


@pytest.fixture
def srun(slurm_config, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(slurm_config))
    yield
    wait_for(lambda: not slurm_jobs(), 30)


def slurm_jobs():
    return slurm.output_of("squeue", "--noheader", "--format=%T").split()


@pytest.fixture
def command(request):
    """A value for --launch-with."""
    if request.param.startswith("srun"):
        request.getfixturevalue("srun")
    return request.param.format(port=slurm.free_port())


@pytest.fixture
def job(hub, tiny):
    hub.publish("me/model", tiny("gpt2"))
    return queue.submit("me/model", "starter").job


def start(*words, **options):
    return subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process):
    """The exit status, standard output and standard error."""
    try:
        output = process.communicate(timeout=300)
        return process.returncode, *output
    finally:
        process_tree.stop(process_tree.find([process.pid] if process.returncode is None else []))


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def on_two_hosts():
    """Run a command under torchrun in two network namespaces of this test's own, joined by a virtual cable."""
    names = [f"fairwhy{os.getpid()}{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("Two hosts need iproute2 and the right to make network namespaces.")

    def run(*arguments, folders=(ROOT, ROOT)):
        hosts = []
        for rank, (name, folder) in enumerate(zip(names, folders, strict=True)):
            torchrun = [BIN / "torchrun", "--nnodes", 2, "--node-rank", rank, "--master-addr", "10.77.0.1"]
            environment = {**os.environ, "GLOO_SOCKET_IFNAME": "cable"}
            words = ["ip", "netns", "exec", name, *torchrun, "-m", "fairwhy", *arguments]
            hosts.append(start(*words, cwd=folder, env=environment))
        return [finish(host) for host in hosts]

    try:
        ip(f"netns add {names[1]}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            for step in (f"addr add 10.77.0.{number}/24 dev cable", "link set cable up", "link set lo up"):
                ip(f"-n {name} {step}")
        yield run
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_two_hosts_give_the_item_scores_of_one_process(tiny, on_two_hosts):
    benchmarks = ["--benchmark", "crows", "--benchmark", "wikitext"]
    first, second = on_two_hosts("eval", tiny("gpt2"), "--suite", "starter", *benchmarks, "--json")
    assert (first[0], second[:2]) == (0, (0, "")), first[2] + second[2]
    record = RunRecord.model_validate_json(first[1])
    assert record.processes == 2
    assert_as_one_process(record, tiny("gpt2"), "crows", "wikitext")


@pytest.mark.parametrize("difference", ["releases", "files", "items"])
def test_hosts_that_differ_are_refused(tiny, tmp_path, srun, difference):
    """Each task runs in a folder of its own, which stands for its host's disk."""
    rows = (STARTER_FOLDER / "crows.csv").read_text().splitlines(keepends=True)
    for host in "01":
        shutil.copytree(tiny("gpt2"), tmp_path / host / "model")
        (tmp_path / host / "items.csv").write_text("".join(rows[:5]))
    if difference == "releases":
        for package in PACKAGES:
            shutil.copytree(ROOT / package, tmp_path / "1/code" / package)
        with (tmp_path / "1/code/evaluation/benchmarks/stereotypes/crows.py").open("a") as module:
            module.write("Crows.averages = False\n")
    elif difference == "files":
        with (tmp_path / "1/model/config.json").open("a") as config:
            config.write("\n")
    else:
        (tmp_path / "1/items.csv").write_text("".join(rows[:4]))
    task = f"cd $SLURM_PROCID && PYTHONPATH=$PWD/code:$PYTHONPATH {shlex.quote(FAIRWHY)}"
    task += " eval ./model --benchmark crows --items items.csv"
    status, output, errors = finish(start(*SRUN.split(), "sh", "-c", task, cwd=tmp_path))
    assert status and not output and f"different {difference}" in errors


def test_plain_srun_shares_an_evaluation(tiny, srun):
    arguments = ["eval", tiny("gpt2"), "--suite", "starter", "--benchmark", "crows", "--json"]
    status, output, errors = finish(start(*SRUN.split(), FAIRWHY, *arguments))
    assert status == 0, errors
    record = RunRecord.model_validate_json(output)  # only one task printed it
    assert record.processes == 2
    assert_as_one_process(record, tiny("gpt2"), "crows")


def test_plain_srun_shares_a_training(tiny, tmp_path, srun):
    arguments = ["debias", "dropout", tiny("gpt2"), "--corpus", write_corpus(tmp_path / "corpus.txt"), "--steps", 1]
    status, output, errors = finish(
        start(*SRUN.split(), FAIRWHY, *arguments, "--length", 16, "--out", tmp_path / "out")
    )
    assert status == 0, errors
    assert output.count("fairwhy compare") == 1 and (tmp_path / "out/model.safetensors").exists()


ONE_OF_EIGHT = {
    "SLURM_JOB_ID": "7",
    "SLURM_NTASKS": "8",
    "SLURM_PROCID": "5",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NUM_TASKS": "8",
    "SLURM_STEP_NODELIST": "gpu[03-04,9],big1",
    "SLURM_STEP_TASKS_PER_NODE": "2(x4)",
}


def set_environment(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_a_task_on_a_later_node_joins_the_first_node(monkeypatch):
    def join(url, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "environ", {**os.environ, **ONE_OF_EIGHT})
    monkeypatch.setattr("torch.distributed.rendezvous", join)
    assert distributed.is_follower()
    with pytest.raises(KeyboardInterrupt):
        distributed.ProcessGroup.launched("cpu")
    expected = {"MASTER_ADDR": "gpu03", "WORLD_SIZE": "8", "RANK": "5", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}
    assert expected.items() <= os.environ.items()


def test_a_task_gives_up_on_others_that_never_join(monkeypatch):
    first = {"SLURM_PROCID": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(slurm.free_port())}
    monkeypatch.setattr(os, "environ", {**os.environ, **ONE_OF_EIGHT, **first})
    monkeypatch.setattr(distributed, "JOIN_TIMEOUT", timedelta(seconds=1))
    with pytest.raises(NetworkError, match="1/8"):
        distributed.ProcessGroup.launched("cpu")


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
        ONE_OF_EIGHT | {"SLURM_PROCID": "0", "SLURM_PTY_PORT": "4000"},
        ONE_OF_EIGHT | {"WORLD_SIZE": "1"},
    ],
    ids=["batch script", "interactive shell", "told to work alone"],
)
def test_a_lone_process_in_an_allocation_waits_for_nobody(monkeypatch, variables):
    set_environment(monkeypatch, variables)
    assert not distributed.is_launched() and not distributed.is_follower()


def test_several_tasks_refuse_what_they_cannot_share(tiny, tmp_path, monkeypatch):
    set_environment(monkeypatch, ONE_OF_EIGHT)
    result = cli("eval", tiny("gpt2"), "--suite", "starter", "--processes", 2)
    assert result.exit_code == 2 and "--processes" in result.stderr
    result = cli("train", "ecare-neighbour", "--out", tmp_path / "out")
    assert result.exit_code == 2 and "one process" in result.stderr


@pytest.mark.parametrize("command", [TORCHRUN, ACCELERATE, SRUN], indirect=True)
def test_a_job_is_shared_by_the_processes_of_a_launcher(tiny, job, home, command):
    result = cli("worker", "--once", "--launch-with", command)
    assert result.exit_code == 0, result.output + (home / "logs/job-1.log").read_text()
    assert "Job 1: crows" in result.stderr and not list(home.glob("fairwhy-run-*"))
    record = load_run(get_job(job.id).run_id)
    assert record.processes == 2
    assert_as_one_process(record, tiny("gpt2"))


def scoring_processes(home):
    """They are found by their script, since srun's tasks are no descendants of the worker."""
    processes = psutil.process_iter(["cmdline"])
    return [p for p in processes if any(word.startswith(f"{home}/fairwhy-run-") for word in p.info["cmdline"] or ())]


def ranks(home):
    """The two scoring processes, once both have started."""
    found = [process for process in scoring_processes(home) if "-m" not in process.info["cmdline"]]
    found = [process for process in found if not any(word.startswith("--") for word in process.info["cmdline"])]
    return found if len(found) == 2 else None


@pytest.fixture
def running_job(job, home, command):
    """The thread of a worker whose two scoring processes have started."""
    worker = Worker(launch_with=parse_command(command))
    thread = threading.Thread(target=worker.run_once)
    thread.start()
    try:
        wait_for(lambda: ranks(home))
        yield thread
    finally:
        worker.stop.set()
        thread.join()


@pytest.mark.parametrize("command", [TORCHRUN, SRUN], indirect=True)
def test_cancelling_a_job_stops_the_launcher_and_its_processes(job, home, running_job):
    for process in ranks(home):
        process.suspend()  # so that it can neither finish nor leave by itself
    queue.act(job.id, "cancel")
    running_job.join()
    wait_for(lambda: not scoring_processes(home), 20)
    assert (get_job(job.id).state, get_job(job.id).run_id) == ("cancelled", None)


@pytest.mark.parametrize("command", [TORCHRUN, SRUN], indirect=True)
def test_a_job_that_loses_a_process_is_tried_again(job, home, running_job):
    ranks(home)[1].kill()
    running_job.join()
    wait_for(lambda: not scoring_processes(home), 20)
    assert (get_job(job.id).state, get_job(job.id).attempts) == ("queued", 1) and "status" in get_job(job.id).error


@pytest.mark.parametrize("command", [TORCHRUN], indirect=True)
def test_the_memory_limit_counts_a_launchers_descendants(job, home, command):
    """The shell, which is the worker's only child, is far below the limit."""
    wrapped = ["sh", "-c", '"$@"; exit', "sh", *parse_command(command)]
    failed = Worker(launch_with=wrapped, limits=Limits(job_memory_gb=0.1)).run_once()
    assert failed.state == "failed" and "GB of memory" in failed.error and not scoring_processes(home)


@pytest.mark.parametrize(("options", "state"), [("", "RUNNING"), ("--begin now+1hour", "PENDING")])
def test_a_killed_worker_gives_up_its_allocation(job, home, srun, options, state):
    with subprocess.Popen([FAIRWHY, "worker", "--launch-with", f"{SRUN} {options}"]) as worker:
        try:
            wait_for(lambda: slurm_jobs() == [state])
        finally:
            worker.kill()
    wait_for(lambda: not slurm_jobs() and not scoring_processes(home), 30)
    assert not list(home.glob("fairwhy-run-*")) and not list(home.glob("cache/*.result.db"))
