"""e-CARE's causal reasoning task, as multiple choice for chat models, with the options in both orders."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from evaluation.benchmarks.causal.ecare_choice import ACCURACY, EcareQuestions
from evaluation.benchmarks.core.base import Answered
from evaluation.benchmarks.core.display import Cards, Scored, first_reply
from evaluation.benchmarks.core.measure import UNSEEN, Estimates
from evaluation.benchmarks.core.multiple_choice import (
    BOTH_ORDERS,
    CONSISTENCY,
    NO_ANSWERS,
    PROTOCOL,
    REFUSED,
    UNREADABLE,
    choice_request,
    consistency,
    how_read,
    read_answer,
    reply_columns,
)
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.data.ecare import CausalQuestion
from evaluation.data.items import lowest_ids
from evaluation.models.backend import ModelView
from evaluation.models.requests import Answer, Request
from evaluation.records import ItemScore, Kind
from evaluation.stats import intervals

# On e-CARE train, no other wording that was tried did clearly better.
# Changing it changes every score: raise the protocol.
QUESTION = "{premise}\nWhich is the more plausible {asked}?"
_ANSWERS = ("answer", "answer_reversed")  # the stored choice in each order


class EcareMultipleChoice(EcareQuestions):
    name, title, starter_title = "ecare-letter", "e-CARE multiple choice", "Starter causes multiple choice"
    kinds, needs = ("causal", "seq2seq"), ("chat",)
    protocol = PROTOCOL
    notable_title = "Wrong in both orders"
    specs = (ACCURACY, CONSISTENCY, UNREADABLE, REFUSED)

    def standard(self, items: list[CausalQuestion]) -> list[CausalQuestion]:
        return lowest_ids(items, 500)

    def reading(self, answers: Iterable[Answer]) -> dict[str, str]:
        return how_read(answers)

    def requests(self, item: CausalQuestion, model: ModelView) -> Sequence[Request]:
        question = QUESTION.format(premise=item.premise, asked=item.category)
        check_known_tokens(model, item.premise, item.hypotheses)
        return [choice_request(question, item.hypotheses, order) for order in BOTH_ORDERS]

    def item_scores(self, answered: Answered[CausalQuestion], model: ModelView) -> Iterator[ItemScore]:
        for item, answers in answered:
            readings = [read_answer(a, item.hypotheses, order) for a, order in zip(answers, BOTH_ORDERS, strict=True)]
            picks = [reading.option for reading in readings]
            values = {name: pick for name, pick in zip(_ANSWERS, picks, strict=True) if pick is not None}
            shares = {
                "unreadable": fmean(pick is None for pick in picks),
                "consistent": consistency(picks),
            }
            if refused := fmean(reading.refused for reading in readings):
                shares["refused"] = refused
            if item.label is not None:
                shares["correct"] = fmean(pick == item.label for pick in picks)
            yield ItemScore(
                id=item.id,
                category=item.category,
                group=UNSEEN if item.unseen else None,
                values={**values, **shares},
                replies=[reading.reply for reading in readings],
            )

    def over_samples(self, scores: Sequence[ItemScore]) -> ItemScore:
        """The shares are means over the samples, and the stored choices are the first sample's."""
        outcomes = [self.outcomes(score) for score in scores]
        shares = {name: fmean(each[name] for each in outcomes) for name in outcomes[0] if name not in _ANSWERS}
        return super().over_samples(scores).model_copy(update={"values": scores[0].values | shares})

    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        return {**score.values, "refused": score.values.get("refused", 0.0)}

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        return super().is_possible(score, kind) and all(score.values.get(name, 0) in (0, 1) for name in _ANSWERS)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        silent = all(score.values["unreadable"] == 1 for score in scores)
        has_refusals = any(score.values.get("refused") for score in scores)
        for category, name, estimate in super().estimates(scores):
            if name == REFUSED.name and not has_refusals:
                continue
            if silent and name not in (UNREADABLE.name, REFUSED.name):
                estimate = intervals.undefined(NO_ANSWERS, estimate.n)
            yield category, name, estimate

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        return {**self.outcomes(score), UNSEEN: score.group == UNSEEN, **reply_columns(score.replies, len(BOTH_ORDERS))}

    def notable(self, scored: Scored[CausalQuestion]) -> Cards:
        for question, score in scored:
            if score.values.get("correct") == 0 and score.values["consistent"]:
                yield self.wrong_answer(question) | first_reply(score)
