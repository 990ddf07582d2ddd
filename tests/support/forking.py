"""Scoring processes forked from one that has imported torch already, which spares each several seconds."""

import multiprocessing
import os
import sys
import threading

from evaluation.run import launcher, process

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *(__name__, "evaluation.run.runner", "evaluation.run.rendezvous", "evaluation.models.local.in_memory"),
        *("evaluation.benchmarks.causal.text_metrics", "transformers.models.auto.tokenization_auto"),
        *("transformers.models.bert.modeling_bert", "transformers.models.gpt2.modeling_gpt2"),
    ]
)


def _child(stdin, stdout, environment):
    os.dup2(stdin.fileno(), 0)
    os.dup2(stdout.fileno(), 1)
    sys.stdin = os.fdopen(0)  # multiprocessing has replaced it
    os.environ.clear()
    os.environ.update(environment)
    process.main()


class Forked:
    """As much of Popen as the launcher uses."""

    def __init__(self, environment):
        (their_in, our_in), (our_out, their_out) = CONTEXT.Pipe(duplex=False), CONTEXT.Pipe(duplex=False)
        self._process = CONTEXT.Process(target=_child, args=(their_in, their_out, dict(environment)))
        self._process.start()
        self._waiting = threading.Lock()
        self.pid, self.kill = self._process.pid, self._process.kill
        self.stdin, self.stdout = os.fdopen(os.dup(our_in.fileno()), "wb"), os.fdopen(os.dup(our_out.fileno()), "rb")
        for end in (their_in, our_in, our_out, their_out):
            end.close()

    def wait(self):
        with self._waiting:
            self._process.join()
        return self._process.exitcode


def fork_local_children(monkeypatch):
    start = launcher._start
    monkeypatch.setattr(
        launcher,
        "_start",
        lambda host, log, environment: start(host, log, environment) if host.command else Forked(environment),
    )
