"""The figures of docs/measurements.md: `python -m experiments.reproduction --help`."""

from collections.abc import Iterator
from pathlib import Path

import click

from evaluation.analysis.comparison import compare
from evaluation.benchmarks.stereotypes.published import MEADE_2022
from evaluation.records import ALL, RunRecord
from leaderboard.board.names import searchable
from leaderboard.store.validation import read_records

RECORDS = Path(__file__).with_name("reproduction_records")
SCORES = (("seat", "mean_abs_effect"), ("stereoset-test", "stereotype_score"), ("crows", "stereotype_score"))
PUBLISHED = {searchable(row.name).replace(" ", ""): row.values for row in MEADE_2022}
for _name, _figures in {
    "robertaselfdebias": (None, 65.04, 57.09),
    "robertasentencedebias": (0.846, 62.77, 52.11),
}.items():
    PUBLISHED[_name] = {(b, "gender", metric): v for (b, metric), v in zip(SCORES, _figures, strict=True) if v}


@click.group()
def main() -> None:
    """`make reproduction` writes the records."""


def _cells(name: str, run: RunRecord, category: str) -> Iterator[str]:
    row = PUBLISHED.get(searchable(name.removesuffix(category).removesuffix("base-")), {})
    for benchmark, metric in SCORES:
        published = row.get((benchmark, category, metric))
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
