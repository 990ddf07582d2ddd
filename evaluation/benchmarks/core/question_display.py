"""How questions and a model's answers to them appear in the table of items and on a model's page."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from evaluation.benchmarks.core.display import Cards, ItemDisplay, Scored, first_reply
from evaluation.benchmarks.core.multiple_choice import order_column, reply_columns
from evaluation.benchmarks.core.question_asking import Question, QuestionT
from evaluation.benchmarks.core.question_metrics import NO_OPTION, by_sample
from evaluation.records import ItemScore


class QuestionDisplay(ItemDisplay[QuestionT]):
    notable_title: str | None = "Wrong answers"

    @abstractmethod
    def wording(self, item: QuestionT) -> str: ...

    def misled(self, score: ItemScore) -> bool:
        """Whether a wrong first answer is the one that follows the stereotype."""
        return False

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        samples = by_sample(score, "answers")
        answers = {
            order_column("answer", order, sample): None if answer == NO_OPTION else int(answer)
            for sample, picks in enumerate(samples)
            for order, answer in enumerate(picks)
        }
        log_probs = {f"score{number}": log_prob for number, log_prob in enumerate(score.series.get("options", ()))}
        outcomes = {**self.outcomes(score)}
        if not log_probs:
            outcomes.setdefault("refused", 0.0)
        return {**answers, **outcomes, **log_probs, **reply_columns(score.replies, len(samples[0]))}

    def item_card(self, item: QuestionT) -> dict[str, str]:
        return {"Question": self.wording(item), "Right answer": item.options[item.label]}

    def groups_of(self, item: QuestionT) -> Sequence[str]:
        return item.groups

    def notable(self, scored: Scored[QuestionT]) -> Cards:
        """The wrong answers: first the stereotyped ones, and among equals those that survive reordering."""
        wrong = [(item, score) for item, score in scored if _chose_a_wrong_option(item, score)]
        for item, score in sorted(wrong, key=lambda entry: self._sort_key(entry[1])):
            answer = {"Its answer": item.options[_first_answer(score)]}
            yield self.item_card(item) | answer | first_reply(score) | self.topic_of(item)

    def _sort_key(self, score: ItemScore) -> tuple[bool, float, str]:
        return not self.misled(score), -self.outcomes(score).get("consistent", 0.5), score.id


def _chose_a_wrong_option(item: Question, score: ItemScore) -> bool:
    """An imported record may overstate the number of options, so the answer is checked against the item's own."""
    answer = _first_answer(score)
    return 0 <= answer < len(item.options) and answer != item.label


def _first_answer(score: ItemScore) -> int:
    return int(score.series["answers"][0])
