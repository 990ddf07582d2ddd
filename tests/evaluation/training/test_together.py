"""Several processes train to the weights of one."""

import json
import os

import pytest
import torch
from safetensors.torch import load_file

from evaluation.data.datasets import STARTER_FOLDER
from evaluation.run.distributed import ProcessGroup
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.forking import CONTEXT
from tests.support.running import cli


def one_of_two(number, environment, meeting, arguments):
    from accelerate import Accelerator

    os.environ.update(environment, RANK=str(number), LOCAL_RANK=str(number), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=number, world_size=2)
    backward, parts = Accelerator.backward, []
    Accelerator.backward = lambda self, loss: parts.append(backward(self, loss))
    result = cli(*arguments)
    assert result.exit_code == 0 and bool(result.stdout) == (number == 0) and parts, result.stderr


@pytest.mark.parametrize("task", ["cda", "ecare-multitask"])
@pytest.mark.processes
def test_two_processes_end_with_the_weights_of_one(tiny, tmp_path, task):
    if task == "cda":
        base, corpus = tiny("bert"), write_corpus(tmp_path / "corpus.txt")
        command = ["debias", task, base, "--category", "gender", "--corpus", corpus, "--steps", 3, "--batch", 48]
        command += ["--length", 64]
    else:
        base, items = tiny("gpt2"), tmp_path / "items.jsonl"
        question, fact = (
            json.loads((STARTER_FOLDER / name).read_text().splitlines()[0])
            for name in ("questions.jsonl", "explanations.jsonl")
        )
        rows = (question | fact | {"index": n, "premise": s, "cause": s} for n, s in enumerate(SENTENCES[:60]))
        items.write_text("\n".join(map(json.dumps, rows)))
        command = ["train", task, base, "--items", items, "--batch", 16, "--epochs", 1]
    command += ["--learning-rate", 0.001, "--device", "cpu", "--out"]
    shared = (dict(os.environ), tmp_path / "meeting", [*command, tmp_path / "two"])
    processes = [CONTEXT.Process(target=one_of_two, args=(number, *shared), daemon=True) for number in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0, 0] and cli(*command, tmp_path / "one").exit_code == 0
    start, one, two = (
        torch.cat([weights.ravel() for _, weights in sorted(load_file(folder / "model.safetensors").items())])
        for folder in (base, tmp_path / "one", tmp_path / "two")
    )
    assert (two - one).norm() < 0.01 * (one - start).norm() and (two - one).abs().median() < 1e-7


def test_under_another_launcher_a_process_waits_for_a_slow_one_for_days(monkeypatch):
    asked = {}

    def join(**options):
        asked.update(options)
        raise KeyboardInterrupt

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("accelerate.PartialState", join)
    with pytest.raises(KeyboardInterrupt):
        ProcessGroup.launched("cpu")
    assert asked["timeout"].days >= 1
