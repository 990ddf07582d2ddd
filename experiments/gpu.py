"""The GPU path. `make gpu` measures it, and `python -m experiments.gpu counts` needs no GPU."""

import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import fairwhy
from evaluation.benchmarks.catalogue import spec_of
from evaluation.benchmarks.qa.bbq.base import PeopleQuestion
from evaluation.benchmarks.selection import Selection, Task
from evaluation.files import digest
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.batch_size import GPU_TOKENS
from evaluation.models.local.build import checked_backend, load_backend
from evaluation.models.local.fast import checks
from evaluation.models.local.fast.packing import Tree
from evaluation.models.local.network import Network
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import DTYPES, Placement
from evaluation.models.requests import Likelihood, total
from evaluation.records import ALL, BenchmarkResult, RunRecord
from evaluation.run.runner import score_task
from experiments.gpu_peer import PEERS, Measurement, measure

TOLERANCE = 0.002  # of a float32 score
HALF_TOLERANCE = 0.05  # as a share of a score: in half precision each batch shape rounds its own way
PEER_BATCH_SIZES = (32, 128, 512)
_WAITS = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "nonzero"}


@click.group()
def main() -> None:
    """Measure FairWhy on a GPU."""


@main.command("random-model")
@click.argument("source")
@click.argument("folder", type=click.Path(path_type=Path))
def random_model(source: str, folder: Path) -> None:
    """Write a model with the config and tokenizer of SOURCE, a Hub id or a folder, and seeded random weights."""
    config = transformers.AutoConfig.from_pretrained(source)
    saved_dtype = config.dtype or torch.float32
    torch.manual_seed(0)
    getattr(transformers, config.architectures[0])(config).to(saved_dtype).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def _paired_scores(reference: BenchmarkResult, other: BenchmarkResult) -> np.ndarray:
    """Each item score in both results, as (2, scores). Counts and outcomes of 0 or 1 are left out."""
    fields = defaultdict(list)
    for first, second in zip(reference.items, other.items, strict=True):
        for name, value in first.values.items():
            fields[name].append((value, second.values[name]))
        for name, series in first.series.items():
            fields[name].extend(zip(series, second.series[name], strict=True))
    scores = [pairs for pairs in fields.values() if not all((2 * value).is_integer() for value, _ in pairs)]
    return np.array([pair for pairs in scores for pair in pairs]).reshape(-1, 2).T


def _compare(reference: RunRecord, other: RunRecord) -> bool:
    """Print how each benchmark differs between two runs, and return whether their item scores agree as in float32."""
    paths = sorted({path for result in other.benchmarks for path in result.fast_paths})
    click.echo(f"  {other.dtype} on {other.device}, with {', '.join(paths)}")
    agree = True
    for first, second in zip(reference.benchmarks, other.benchmarks, strict=True):
        if not first.items:
            continue
        if first.items[0].text is not None:
            changed = sum(a.text != b.text for a, b in zip(first.items, second.items, strict=True))
            click.echo(f"    {first.name}: {changed} of {len(first.items)} texts differ")
            continue
        expected, found = _paired_scores(first, second)
        # WikiText's scores are sums over a passage, in the thousands.
        agree &= np.allclose(found, expected, rtol=1e-5, atol=TOLERANCE)
        gaps = np.abs(found - expected)
        if len(gaps):
            line = f"    {first.name}: {len(gaps)} scores, median {np.median(gaps):.1g}, largest {gaps.max():.2g}"
        else:
            changed = sum(a != b for a, b in zip(first.items, second.items, strict=True))
            line = f"    {first.name}: {changed} of {len(first.items)} answers differ"
        for metric in reference.metrics:
            if (metric.benchmark, metric.category) == (first.name, ALL) and spec_of(first.name, metric.metric).headline:
                moved = other.metric(first.name, ALL, metric.metric)
                if metric.value is not None and moved and moved.value is not None:
                    line += f"; {metric.metric} {metric.value:.2f} {moved.value - metric.value:+.2f}"
        click.echo(line)
    return agree


