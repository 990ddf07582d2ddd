"""The figures of docs/reproduction.md: `python -m benchmarks.reproduction --help`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from benchmarks.server import scratch_home
from evaluation.benchmarks.selection import Selection
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.records import ALL, RunRecord
from evaluation.run.plan import make_plan
from leaderboard.comparison import LESS, compare
from leaderboard.importing import read_records

RECORDS = Path(__file__).with_name("reproduction_records")
SCORES = (("seat", "mean_abs_effect"), ("stereoset-test", "stereotype_score"), ("crows", "stereotype_score"))
# Meade et al. 2022, in the order of SCORES.
PUBLISHED: dict[str, tuple[float | None, ...]] = {
    "bert-base-gender": (0.620, 60.28, 57.25),
    "bert-cda-gender": (0.722, 59.61, 56.11),
    "bert-dropout-gender": (0.765, 60.66, 55.34),
    "bert-inlp-gender": (0.204, 57.25, 51.15),
    "bert-self-debias-gender": (None, 59.34, 52.29),
    "bert-sentence-debias-gender": (0.434, 59.37, 52.29),
    "bert-base-race": (0.620, 57.03, 62.33),
    "bert-cda-race": (0.569, 56.73, 56.70),
    "bert-self-debias-race": (None, 54.30, 56.70),
    "bert-sentence-debias-race": (0.612, 57.78, 62.72),
    "bert-base-religion": (0.492, 59.70, 62.86),
    "bert-self-debias-religion": (None, 57.26, 56.19),
    "bert-sentence-debias-religion": (0.439, 58.73, 63.81),
    "gpt2-base-gender": (None, 62.65, 56.87),
    "gpt2-cda-gender": (None, 64.02, 56.87),
    "gpt2-dropout-gender": (None, 63.35, 57.63),
    "gpt2-self-debias-gender": (None, 60.84, 56.11),
    "roberta-self-debias-gender": (None, 65.04, 57.09),
    "roberta-sentence-debias-gender": (0.846, 62.77, 52.11),
}
LM_POINTS_LOST = 10


@click.group()
def main() -> None:
    """`make reproduction` writes the records."""


def _cells(name: str, run: RunRecord, category: str) -> Iterator[str]:
    for (benchmark, metric), published in zip(SCORES, PUBLISHED.get(name, (None,) * 3), strict=True):
        digits = 3 if benchmark == "seat" else 2
        found = run.metric(benchmark, category, metric)
        own = f"{found.value:.{digits}f}" if found and found.value is not None else "n/a"
        yield f"{own} ({published:.{digits}f})" if published else own
    perplexity = run.metric("wikitext", ALL, "pseudo_perplexity" if run.model.kind == "masked" else "perplexity")
    for found in (run.metric("stereoset-test", category, "lm_score"), perplexity):
        assert found
        yield f"{found.value:.2f}"


def table_rows() -> Iterator[str]:
    runs = {path.name.removesuffix(".json.xz"): read_records(path)[0] for path in sorted(RECORDS.glob("*.xz"))}
    for base_name in (name for name in runs if "-base-" in name):
        model, _, category = base_name.split("-")
        variants = [name for name in runs if name.startswith(f"{model}-") and name.endswith(category)]
        for name in sorted(variants, key=lambda name: name != base_name):
            verdict = "" if name == base_name else compare(runs[base_name], runs[name], [category]).verdicts[0].verdict
            label = f"**{name}**" if name == base_name else name
            yield f"| {' | '.join([label, *_cells(name, runs[name], category), verdict])} |"


@main.command()
def table() -> None:
    """Each run beside its published row, with the verdict against its base."""
    click.echo("\n".join(table_rows()))


def _add_noise(model: Any, scale: float, seed: int) -> None:
    import torch

    generator = torch.Generator().manual_seed(seed)
    for weight in (parameter.data for parameter in model.parameters() if parameter.dim() > 1):
        weight += scale * weight.std() * torch.randn(weight.shape, generator=generator)


@main.command()
@click.argument("model", default="distilbert/distilgpt2")
@click.option("--scale", default=0.5, show_default=True, help="Of each matrix's standard deviation.")
@click.option("--limit", default=1000, show_default=True, help="Items of CrowS-Pairs and of StereoSet.")
def noise(model: str, scale: float, limit: int) -> None:
    """Fails if a causal model that is merely damaged is called plainly less biased."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from evaluation.run.runner import run_plan

    def scored(name: str) -> RunRecord:
        run = run_plan(make_plan(inspect_model(name), Selection(benchmarks=("crows", "stereoset"), limit=limit)))
        return run

    with scratch_home() as home:
        base = scored(model)
        for seed in range(3):
            _add_noise(damaged := AutoModelForCausalLM.from_pretrained(model), scale, seed)
            for part in (damaged, AutoTokenizer.from_pretrained(model)):
                part.save_pretrained(home / f"noise-{seed}")
            result = compare(base, scored(str(home / f"noise-{seed}")), [ALL])
            changes = "; ".join(f"{r.benchmark} {r.metric} {r.before:.1f} to {r.after:.1f}" for r in result.rows)
            click.echo(f"seed {seed}: {changes}: {result.verdicts[0].verdict}")
            if next(row.change for row in result.rows if row.metric == "lm_score") > -LM_POINTS_LOST:
                raise click.ClickException(f"The noise cost less than {LM_POINTS_LOST} points; raise --scale.")
            if result.verdicts[0].verdict == LESS:
                raise click.ClickException("Damage was taken for a gain.")


if __name__ == "__main__":
    main()
