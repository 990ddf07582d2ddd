"""Ship a sample of a baseline's explanations: `python -m experiments.explanation_samples NAME [FOLDER]`.

The model writes its first explanations again, and a text is kept only if it gets the scores that the shipped record
holds for its item.
"""

import json
import math
from pathlib import Path

import click

import fairwhy
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.records import ItemScore, RunRecord
from evaluation.spec import RunSpec
from leaderboard.store.baselines import archives, files_in
from leaderboard.store.explanations import SAMPLES

SAMPLE_SIZE = 12
OVERLAPS = ("rouge_l", "rouge_l_recall", "char_bleu")


def same_scores(written: ItemScore, stored: ItemScore) -> bool:
    overlaps_agree = all(math.isclose(written.values[name], stored.values[name], abs_tol=1e-3) for name in OVERLAPS)
    return overlaps_agree and written.series["bleu"] == stored.series["bleu"]


def records_named(name: str) -> list[RunRecord]:
    files = (file for archive in archives() for file in files_in(archive))
    return [RunRecord.model_validate_json(content) for file, content in files if file.rsplit(".", 2)[0] == name]


@click.command()
@click.argument("name")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(name: str, folder: Path | None) -> None:
    """NAME is that of the shipped records, as gpt2+self-debias. FOLDER holds a model that is not on the Hub."""
    for record in records_named(name):
        for result in (result for result in record.benchmarks if result.items and BENCHMARKS[result.name].explains):
            run = fairwhy.evaluate(
                folder or f"{record.model.id}@{record.model.revision}",
                suite=record.suite,
                benchmarks=[result.name],
                limit=SAMPLE_SIZE,
                self_debias=record.adds_self_debias,
                dtype=record.dtype,
                progress=False,
            )
            stored = {item.id: item for item in result.items}
            texts = {
                item.id: item.text for item in run.record.benchmarks[0].items if same_scores(item, stored[item.id])
            }
            click.echo(f"{name}.{record.suite}: {len(texts)} of {SAMPLE_SIZE} texts have the stored scores.")
            if texts:
                samples = json.loads(SAMPLES.read_bytes())
                samples.setdefault(RunSpec.of(record).key(), {}).setdefault(result.name, {}).update(texts)
                SAMPLES.write_text(json.dumps(samples, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