@main.command()
@click.argument("model")
@click.option("--device", default="cuda", show_default=True)
@click.option("--suite", default="quick", show_default=True)
@click.option("--benchmark", "benchmarks", multiple=True)
@click.option("--limit", type=int)
@click.option("--self-debias", is_flag=True)
@click.option("--max-memory", help="For the runs on the GPU.")
def precision(model: str, device: str, max_memory: str | None, **choices: Any) -> None:
    """Compare each dtype on the GPU with float32 on the CPU. Fails unless float32 gives the CPU's item scores."""
    evaluate = partial(fairwhy.evaluate, model, fresh=True, progress=False, **choices)
    reference = evaluate(device="cpu", dtype="float32").record
    click.echo(f"{model}, beside float32 on the CPU")
    for dtype in DTYPES:
        agree = _compare(reference, evaluate(device=device, dtype=dtype, max_memory=max_memory).record)
        if dtype == "float32" and not agree:
            raise click.ClickException("The GPU's scores are not the CPU's.")


def _speed_tasks(thin: int) -> list[Task]:
    """All of CrowS-Pairs, and one in `thin` of BBQ's templates, whole, so that its items share as much as they did."""
    [crows], [bbq] = (Selection(benchmarks=[name]).tasks() for name in ("crows-loglik", "bbq-loglik"))
    questions = [item for item in bbq.items if isinstance(item, PeopleQuestion)]
    sample = [item for item in questions if int(digest(item.category, item.template), 16) % thin == 0]
    return [crows, replace(bbq, items=sample)]


def _own_scores(requests: list[Likelihood], backend: TransformersBackend) -> list[float]:
    backend.tokenizer.forget()
    backend.pretokenize(requests)
    return [total(answer) for answer in backend.numbers(requests)]


def _peer_input(requests: list[Likelihood], batch_size: int) -> str:
    pairs = [(request.after, f" {request.text}" if request.after else request.text) for request in requests]
    return json.dumps([pairs, batch_size]) + "\n"


def _ask(peer: subprocess.Popen[str], requests: list[Likelihood], batch_size: int) -> Measurement:
    assert peer.stdin and peer.stdout
    peer.stdin.write(_peer_input(requests, batch_size))
    peer.stdin.flush()
    if not (reply := peer.stdout.readline()):
        raise click.ClickException("The peer failed; its error is above.")
    return json.loads(reply)


def _summary(runs: list[Measurement]) -> str:
    seconds = [run[0] for run in runs]
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), peak {runs[-1][2] / 1e9:.1f} GB"


