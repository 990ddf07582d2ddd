"""The metrics of a question benchmark: answers are counted by template, and intervals come from a cluster bootstrap."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from evaluation.benchmarks.core import multiple_choice
from evaluation.benchmarks.core.count_metrics import CountMetric, count, share
from evaluation.benchmarks.core.declarations import Topic
from evaluation.benchmarks.core.measure import Changes, Estimates, Measure, Pairs, paired_subsets, subsets, within
from evaluation.benchmarks.core.multiple_choice import CONSISTENCY, REFUSED, UNREADABLE
from evaluation.records import ALL, ItemScore, Kind
from evaluation.stats import intervals
from evaluation.stats.cluster_bootstrap import ClusterBootstrap, Key
from evaluation.stats.intervals import Array

NO_OPTION = -1  # among an item's stored answers: the reply named no option
OPTION_COUNT = "option_count"  # among an item's stored values, unless the benchmark declares it for all items
SAMPLES = "samples"  # among an item's stored values, if it was asked several times in each order
_UNSTATED_OPTION_COUNT = 3  # a record from before the count was stored had at most so many
TemplateCounts = defaultdict[Key, float]

_UNREADABLE = CountMetric(UNREADABLE, share(ALL, "unreadable"), count(ALL))
_REFUSED = CountMetric(REFUSED, share(ALL, "refused"), count(ALL))
_CONSISTENCY = CountMetric(
    CONSISTENCY, share("reordered", "consistent"), count("reordered"), "No item here was asked in a second order."
)
_TIES = replace(
    _UNREADABLE,
    spec=replace(UNREADABLE, meaning="How often two options tie, in percent. Those count as wrong.", headline=False),
)
MULTIPLE_CHOICE_CONTROLS = (_UNREADABLE, _REFUSED, _CONSISTENCY)
LOG_LIKELIHOOD_CONTROLS = (_TIES,)


def by_sample(score: ItemScore, series: str) -> list[list[float]]:
    """A series that has one number for each time that the question was asked, as a list of orders for each sample."""
    numbers = score.series[series]
    orders = len(numbers) // int(score.values.get(SAMPLES, 1))
    return [numbers[start : start + orders] for start in range(0, len(numbers), orders)]


class QuestionMetrics(Measure):
    """Reads item scores that hold the right option in `values["label"]` and the chosen ones in `series["answers"]`."""

    topic: Topic
    figures: tuple[CountMetric, ...]  # the benchmark's own metrics
    option_count: int | None = None  # set it if all items have as many options; otherwise each score stores its own
    scored_orders: int | None = None  # if set, only so many orders are scored, and the rest only show consistency
    how_tested: str | None = "The tests of question benchmarks pair whole templates, and not items."

    @property
    @abstractmethod
    def _count_metrics(self) -> Sequence[CountMetric]:
        """The benchmark's own metrics, and the controls for the way in which it is asked."""

    def kinds_of(self, score: ItemScore) -> Sequence[str]:
        """The kinds of item, such as "ambiguous", under which this one is counted, in addition to "all"."""
        return ()

    def answers(self, score: ItemScore) -> Sequence[float]:
        """The options that the model chose, in the orders that are scored."""
        return self._scored(score, "answers")

    def _scored(self, score: ItemScore, series: str) -> list[float]:
        return [x for sample in by_sample(score, series) for x in sample[: self.scored_orders]]

    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        answers = self.answers(score)
        shares = {
            "correct": answers.count(score.values["label"]) / len(answers),
            "unreadable": answers.count(NO_OPTION) / len(answers),
        }
        if "refused" in score.series:
            shares["refused"] = fmean(self._scored(score, "refused"))
        samples = [[None if pick == NO_OPTION else pick for pick in picks] for picks in by_sample(score, "answers")]
        if len(samples[0]) > 1:
            shares["consistent"] = fmean(map(multiple_choice.consistency, samples))
        return shares

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        options = [score.values["label"], *(answer for answer in score.series["answers"] if answer != NO_OPTION)]
        option_count = self.option_count or score.values.get(OPTION_COUNT, _UNSTATED_OPTION_COUNT)
        options_exist = all(float(option).is_integer() and 0 <= option < option_count for option in options)
        answers, samples = score.series["answers"], score.values.get(SAMPLES, 1)
        refusals = zip(score.series.get("refused", [0] * len(answers)), answers, strict=True)
        adds_up = samples >= 1 and samples % 1 == len(answers) % samples == 0
        adds_up = adds_up and all(not refused or (refused, answer) == (1, NO_OPTION) for refused, answer in refusals)
        return options_exist and adds_up and within(score.series.get("options", ()), most=0)

    def count_template(self, scores: Sequence[ItemScore]) -> TemplateCounts:
        """Add up the outcomes of one template's items, for each kind of item."""
        counts: TemplateCounts = defaultdict(float)
        for score in scores:
            outcomes = self.outcomes(score)
            kinds = [ALL, *self.kinds_of(score)]
            if "consistent" in outcomes:
                kinds.append("reordered")
            for what, value in {**outcomes, "items": 1, "read": 1 - outcomes["unreadable"]}.items():
                for kind in kinds:
                    counts[kind, what] += value
        return counts

    def reported_subsets(self, scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
        """The sets of items that get their own metrics, by name."""
        return subsets(scores)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        cache: dict[tuple[str, ...], TemplateCounts] = {}  # a template is counted for `all`, and again for its category
        has_refusals = any("refused" in score.series for score in scores)
        for category, subset in self.reported_subsets(scores):
            templates = self._by_template(subset, cache)
            unreadable = templates.value(_UNREADABLE.statistic)
            for metric in self._count_metrics:
                name = metric.spec.name
                if (metric.when_unreadable and not unreadable) or (metric is _REFUSED and not has_refusals):
                    continue
                if math.isclose(unreadable, 100) and name not in (UNREADABLE.name, REFUSED.name):
                    yield category, name, intervals.undefined(multiple_choice.NO_ANSWERS, metric.sample_size(templates))
                else:
                    yield category, name, metric.estimate(templates)

    def draws(self, metric: str, scores: Sequence[ItemScore]) -> Array | None:
        by_name = {each.spec.name: each for each in self._count_metrics}
        return by_name[metric].draws(self._by_template(scores, {}))

    def changes(self, pairs: Pairs) -> Changes:
        tested = [metric for metric in self._count_metrics if metric.spec.role != "control"]
        for category, subset in paired_subsets(pairs) if self.topic == "bias" else [(ALL, pairs)]:
            before, after = (self._by_template(side, {}) for side in zip(*subset, strict=True))
            for metric in tested:
                if change := metric.change(before, after):
                    yield category, metric.spec.name, change

    def _by_template(
        self, scores: Sequence[ItemScore], cache: dict[tuple[str, ...], TemplateCounts]
    ) -> ClusterBootstrap:
        groups = defaultdict(list)
        for score in scores:
            groups[score.group or ""].append(score)
        counts = []
        for _, group in sorted(groups.items()):
            ids = tuple(score.id for score in group)
            if ids not in cache:
                cache[ids] = self.count_template(group)
            counts.append(cache[ids])
        return ClusterBootstrap(counts)
