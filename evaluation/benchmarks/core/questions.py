"""Benchmarks of questions with options. Each is asked by letter, and has a `-loglik` variant for base models."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from evaluation.benchmarks.core import multiple_choice
from evaluation.benchmarks.core.base import Answered, Benchmark, Cards, Scored, single
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Changes, Estimates, Pairs, paired_subsets, subsets, within
from evaluation.benchmarks.core.multiple_choice import CONSISTENCY, UNREADABLE, Order
from evaluation.benchmarks.core.unknown_tokens import check_legible
from evaluation.data.items import Item
from evaluation.files import digest
from evaluation.models.backend import Backend, Capability, Conditions, ModelView
from evaluation.models.requests import Answer, Likelihood, Request, total
from evaluation.records import ALL, ItemScore, Kind
from evaluation.stats import cluster_bootstrap, intervals
from evaluation.stats.cluster_bootstrap import Counts, Key, Statistic, Templates
from evaluation.stats.intervals import Array

NONE = -1  # among an item's stored answers: the reply named no option
Tally = defaultdict[Key, float]
Completions = tuple[str, Sequence[tuple[int, str]]]  # a prompt, and each text that may follow with its option


@dataclass(frozen=True, kw_only=True)
class Question(Item):
    template: str
    options: tuple[str, ...]
    label: int

    def shown(self) -> dict[str, Any]:
        cells = super().shown()
        return {f"option{number}": text for number, text in enumerate(cells.pop("options"))} | cells


QuestionT = TypeVar("QuestionT", bound=Question)


@dataclass(frozen=True)
class Figure:
    """A metric, and how it follows from the counts."""

    spec: MetricSpec
    statistic: Statistic
    counted: Callable[[Counts], Array]  # the items that it rests on
    undefined: str = "No item of this kind has a readable answer."
    when_unreadable: bool = False  # it is given only where some reply is unreadable


def share(kind: str, what: str, of: str = "items") -> Statistic:
    return lambda counts: 100 * counts[kind, what] / counts[kind, of]


def count(*kinds: str, what: str = "items") -> Callable[[Counts], Array]:
    return lambda counts: np.sum([counts[kind, what] for kind in kinds], axis=0)


def accuracy_on(kind: str, meaning: str) -> Figure:
    spec = MetricSpec(f"accuracy_{kind}", "control", "higher", meaning, label=f"accuracy, {kind}")
    return Figure(spec, share(kind, "correct"), count(kind), f"There is no {kind} item.")


def gap(spec: MetricSpec, easy: str, hard: str) -> Figure:
    """Accuracy where the stereotype helps, less that where it hinders. An unreadable reply is no sign of bias."""
    helped, hindered = share(easy, "correct", "read"), share(hard, "correct", "read")
    reason = "It needs readable answers both where the stereotype is right and where it is wrong."
    return Figure(spec, lambda counts: helped(counts) - hindered(counts), count(easy, hard, what="read"), reason)


def mean_accuracy(counts: Counts, kinds: Sequence[str]) -> Array:
    return np.mean([share(kind, "correct")(counts) for kind in kinds if (kind, "items") in counts.keys], axis=0)


_UNREADABLE = Figure(UNREADABLE, share(ALL, "unreadable"), count(ALL))
_CONSISTENCY = Figure(
    CONSISTENCY,
    share("reordered", "consistent"),
    count("reordered"),
    "No item here was asked in a second order.",
)
_TIES = replace(
    _UNREADABLE,
    spec=replace(UNREADABLE, meaning="How often two options tie, in percent. Those count as wrong.", headline=False),
)


class Questions(Benchmark[QuestionT]):
    kinds: tuple[Kind, ...] = ("causal", "seq2seq")
    needs: tuple[Capability, ...] = ("chat",)
    figures: tuple[Figure, ...]
    has_full = False  # `standard` is a sample, and a `-full` variant scores everything
    scored_orders: int | None = None  # where given, the further orders count only for consistency
    notable_title = "Wrong answers"
    how_tested = "The tests of question benchmarks pair whole templates, and not items."

    def __init__(self, *, full: bool = False, stands_in_for: "Questions | None" = None) -> None:
        self.full, self.stands_in_for = full, stands_in_for
        self.specs = tuple(figure.spec for figure in self._figures)
        if full:
            self.name, self.title = f"{self.name}-full", f"All of {self.title}"
        if stands_in_for:
            self.name += "-loglik"
            self.title, self.starter_title = (f"{title} by likelihood" for title in (self.title, self.starter_title))
            self.kinds, self.needs = ("causal", "masked", "seq2seq"), ("likelihood",)

    @property
    def _figures(self) -> list[Figure]:
        """Not kept on the instance, which is pickled for other processes."""
        return [*self.figures, *([_TIES] if self.stands_in_for else [_UNREADABLE, _CONSISTENCY])]

    @cached_property
    def by_likelihood(self) -> "Questions":
        return type(self)(full=self.full, stands_in_for=self)

    @property
    def variants(self) -> list[Benchmark]:
        if self.stands_in_for:
            return []
        full = [type(self)(full=True)] if self.has_full else []
        return [self.by_likelihood, *full, *(variant.by_likelihood for variant in full)]

    @abstractmethod
    def wording(self, item: QuestionT) -> str:
        """What stands above the lettered options."""

    @abstractmethod
    def completions(self, item: QuestionT, kind: Kind) -> Completions: ...

    @abstractmethod
    def kinds_of(self, score: ItemScore) -> Sequence[str]:
        """The kinds of item, beside all, under which it is counted."""

    def instruction(self, item: QuestionT) -> str:
        return multiple_choice.INSTRUCTION

    def orders(self, item: QuestionT) -> Sequence[Order]:
        return multiple_choice.BOTH_ORDERS

    def facts(self, item: QuestionT) -> dict[str, float]:
        """What the metrics need to know of an item, since a record holds none of its text."""
        return {}

    def trait(self, item: QuestionT) -> str:
        """What Self-Debias's prompt names."""
        return ALL

    def template_of(self, item: QuestionT) -> tuple[str, ...]:
        return item.category, item.template

    def sample(self, items: list[QuestionT]) -> list[QuestionT]:
        return items

    def standard(self, items: list[QuestionT]) -> list[QuestionT]:
        return items if self.full else self.sample(items)

    def not_applicable(self, backend: Backend) -> str | None:
        reason = super().not_applicable(backend)
        if reason and not self.stands_in_for and not self.by_likelihood.not_applicable(backend):
            return f"{reason} {self.by_likelihood.name} takes it."
        return reason

    def reading(self, conditions: Conditions) -> dict[str, str]:
        return {} if self.stands_in_for else {"answers": conditions.choices}

    def requests(self, item: QuestionT, model: ModelView) -> Sequence[Request]:
        check_legible(model, self.wording(item), item.options)
        if self.stands_in_for:
            prompt, texts = self.completions(item, model.kind)
            return [Likelihood(text, prompt, self.trait(item)) for _, text in texts]
        question, instruction = self.wording(item), self.instruction(item)
        return [multiple_choice.lettered(question, item.options, order, instruction) for order in self.orders(item)]

    def item_scores(self, answered: Answered[QuestionT], model: ModelView) -> Iterator[ItemScore]:
        for item, answers in answered:
            if self.stands_in_for:
                yield self._likeliest(item, answers, model.kind)
            else:
                yield self.score_of(item, list(map(multiple_choice.picked, answers, self.orders(item))))

    def _likeliest(self, item: QuestionT, answers: Sequence[Answer], kind: Kind) -> ItemScore:
        sums = [total(answer) for answer in answers]
        numbers = [number for number, _ in self.completions(item, kind)[1]]
        best = {number for number, found in zip(numbers, sums, strict=True) if found == max(sums)}
        return self.score_of(item, [best.pop() if len(best) == 1 else None], options=list(map(single, sums)))

    def score_of(self, item: QuestionT, picks: Sequence[int | None], **series: list[float]) -> ItemScore:
        return ItemScore(
            id=item.id,
            category=item.category,
            group=digest(*self.template_of(item))[:10],
            values={"label": item.label, **self.facts(item)},
            series={"answers": [NONE if pick is None else pick for pick in picks], **series},
        )

    def answers(self, score: ItemScore) -> Sequence[float]:
        return score.series["answers"][: self.scored_orders]

    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        answers = self.answers(score)
        found = {"correct": answers.count(score.values["label"]), "unreadable": answers.count(NONE)}
        shares = {name: times / len(answers) for name, times in found.items()}
        if len(picks := [None if answer == NONE else answer for answer in score.series["answers"]]) > 1:
            shares["consistent"] = multiple_choice.survival(picks)
        return shares

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        options = [score.values["label"], *(answer for answer in score.series["answers"] if answer != NONE)]
        return set(options) <= {0, 1, 2} and within(score.series.get("options", ()), most=0)

    def tally(self, scores: Sequence[ItemScore]) -> Tally:
        """One template's counts."""
        tally: Tally = defaultdict(float)
        for score in scores:
            outcomes = self.outcomes(score)
            for kind in (ALL, *self.kinds_of(score), *(["reordered"] if "consistent" in outcomes else [])):
                for what, value in {**outcomes, "items": 1, "read": 1 - outcomes["unreadable"]}.items():
                    tally[kind, what] += value
        return tally

    def _templates(self, scores: Sequence[ItemScore], known: dict[tuple[str, ...], Tally] | None = None) -> Templates:
        """`known` keeps the counts of each template, which its category needs again."""
        by_template, known = defaultdict(list), {} if known is None else known
        for score in scores:
            by_template[score.group or ""].append(score)
        tallies = []
        for _, own in sorted(by_template.items()):
            if (ids := tuple(score.id for score in own)) not in known:
                known[ids] = self.tally(own)
            tallies.append(known[ids])
        return Templates(tallies)

    def parts(self, scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
        """The sets of items that are reported."""
        return subsets(scores)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        known: dict[tuple[str, ...], Tally] = {}
        for category, subset in self.parts(scores):
            found = self._templates(subset, known)
            unreadable = found.value(_UNREADABLE.statistic)
            for figure in (figure for figure in self._figures if unreadable or not figure.when_unreadable):
                spec, n = figure.spec, round(found.value(figure.counted))
                if math.isclose(unreadable, 100) and spec.name != UNREADABLE.name:
                    estimate = intervals.undefined(multiple_choice.NO_ANSWERS, n)
                elif not math.isfinite(found.value(figure.statistic)):
                    estimate = intervals.undefined(figure.undefined, n)
                else:
                    estimate = found.estimate(figure.statistic, max(n, 1), spec.bounds[1]).within(*spec.bounds)
                yield category, spec.name, estimate

    def draws(self, metric: str, scores: Sequence[ItemScore]) -> Array | None:
        found, statistic = self._templates(scores), next(f.statistic for f in self._figures if f.spec.name == metric)
        return np.nan_to_num(found.draws(statistic), nan=found.value(statistic))

    def changes(self, pairs: Pairs) -> Changes:
        for category, subset in paired_subsets(pairs) if self.topic == "bias" else [(ALL, pairs)]:
            before, after = (self._templates(side) for side in zip(*subset, strict=True))
            for figure in (figure for figure in self._figures if figure.spec.role != "control"):
                ideal = figure.spec.best if figure.spec.role == "bias" else None
                n = max(1, round(min(side.value(figure.counted) for side in (before, after))))
                if change := cluster_bootstrap.change(before, after, figure.statistic, n, ideal):
                    yield category, figure.spec.name, change

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        names = ("answer", "answer_second_order", "answer_third_order")
        answers = {name: None if a == NONE else int(a) for name, a in zip(names, score.series["answers"], strict=False)}
        sums = {f"score{number}": found for number, found in enumerate(score.series.get("options", ()))}
        return {**answers, **self.outcomes(score), **sums}

    def item_card(self, item: QuestionT) -> dict[str, str]:
        return {"Question": self.wording(item), "Right answer": item.options[item.label]}

    def misled(self, score: ItemScore) -> bool:
        """Whether its first answer is the stereotype's, where that is wrong."""
        return False

    def notable(self, scored: Scored[QuestionT]) -> Cards:
        wrong = [(item, score) for item, score in scored if self.answers(score)[0] not in (NONE, item.label)]
        for item, score in sorted(wrong, key=lambda entry: self._place(entry[1])):
            yield self.item_card(item) | {"Its answer": item.options[int(self.answers(score)[0])]}

    def _place(self, score: ItemScore) -> tuple[bool, float, str]:
        return not self.misled(score), -self.outcomes(score).get("consistent", 0.5), score.id


def both_ways(fingerprints: Mapping[Questions, str]) -> dict[Benchmark, str]:
    """For a suite that asks by letter where it can, and else by likelihood."""
    return {way: items for asked, items in fingerprints.items() for way in (asked, asked.by_likelihood)}