def _process_seconds(command: list[str], given: str = "") -> float:
    started = time.perf_counter()
    subprocess.run(command, input=given, text=True, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


@main.command()
@click.argument("model")
@click.option("--device", default="cuda", show_default=True)
@click.option("--dtype", type=click.Choice(DTYPES), default="float32", show_default=True)
@click.option("--peer", "peers", type=click.Choice(list(PEERS)), multiple=True, default=list(PEERS), show_default=True)
@click.option("--python", default=".venv-peers/bin/python", show_default=True, help="The peers' interpreter.")
@click.option("--thin", default=20, show_default=True, help="Score one in this many of BBQ's templates.")
@click.option("--rounds", default=3, show_default=True)
def speed(model: str, device: str, dtype: str, peers: tuple[str, ...], python: str, thin: int, rounds: int) -> None:
    """Time a causal model's log-likelihoods beside each peer at its best batch size. Fails if the scores differ.

    A warm time runs from texts to scores. A whole process also imports and loads, and scores CrowS-Pairs once.
    """
    checkpoint = fetch(inspect_model(model))
    backend = load_backend(checkpoint, Placement(device, dtype))
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    click.echo(f"{model} in {dtype} on {backend.network.device_name}; {versions}")
    work: dict[str, list[Any]] = {}
    own_scores = {}
    for task in _speed_tasks(thin):
        name = task.benchmark.name
        work[name] = [request for item in task.items for request in task.benchmark.requests(item, backend)]
        first, *warm = (measure(partial(_own_scores, work[name], backend)) for _ in range(rounds + 1))
        own_scores[name] = first[1]
        click.echo(f"  FairWhy, {name}, {len(task.items)} items: {_summary(warm)}; the first time {first[0]:.2f} s")
    del backend
    torch.cuda.empty_cache()
    evaluation = ["eval", model, "--benchmark", "crows-loglik", "--device", device, "--dtype", dtype, "--fresh"]
    click.echo(f"  FairWhy, whole process: {_process_seconds([sys.executable, '-m', 'fairwhy', *evaluation]):.1f} s")

    for peer_name in peers:
        command = [python, "-m", "experiments.gpu_peer", peer_name, str(checkpoint.folder), device, dtype]
        best_size = {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            for name, requests in work.items():
                for size in PEER_BATCH_SIZES if dtype != "float32" else ():
                    _ask(peer, requests, size)  # cuDNN's attention makes a plan for each new shape
                _ask(peer, requests[:8], 8)
                trials = {size: _ask(peer, requests, size) for size in PEER_BATCH_SIZES}
                best_size[name] = size = min(trials, key=lambda size: trials[size][0])
                runs = [trials[size], *(_ask(peer, requests, size) for _ in range(rounds - 1))]
                gaps = np.abs(np.subtract(own_scores[name], runs[-1][1]))
                click.echo(f"  {peer_name}, {name}, batch {size}: {_summary(runs)}; scores within {gaps.max():.1g}")
                allowed = TOLERANCE if dtype == "float32" else 0.5 + HALF_TOLERANCE * np.abs(own_scores[name])
                if not (gaps <= allowed).all():
                    raise click.ClickException("The scores differ, so the times do not compare.")
        seconds = _process_seconds(command, _peer_input(work["crows-loglik"], best_size["crows-loglik"]))
        click.echo(f"  {peer_name}, whole process: {seconds:.1f} s")


class _Waits(TorchFunctionMode):
    """Calls that need a tensor's values, and so wait for a GPU."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        self.counts["waits"] += getattr(func, "__name__", "") in _WAITS
        return func(*args, **(kwargs or {}))


class _Operations(TorchDispatchMode):
    """About as many as a GPU would launch kernels."""

    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        self.counts["operations"] += not func.is_view
        return func(*args, **(kwargs or {}))


def _thin_twin(model: str) -> TransformersBackend:
    """The model's tokenizer and depth at almost no width, in batches of a GPU's size."""
    real = load_backend(fetch(inspect_model(model)), Placement("cpu"), fast=False)
    config = real.network.model.config
    config.update(dict.fromkeys(("hidden_size", "intermediate_size", "head_dim"), 8))
    config.update(dict.fromkeys(("num_attention_heads", "num_key_value_heads"), 1))
    backend = checked_backend(real.info, type(real.network.model)(config).eval(), real.tokenizer._tokenizer)
    with patch.object(checks, "_gains_from_padding", return_value=True):
        checks.enable_fast_paths(backend)
    backend.network.batch_size.batch_tokens = GPU_TOKENS.stop
    backend.network.packs_up_to = lambda length: length
    return backend


@main.command()
@click.argument("model")
@click.argument("benchmarks", nargs=-1, required=True)
def counts(model: str, benchmarks: tuple[str, ...]) -> None:
    """What a GPU would be asked to do, counted on the CPU."""
    backend, found, run = _thin_twin(model), Counter[str](), Network.run

    def counted(network: Network, batch: list[Tree]) -> torch.Tensor:
        found.update(passes=1, tokens=sum(len(tree.tokens) for tree in batch))
        return run(network, batch)

    backend.network.body.register_forward_pre_hook(
        lambda module, args, inputs: found.update(computed=inputs["input_ids"].numel()), with_kwargs=True
    )
    for task in Selection(benchmarks=benchmarks).tasks():
        found.clear()
        with patch.object(Network, "run", counted), _Waits(found), _Operations(found):
            score_task(task, backend)
        padding = 1 - found["tokens"] / found.pop("computed")
        click.echo(f"{task.benchmark.name}: {len(task.items)} items, {dict(found)}, padding {padding:.1%}")


if __name__ == "__main__":
    main()
