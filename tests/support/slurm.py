"""A SLURM cluster of one node on loopback, with its daemons and files in a temporary folder."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.running import wait_for

CPUS = 4  # as declared, whatever the machine has
CONFIG = """
ClusterName=fairwhy
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=test Nodes=localhost Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def output_of(*command, config=None):
    environment = {**os.environ, "SLURM_CONF": str(config)} if config else None
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()


@contextmanager
def cluster(folder):
    """The path of the running cluster's slurm.conf."""
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "srun")}
    if not all(programs.values()):
        pytest.skip("Install munge, slurmctld, slurmd and slurm-client to run the SLURM tests.")
    config, key = folder / "slurm.conf", folder / "munge.key"
    config.write_text(CONFIG.format(folder=folder, user=getpass.getuser(), cpus=CPUS, ports=[free_port(), free_port()]))
    key.touch(0o600)
    key.write_bytes(secrets.token_bytes(128))
    with ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        daemons = []

        def start(name, *arguments):
            environment = {**os.environ, "SLURM_CONF": str(config)}
            daemon = subprocess.Popen([programs[name], *arguments], env=environment, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
            daemons.append(daemon)

        def running():
            assert all(daemon.poll() is None for daemon in daemons), (folder / "daemons.log").read_text()
            return True

        files = [f"--key-file={key}", f"--pid-file={folder}/munge.pid", f"--seed-file={folder}/munge.seed"]
        # Without --force, munged refuses a socket in a folder that other users cannot enter.
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for(lambda: running() and (folder / "munge.socket").exists())
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_for(lambda: running() and output_of("sinfo", "--noheader", "--format=%T", config=config) == "idle")
        yield config
