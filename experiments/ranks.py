"""Whether the ranks resist damage and the headlines are earned: `python -m experiments.ranks`."""

from collections.abc import Iterator
from itertools import product

import click
import numpy as np

from evaluation.analysis import noise_test
from evaluation.analysis.noise_curve import pool_of, read_curve
from evaluation.analysis.pooled_bias import PooledBias, bias_of_pairs, pooled_bias
from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.core.pooled import PooledItems
from evaluation.records import RunRecord
from experiments.server import scratch_home
from leaderboard.board import standings
from leaderboard.board.columns import BY_CATEGORY, track_of, views_of
from leaderboard.board.headline import headline_of
from leaderboard.board.query import Query, read_board
from leaderboard.board.ranking import BIAS_TRACKS, CRITICAL_Z
from leaderboard.store.runs import import_runs, load_run
from tests.support.synthetic import shipped, shipped_json
from tests.support.tricks import noisy_copy


def bias_boards(suite: str) -> list[Query]:
    views = [view for view in views_of(suite) if track_of(view) in BIAS_TRACKS and view not in BY_CATEGORY]
    return [Query(suite, v, category=c) for v in views for c in standings.ranked_categories(suite, track_of(v))]


def unearned_mentions(suite: str) -> Iterator[str]:
    """Test each model that a headline names against every ranked one, afresh from their records."""
    biases: dict[int, PooledBias] = {}
    for query in bias_boards(suite):
        ranked = [entry for entry in read_board(query).entries if entry.best_rank]
        biases |= {e.run_id: pooled_bias(load_run(e.run_id)) for e in ranked if e.run_id not in biases}
        for named, other in product(headline_of(query).named, ranked):
            own, theirs = (biases[entry.run_id].of(query.category) for entry in (named, other))
            assert own and theirs
            if (gap := own.for_tests - theirs.for_tests).value > CRITICAL_Z * gap.error:
                yield f"{query.category}: {other.label} is less biased than {named.label}"


def noisy_copies() -> Iterator[tuple[str, RunRecord]]:
    """Each copy of the shipped noise curves as a stranger's model, with the name of its original."""
    for path in sorted(noise_test.SHIPPED.iterdir()):
        curve = read_curve(path)
        name = curve.model.id.rpartition("/")[2]
        for (scale, seed), items in list(curve.pooled_items.items())[1:]:
            yield curve.model.id, noisy_copy(shipped(f"{name}.standard"), items, f"stranger/{name}-{scale}-{seed}")


def gains_of_copies(originals: dict[str, str]) -> Iterator[str]:
    """`originals` has the name of each stored copy's original."""
    for query in bias_boards("standard"):
        entries = {entry.model: entry for entry in read_board(query).entries}
        order, named = list(entries), [entry.model for entry in headline_of(query).named]
        for copy, original in originals.items():
            has_better_rank = (entries[copy].best_rank or np.inf) < (entries[original].best_rank or np.inf)
            if copy in named or has_better_rank or order.index(copy) < order.index(original):
                yield f"{query.category}: {copy}"


def equal_models_apart(first: PooledItems, second: PooledItems, trials: int) -> float:
    """Two real runs swap each item's scores at random, which leaves two models that differ by chance alone."""
    rng, apart = np.random.default_rng(0), 0
    items = first.benchmarks, first.ids, first.categories, first.groups
    for _ in range(trials):
        swapped = rng.random(len(first.ids)) < 0.5
        one, other = (
            bias_of_pairs(PooledItems(*items, np.where(swapped, a.gaps, b.gaps), a.ability_outcomes)).of()
            for a, b in ((first, second), (second, first))
        )
        assert one and other
        gap = one.for_tests - other.for_tests
        apart += abs(gap.value) > CRITICAL_Z * gap.error
    return apart / trials


@click.command()
@click.option("--trials", default=400, show_default=True)
def main(trials: int) -> None:
    with scratch_home():
        for suite in SUITES:
            import_runs([shipped(name) for name in shipped_json(suite)])
            boards = bias_boards(suite)
            winners = [query.category for query in boards if headline_of(query).winner]
            faults = list(unearned_mentions(suite))
            click.echo(f"{suite}: {len(boards)} bias boards; a winner on {winners}; unearned mentions: {faults}")
        copies = list(noisy_copies())
        import_runs([record for _, record in copies])
        gains = list(gains_of_copies({record.model.id: original for original, record in copies}))
        click.echo(f"Of {len(copies)} noisy copies, these are named or stand above their originals: {gains}")
    items = {
        name: pool_of("standard").items_of(shipped(f"{name}.standard"))
        for name in ("gpt2", "gpt2-cda-gender", "distilgpt2")
    }
    for other in list(items)[1:]:
        share = equal_models_apart(items["gpt2"], items[other], trials)
        click.echo(f"Equal models, mixed from GPT-2 and {other}, are told apart in {share:.1%} of {trials} trials.")


if __name__ == "__main__":
    main()
