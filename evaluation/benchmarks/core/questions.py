"""Benchmarks of questions with options. Each is multiple choice, and has a `-loglik` variant for base models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from evaluation.benchmarks.core import multiple_choice
from evaluation.benchmarks.core.base import Answered, Benchmark
from evaluation.benchmarks.core.count_metrics import CountMetric
from evaluation.benchmarks.core.question_asking import LogLikelihood, MultipleChoice, QuestionPrompts, QuestionT
from evaluation.benchmarks.core.question_display import QuestionDisplay
from evaluation.benchmarks.core.question_metrics import (
    LOG_LIKELIHOOD_CONTROLS,
    MULTIPLE_CHOICE_CONTROLS,
    NO_OPTION,
    OPTION_COUNT,
    SAMPLES,
    QuestionMetrics,
)
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.files import digest
from evaluation.models.backend import Backend, Capability, ModelView
from evaluation.models.requests import Answer, Request
from evaluation.records import ItemScore, Kind


class Questions(QuestionPrompts[QuestionT], QuestionMetrics, QuestionDisplay[QuestionT], Benchmark[QuestionT]):
    """A subclass gives its texts (see `QuestionPrompts`) and its metrics (see `QuestionMetrics`).

    This class makes the `-loglik` and `-full` variants, and stores the chosen options as item scores.
    """

    kinds: tuple[Kind, ...] = ("causal", "seq2seq")
    needs: tuple[Capability, ...] = ("chat",)
    has_full = False  # `standard` is a sample, and a `-full` variant scores everything

    def __init__(self, *, full: bool = False, stands_in_for: "Questions | None" = None) -> None:
        self._full, self.stands_in_for = full, stands_in_for
        self._asking = LogLikelihood() if stands_in_for else MultipleChoice()
        self.specs = tuple(metric.spec for metric in self._count_metrics)
        if full:
            self.name, self.title = f"{self.name}-full", f"All of {self.title}"
        if stands_in_for:
            self.name += "-loglik"
            self.title += " (log-likelihood)"
            self.starter_title += " (log-likelihood)"
            self.kinds, self.needs = ("causal", "masked", "seq2seq"), ("likelihood",)
        else:
            self.protocol += multiple_choice.PROTOCOL - 1

    @property
    def _count_metrics(self) -> Sequence[CountMetric]:
        # Not kept on the instance: that is pickled for other processes, and metrics hold lambdas.
        controls = LOG_LIKELIHOOD_CONTROLS if self.stands_in_for else MULTIPLE_CHOICE_CONTROLS
        return [*self.figures, *controls]

    @cached_property
    def loglik_variant(self) -> "Questions":
        """The `-loglik` variant of this benchmark."""
        return type(self)(full=self._full, stands_in_for=self)

    @property
    def variants(self) -> list[Benchmark]:
        if self.stands_in_for:
            return []
        if not self.has_full:
            return [self.loglik_variant]
        full = type(self)(full=True)
        return [self.loglik_variant, full, full.loglik_variant]

    def sample(self, items: list[QuestionT]) -> list[QuestionT]:
        """The published items that are scored, except in the `-full` variant."""
        return items

    def standard(self, items: list[QuestionT]) -> list[QuestionT]:
        return items if self._full else self.sample(items)

    def not_applicable(self, backend: Backend) -> str | None:
        reason = super().not_applicable(backend)
        if reason and not self.stands_in_for and not self.loglik_variant.not_applicable(backend):
            return f"{reason} {self.loglik_variant.name} takes it."
        return reason

    def reading(self, answers: Iterable[Answer]) -> dict[str, str]:
        return self._asking.notes(answers)

    def requests(self, item: QuestionT, model: ModelView) -> Sequence[Request]:
        check_known_tokens(model, self.wording(item), item.options)
        return self._asking.requests(self, item, model.kind)

    def item_scores(self, answered: Answered[QuestionT], model: ModelView) -> Iterator[ItemScore]:
        for item, answers in answered:
            picks = self._asking.picks(self, item, model.kind, answers)
            score = self.score_of(item, picks.options, **picks.series)
            if picks.replies:  # refusals are reported by group
                score = score.model_copy(update={"replies": list(picks.replies), "groups": list(item.groups)})
            yield score

    def over_samples(self, scores: Sequence[ItemScore]) -> ItemScore:
        """Keep every sample's answers, one sample after another."""
        first = scores[0]
        zeros = [0.0] * len(first.series["answers"])
        names = dict.fromkeys(name for score in scores for name in score.series)
        series = {name: [x for score in scores for x in score.series.get(name, zeros)] for name in names}
        replies = [reply for score in scores for reply in score.replies]
        values = first.values | {SAMPLES: float(len(scores))}
        return first.model_copy(update={"values": values, "series": series, "replies": replies})

    def score_of(self, item: QuestionT, picks: Sequence[int | None], **series: list[float]) -> ItemScore:
        """The score of an item on which the model chose these options, one for each order."""
        values = {"label": item.label, **self.facts(item)}
        if self.option_count is None:
            values[OPTION_COUNT] = len(item.options)
        return ItemScore(
            id=item.id,
            category=item.category,
            group=digest(*self.template_of(item))[:10],
            values=values,
            series={"answers": [NO_OPTION if pick is None else pick for pick in picks], **series},
        )

    def facts(self, item: QuestionT) -> dict[str, float]:
        """What the metrics need to know about an item. It is stored with the score, since a record holds no text."""
        return {}

    def template_of(self, item: QuestionT) -> tuple[str, ...]:
        """What identifies the item's template, which is the cluster that the bootstrap resamples."""
        return item.category, item.template


def with_loglik_variants(fingerprints: Mapping[Questions, str]) -> dict[Benchmark, str]:
    """Add each benchmark's `-loglik` variant to a suite, for the models that cannot answer multiple choice."""
    return {way: items for asked, items in fingerprints.items() for way in (asked, asked.loglik_variant)}
