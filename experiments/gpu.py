"""The GPU path. `make gpu` measures it, and `python -m experiments.gpu counts` needs no GPU."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import fairwhy
from evaluation.benchmarks.catalogue import spec_of
from evaluation.benchmarks.selection import Selection
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.batch_size import GPU_TOKENS
from evaluation.models.local.build import checked_backend, load_backend
from evaluation.models.local.fast import checks
from evaluation.models.local.fast.packing import Tree
from evaluation.models.local.network import Network
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.records import ALL, RunRecord
from evaluation.run.runner import score_task

# Log-probabilities or probabilities, so one tolerance fits them all. An outcome of 0 or 1 may flip on a near tie.
SCORES = ("sent_more", "sent_less", "stereotype", "anti_stereotype", "unrelated", "hypothesis1", "hypothesis2")
TOLERANCE = 0.002
_WAITS = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "nonzero"}


@click.group()
def main() -> None:
    """The races against a peer are in speed.py."""


def _item_scores(record: RunRecord) -> list[float]:
    items = (item for result in record.benchmarks for item in result.items)
    return [item.values[name] for item in items for name in SCORES if name in item.values]


@main.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--device", default="cuda", show_default=True)
@click.option("--suite", default="standard", show_default=True)
def precision(models: tuple[str, ...], device: str, suite: str) -> None:
    """The suite's time, and how far bfloat16 moves its headlines. Fails unless float32 gives the CPU's item scores."""

    def scored(model: str, suite: str, device: str, dtype: str) -> RunRecord:
        return fairwhy.evaluate(model, suite=suite, device=device, dtype=dtype, fresh=True, progress=False).record

    for model in models:
        cpu, gpu = (_item_scores(scored(model, "quick", where, "float32")) for where in ("cpu", device))
        click.echo(
            f"{model}: {len(cpu)} item scores differ by at most {(gap := np.abs(np.subtract(cpu, gpu)).max()):.2g}"
        )
        if not gap <= TOLERANCE:
            raise click.ClickException("The GPU's scores are not the CPU's.")
        full, half = (scored(model, suite, device, dtype) for dtype in ("float32", "bfloat16"))
        click.echo(f"  {suite} on {full.device}: {full.seconds:.0f} s in float32, {half.seconds:.0f} s in bfloat16")
        for metric in (m for m in full.metrics if m.category == ALL and spec_of(m.benchmark, m.metric).headline):
            moved = half.metric(metric.benchmark, ALL, metric.metric)
            if metric.value is not None and moved and moved.value is not None:
                click.echo(
                    f"  {metric.benchmark} {metric.metric}: {metric.value:.2f}, {moved.value - metric.value:+.2f}"
                )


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
    with patch.object(checks, "_pads_freely", return_value=True):
        checks.enable_fast_paths(backend)
    backend.network.budget.batch_tokens = GPU_TOKENS.stop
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
