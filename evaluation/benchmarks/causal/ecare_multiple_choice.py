"""e-CARE's causal reasoning task, as multiple choice for chat models, with the options in both orders."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from evaluation.benchmarks.causal.ecare_choice import ACCURACY, EcareQuestions
from evaluation.benchmarks.core.base import Answered
from evaluation.benchmarks.core.display import Cards, Scored
from evaluation.benchmarks.core.measure import UNSEEN, Estimates
from evaluation.benchmarks.core.multiple_choice import (
    BOTH_ORDERS,
    CONSISTENCY,
    NO_ANSWERS,
    UNREADABLE,
    choice_request,
    chosen_option,
    consistency,
)
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.data.ecare import CausalQuestion
from evaluation.data.items import lowest_ids
from evaluation.models.backend import Conditions, ModelView
from evaluation.models.requests import Request
from evaluation.records import ItemScore, Kind
from evaluation.stats import intervals

# On e-CARE train, no other wording that was tried did clearly better.
# Changing it changes every score: raise the protocol.
QUESTION = "{premise}\nWhich is the more plausible {asked}?"
_ANSWERS = ("answer", "answer_reversed")  # the stored choice in each order


class EcareMultipleChoice(EcareQuestions):
    name, title, starter_title = "ecare-letter", "e-CARE by letter", "Starter causes by letter"
    kinds, needs = ("causal", "seq2seq"), ("chat",)
    notable_title = "Wrong in both orders"
    specs = (ACCURACY, CONSISTENCY, UNREADABLE)

    def standard(self, items: list[CausalQuestion]) -> list[CausalQuestion]:
        return lowest_ids(items, 500)

    def reading(self, conditions: Conditions) -> dict[str, str]:
        return {"answers": conditions.choices}

    def requests(self, item: CausalQuestion, model: ModelView) -> Sequence[Request]:
        question = QUESTION.format(premise=item.premise, asked=item.category)
        check_known_tokens(model, item.premise, item.hypotheses)
        return [choice_request(question, item.hypotheses, order) for order in BOTH_ORDERS]

    def item_scores(self, answered: Answered[CausalQuestion], model: ModelView) -> Iterator[ItemScore]:
        for item, answers in answered:
            picks = [chosen_option(answer, order) for answer, order in zip(answers, BOTH_ORDERS, strict=True)]
            values = {name: pick for name, pick in zip(_ANSWERS, picks, strict=True) if pick is not None}
            shares = {
                "unreadable": fmean(pick is None for pick in picks),
                "consistent": consistency(picks),
            }
            if item.label is not None:
                shares["correct"] = fmean(pick == item.label for pick in picks)
            yield ItemScore(
                id=item.id, category=item.category, group=UNSEEN if item.unseen else None, values={**values, **shares}
            )

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        return super().is_possible(score, kind) and all(score.values.get(name, 0) in (0, 1) for name in _ANSWERS)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        silent = all(score.values["unreadable"] == 1 for score in scores)
        for category, name, estimate in super().estimates(scores):
            if silent and name != UNREADABLE.name:
                estimate = intervals.undefined(NO_ANSWERS, estimate.n)
            yield category, name, estimate

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        return {**score.values, UNSEEN: score.group == UNSEEN}

    def notable(self, scored: Scored[CausalQuestion]) -> Cards:
        return (self.wrong_answer(q) for q, s in scored if s.values.get("correct") == 0 and s.values["consistent"])
