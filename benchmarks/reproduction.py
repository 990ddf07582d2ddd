"""The figures of docs/reproduction.md: `python -m benchmarks.reproduction --help`."""

from collections.abc import Iterator
from pathlib import Path

import click

from evaluation.records import ALL, RunRecord
from leaderboard.comparison import compare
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


if __name__ == "__main__":
    main()
