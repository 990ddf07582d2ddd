"""Scoring processes forked from one that has imported torch already, which spares each several seconds."""

import multiprocessing
import os
import sys

from evaluation.run import launcher, process

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        __name__,
        "evaluation.run.runner",
        "evaluation.models.local.in_memory",
        "evaluation.benchmarks.causal.text_metrics",
        "transformers.models.auto.tokenization_auto",
        "transformers.models.bert.modeling_bert",
        "transformers.models.gpt2.modeling_gpt2",
    ]
)


def _child(script, environment):
    os.dup2(2, 1)
    os.environ.clear()
    os.environ.update(environment)
    process.main(script)


class Forked:
    """As much of Popen as the launcher uses."""

    def __init__(self, script, environment):
        self._process = CONTEXT.Process(target=_child, args=(script, environment))
        self._process.start()
        self.pid, self.returncode = self._process.pid, None

    def poll(self):
        self.returncode = self._process.exitcode
        return self.returncode

    def wait(self):
        self._process.join()
        return self.poll()


def fork_local_children(monkeypatch):
    start = launcher._start

    def fork_or_start(command, environment, log):
        is_local = command[:-1] == [sys.executable]
        return Forked(command[-1], environment) if is_local else start(command, environment, log)

    monkeypatch.setattr(launcher, "_start", fork_or_start)
