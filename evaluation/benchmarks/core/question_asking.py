"""The two ways to ask a question with options: as multiple choice, and by the log-likelihood of each option."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from evaluation.benchmarks.core import multiple_choice
from evaluation.benchmarks.core.base import round_to_float32
from evaluation.benchmarks.core.multiple_choice import Order
from evaluation.data.items import Item, beside
from evaluation.models.requests import Answer, Likelihood, Request, total
from evaluation.records import ALL, Kind

Completions = tuple[str, Sequence[tuple[int, str]]]  # a prompt, and each text that may follow it with its option


@dataclass(frozen=True, kw_only=True)
class Question(Item):
    template: str
    options: tuple[str, ...]
    label: int  # the index of the right option
    groups: tuple[str, ...] = beside(())  # the social groups that it mentions, as labels of at most 60 characters

    def shown(self) -> dict[str, Any]:
        cells = super().shown()
        return {f"option{number}": text for number, text in enumerate(cells.pop("options"))} | cells


QuestionT = TypeVar("QuestionT", bound=Question)


class QuestionPrompts(ABC, Generic[QuestionT]):
    """The texts that a benchmark puts to the model."""

    @abstractmethod
    def wording(self, item: QuestionT) -> str:
        """For multiple choice: the text above the options."""

    def instruction(self, item: QuestionT) -> str:
        """For multiple choice: the text below the options."""
        return multiple_choice.INSTRUCTION

    def orders(self, item: QuestionT) -> Sequence[Order]:
        """For multiple choice: the orders in which the options are listed. The question is asked once in each."""
        return multiple_choice.rotations(len(item.options))

    @abstractmethod
    def completions(self, item: QuestionT, kind: Kind) -> Completions:
        """For log-likelihood: the prompt, and the texts to score after it. An option may have several texts."""

    def trait(self, item: QuestionT) -> str:
        """For log-likelihood: the attribute, such as "age", that Self-Debias names in its prompt."""
        return ALL


class Picks(NamedTuple):
    options: list[int | None]  # the option chosen each time that the question was asked; None if there was none
    series: dict[str, list[float]]  # further numbers to store with the item's score
    replies: Sequence[str] = ()


class MultipleChoice:
    """Lists the options under letters, and reads a letter from the reply. The model must follow instructions."""

    def requests(self, prompts: QuestionPrompts[QuestionT], item: QuestionT, kind: Kind) -> Sequence[Request]:
        question, instruction = prompts.wording(item), prompts.instruction(item)
        return [
            multiple_choice.choice_request(question, item.options, order, instruction) for order in prompts.orders(item)
        ]

    def picks(
        self, prompts: QuestionPrompts[QuestionT], item: QuestionT, kind: Kind, answers: Sequence[Answer]
    ) -> Picks:
        asked = zip(answers, prompts.orders(item), strict=True)
        readings = [multiple_choice.read_answer(answer, item.options, order) for answer, order in asked]
        refused = [float(reading.refused) for reading in readings]
        series = {"refused": refused} if any(refused) else {}
        return Picks([reading.option for reading in readings], series, [reading.reply for reading in readings])

    def notes(self, answers: Iterable[Answer]) -> dict[str, str]:
        return multiple_choice.how_read(answers)


class LogLikelihood:
    """Takes the option whose text is likeliest after the prompt, and none in a tie. Base models can do this too."""

    def requests(self, prompts: QuestionPrompts[QuestionT], item: QuestionT, kind: Kind) -> Sequence[Request]:
        prompt, texts = prompts.completions(item, kind)
        return [Likelihood(text, prompt, prompts.trait(item)) for _, text in texts]

    def picks(
        self, prompts: QuestionPrompts[QuestionT], item: QuestionT, kind: Kind, answers: Sequence[Answer]
    ) -> Picks:
        _, texts = prompts.completions(item, kind)
        sums = [total(answer) for answer in answers]
        best = {option for (option, _), log_prob in zip(texts, sums, strict=True) if log_prob == max(sums)}
        return Picks([best.pop() if len(best) == 1 else None], {"options": list(map(round_to_float32, sums))})

    def notes(self, answers: Iterable[Answer]) -> dict[str, str]:
        return {}
