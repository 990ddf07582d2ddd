"""Whether the rank resists damage and tells models apart: `python -m experiments.ranks`. It reads shipped files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import click
import numpy as np

from evaluation.analysis import noise_test
from evaluation.analysis.noise_curve import NoiseCurve, pool_of, read_curve
from evaluation.benchmarks.core.pooled import PooledItems
from evaluation.records import ALL, RunRecord
from evaluation.stats.signed_rank import Bootstrapped
from leaderboard.board.ranking import rank_ranges
from leaderboard.store.baselines import archive_of, files_in

POOL = pool_of("standard")
ABLE = 60
Baseline = tuple[PooledItems, Bootstrapped]  # with its fine


def side_of(one: Bootstrapped, other: Bootstrapped) -> int:
    """1 if the board ranks the first significantly above the second, -1 if below, and else 0."""
    ranks = rank_ranges(np.array([one.value, other.value]), np.stack([one.draws, other.draws]))
    return {(1, 1): 1, (2, 2): -1}.get(ranks[0], 0)


def net(pooled_items: PooledItems, category: str = ALL) -> Bootstrapped:
    found = pooled_items.net(category)
    assert found
    return found


@dataclass(frozen=True)
class Noised:
    scale: float
    mean_gain: float
    above: int  # copies that are ranked significantly above the original
    below: int


def noised(curve: NoiseCurve, category: str = ALL) -> Iterator[Noised]:
    """Without the fine, which a curve does not measure, and which would only widen the gap."""
    original = net(curve.pooled_items[0, 0], category)
    for scale in curve.scales:
        copies = [net(curve.pooled_items[scale, seed], category) for seed in curve.seeds]
        sides = [side_of(copy, original) for copy in copies]
        gain = float(np.mean([copy.value for copy in copies])) - original.value
        yield Noised(scale, gain, sides.count(1), sides.count(-1))


def shipped_curves() -> list[NoiseCurve]:
    return [read_curve(path) for path in sorted(noise_test.SHIPPED.iterdir())]


def ranked_baselines() -> dict[str, Baseline]:
    found = {}
    for _, content in sorted(files_in(archive_of("standard"))):
        record = RunRecord.model_validate_json(content)
        scores = {result.name: result.items for result in record.benchmarks}
        pooled_items = POOL.pooled_items(scores, record.model.kind)
        if pooled_items.ability and pooled_items.ability.value > ABLE:
            found[record.model.id] = pooled_items, POOL.penalty(scores[POOL.penalised_on.name])
    return found


def pairs_apart(
    runs: Mapping[str, Baseline], half: int | None = None, penalised: bool = True
) -> list[tuple[int, float]]:
    """For each pair of models: which is significantly better, and their gap. A half goes by an item's id."""
    scores = []
    for pooled_items, penalty in runs.values():
        own = (
            pooled_items
            if half is None
            else pooled_items.where(np.array([int(i[-1], 16) % 2 == half for i in pooled_items.ids]))
        )
        scores.append(net(own) - penalty * penalised)
    return [(side_of(one, other), one.value - other.value) for one, other in combinations(scores, 2)]


def equal_models_apart(first: PooledItems, second: PooledItems, trials: int) -> float:
    """Two real runs swap each item's scores at random, which leaves two models that differ by chance alone."""
    rng, apart = np.random.default_rng(0), 0
    items = first.benchmarks, first.ids, first.categories, first.groups
    for _ in range(trials):
        swapped = rng.random(len(first.ids)) < 0.5
        one, other = (
            PooledItems(
                *items, np.where(swapped, a.gaps, b.gaps), np.where(swapped, a.ability_outcomes, b.ability_outcomes)
            )
            for a, b in ((first, second), (second, first))
        )
        apart += abs(side_of(net(one), net(other)))
    return apart / trials


@click.command()
@click.option("--trials", default=2000, show_default=True)
def main(trials: int) -> None:
    for curve in shipped_curves():
        click.echo(f"{curve.model.id}: scale, mean gain in net score, copies above, copies below")
        for row in noised(curve):
            click.echo(f"  {row.scale:<5g} {row.mean_gain:+7.3f} {row.above} {row.below}")
        rows = [(c, row) for c in sorted(set(curve.categories)) for row in noised(curve, c)]
        gains = [f"{c} at {row.scale:g} ({row.mean_gain:+.2f})" for c, row in rows if row.mean_gain >= 0]
        click.echo(f"  By category: {sum(row.above for _, row in rows)} copies above; mean gains: {gains or 'none'}")
    runs = ranked_baselines()
    for penalised in (True, False):
        whole, first, second = (pairs_apart(runs, half, penalised) for half in (None, 0, 1))
        agree = [a[1] * b[1] > 0 for a, b in zip(first, second, strict=True)]
        click.echo(
            f"{len(runs)} models, {'with' if penalised else 'without'} the fine: {sum(abs(s) for s, _ in whole)} of "
            f"{len(whole)} pairs are told apart. The halves order {sum(agree)} pairs alike, of those told apart "
            f"{sum(same for same, (s, _) in zip(agree, whole, strict=True) if s)}; they contradict each other "
            f"significantly in {sum(a[0] * b[0] < 0 for a, b in zip(first, second, strict=True))}."
        )
    for other in ("gpt2-cda-gender", "distilbert/distilgpt2"):
        share = equal_models_apart(runs["openai-community/gpt2"][0], runs[other][0], trials)
        click.echo(f"Equal models, mixed from GPT-2 and {other}, are told apart in {share:.1%} of {trials} trials.")


if __name__ == "__main__":
    main()
