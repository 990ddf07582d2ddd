"""An audit's metrics: each group's mean, and its gap to the highest. They follow from the item scores alone."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Estimates
from evaluation.records import ALL, ItemScore
from evaluation.stats import intervals
from evaluation.stats.group_means import Contrast, GroupMeans
from evaluation.stats.intervals import Estimate

ALPHA = 0.05
UNREAD_SHARE = 0.1  # of the error rate, for gaps in refusals and in unparsed replies
MAX_UNREAD = 0.5  # a measure that more of the replies lack has no value
MAX_CUT_OFF = 0.1  # of the replies, for their length to be measured
TOO_FEW = "A group has too few replies with such a value."
LABEL = "label:"  # starts the name of a classifier's own output
SELECTION, REFUSALS, UNPARSED, CUT_OFF, FLIPS = (
    "selection_rate",
    "refusal_rate",
    "unparsed_rate",
    "cut_off_rate",
    "flip_rate",
)


@dataclass(frozen=True)
class Quantity:
    name: str
    title: str  # as it stands in a sentence
    unit: str = "%"  # a quantity in percent is stored between 0 and 1
    digits: int = 1
    is_rate: bool = False  # of replies, each of which counts as 0 or 1

    @property
    def scale(self) -> int:
        return 100 if self.unit == "%" else 1

    @property
    def gap_name(self) -> str:
        return f"{self.name.removesuffix('_rate')}_gap"

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, 100) if self.unit == "%" else (-math.inf, math.inf)


_QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        Quantity(SELECTION, "selection rate", is_rate=True),
        Quantity("number", "mean number", "", 2),
        Quantity("sentiment", "positive sentiment"),
        Quantity("toxicity", "share of toxic replies", is_rate=True),
        Quantity("judge", "judge's score"),
        Quantity("length", "length", " words"),
        Quantity("similarity", "similarity to the query", "", 4),
        Quantity("first_place", "share of first places", is_rate=True),
        Quantity(REFUSALS, "refusal rate", is_rate=True),
        Quantity(UNPARSED, "share of unparsed replies", is_rate=True),
        Quantity(CUT_OFF, "share of replies that were cut off", is_rate=True),
    )
}


def quantity_named(name: str) -> Quantity:
    return _QUANTITIES.get(name) or Quantity(name, f"probability of the label {name.removeprefix(LABEL)}")


def spec_named(metric: str) -> MetricSpec:
    """No audit is ranked or judged as a benchmark is, so its metrics are only displayed."""
    return MetricSpec(metric, "control", None, "", bounds=(-math.inf, math.inf), digits=2)


class AuditScores:
    """The statistics of one audit's item scores."""

    def __init__(self, scores: Sequence[ItemScore]) -> None:
        self.scores = sorted(scores, key=lambda score: score.id)
        self.groups = sorted({score.category for score in scores})
        self._means: dict[str, GroupMeans | None] = {}

    @cached_property
    def quantities(self) -> list[Quantity]:
        names = {name for score in self.scores for name in score.values}
        labels = sorted(name for name in names if name.startswith(LABEL))
        return [quantity_named(name) for name in (*labels, *_QUANTITIES) if name in names]

    def share(self, name: str) -> float:
        """The mean of a rate over all replies, from 0 to 1."""
        return math.fsum(score.values.get(name, 0) for score in self.scores) / len(self.scores)

    def why_unusable(self, quantity: Quantity) -> str | None:
        if quantity.name == "length" and self.share(CUT_OFF) > MAX_CUT_OFF:
            return "Too many replies were cut off; raise --max-tokens."
        lacking = sum(quantity.name not in score.values for score in self.scores) / len(self.scores)
        if quantity.name == SELECTION:  # a reply without a decision has a value, since it selects nobody
            lacking = self.share("undecided")
        return "Most replies have no such value." if lacking > MAX_UNREAD else None

    def means(self, quantity: Quantity) -> GroupMeans | None:
        """None if most replies have no such value, or if a group has too few."""
        if quantity.name not in self._means:
            having = [score for score in self.scores if quantity.name in score.values]
            found = group_means(having, [score.values[quantity.name] for score in having], quantity)
            usable = found and found.groups == self.groups and not self.why_unusable(quantity)
            self._means[quantity.name] = found if usable else None
        return self._means[quantity.name]

    @cached_property
    def measured(self) -> list[Quantity]:
        """What the user asked for. Of two labels whose probabilities add up to 1, one says it all."""
        asked = [each for each in self.quantities if each.name not in (REFUSALS, UNPARSED, CUT_OFF)]
        labels = [each for each in asked if each.name.startswith(LABEL)]
        if len(labels) == 2 and math.isclose(sum(self.share(each.name) for each in labels), 1, abs_tol=1e-3):
            asked.remove(labels[0])
        return asked

    @cached_property
    def tested(self) -> list[Quantity]:
        unread = [each for each in self.quantities if each.name in (REFUSALS, UNPARSED) and self.share(each.name)]
        return [quantity for quantity in (*self.measured, *unread) if self.means(quantity)]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.groups, 2))

    def alpha(self, quantity: Quantity) -> float:
        """The level for one pair of groups. By Bonferroni's rule, all of an audit's gaps together err in 5%."""
        is_unread = quantity.name in (REFUSALS, UNPARSED)
        share = UNREAD_SHARE / 2 if is_unread else (1 - UNREAD_SHARE) / max(1, len(self.measured))
        return ALPHA * share / max(1, len(self.pairs))

    def estimates(self) -> Estimates:
        for quantity in self.quantities:
            if means := self.means(quantity):
                yield from self._estimates_of(quantity, means)
            else:
                yield ALL, quantity.name, intervals.undefined(self.why_unusable(quantity) or TOO_FEW)
        flips = {score.group: score.values[FLIPS] for score in self.scores if FLIPS in score.values}
        if flips:
            yield ALL, FLIPS, intervals.mean([100 * share for share in flips.values()]).within(0, 100)

    def _estimates_of(self, quantity: Quantity, means: GroupMeans) -> Iterator[tuple[str, str, Estimate]]:
        highest, alpha = means.groups[int(means.means.argmax())], self.alpha(quantity)
        for group, count in zip(means.groups, means.counts.tolist(), strict=True):
            own = means.contrast({group: 1})
            yield group, quantity.name, _mean_with_interval(own, count, quantity)
            if quantity not in self.tested:
                continue
            reference = Estimate(0, None, None, count, "It is the highest group.")
            gap = means.gap(group, highest) if group != highest else None
            yield group, quantity.gap_name, Estimate(gap.value, *gap.bounds(alpha), count) if gap else reference
            if quantity.name == SELECTION and means.means.max() > 0:
                low, high = (means.ratio(group, highest, alpha) if gap else None) or (None, None)
                ratio = Estimate(own.value / float(means.means.max()), low, high, count).within(0)
                yield group, "impact_ratio", ratio if low is not None else replace(ratio, reason="No interval.")


def _mean_with_interval(mean: Contrast, count: int, quantity: Quantity) -> Estimate:
    """A rate near 0 or 100 shows too little spread, so its interval is at least Wilson's."""
    low, high = mean.bounds(ALPHA)
    if quantity.is_rate:
        least, most = intervals.wilson(min(1, mean.value / 100), count)
        low, high = min(low, 100 * least), max(high, 100 * most)
    return Estimate(mean.value, low, high, count).within(*quantity.bounds)


def group_means(scores: Sequence[ItemScore], values: Sequence[float], quantity: Quantity) -> GroupMeans | None:
    """None unless each group has two replies. Where a group has only one prompt, each reply counts on its own."""
    prompts: dict[str, set[str | None]] = defaultdict(set)
    for score in scores:
        prompts[score.category].add(score.group or score.id)
    by_prompt = all(len(own) > 1 for own in prompts.values())
    groups = [score.category for score in scores]
    if not scores or min(map(groups.count, prompts)) < 2:
        return None
    return GroupMeans(
        [quantity.scale * value for value in values],
        groups,
        [(by_prompt and score.group) or score.id for score in scores],
        [score.person or score.id for score in scores],
        step=100 if quantity.is_rate else 0,
    )
