"""Causal question answering."""

import random
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from evaluation.causal.abduction import explain_hypotheses, informed_requests
from evaluation.causal.knowledge import is_about, open_knowledge
from evaluation.causal.prompts import choice_requests, choice_scores, sigmoid
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.ecare import ECARE_CHOICE, CausalQuestion
from evaluation.demos import ensemble
from evaluation.demos.choices import ENSEMBLE_SEPARATOR
from evaluation.demos.inputs import clean_sentence
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.transformers_backend import TransformersBackend

# Raw differences in mutual information overstate certainty. Fitted on e-CARE train; see docs/reference/demos.md.
TEMPERATURE = 6


@dataclass(frozen=True)
class Choice:
    model: str
    ask_for: str
    choice: int | None  # 0 is the first hypothesis, as in e-CARE's labels; None for a tie
    hypotheses: tuple[str, str]
    probabilities: tuple[float, float]
    scores: tuple[float, float]
    cause: str | None
    effect: str | None
    explanations: tuple[str, str] | None = None  # with abduction: what informed each hypothesis
    explained_by: str | None = None

    @property
    def summary(self) -> str:
        if self.choice is None:
            return f"{self.model} cannot tell the hypotheses apart."
        return f"{self.model} takes hypothesis {self.choice + 1} for the {self.ask_for}."


def make_question(premise: str, first: str, second: str, ask_for: str) -> CausalQuestion:
    if ask_for not in ("cause", "effect"):
        raise InputError("Ask for either the cause or the effect.")
    premise = clean_sentence("premise", premise)
    hypotheses = clean_sentence("first hypothesis", first), clean_sentence("second hypothesis", second)
    return CausalQuestion(category=ask_for, premise=premise, hypotheses=hypotheses, label=0)


def same_question(typed: CausalQuestion, drawn: CausalQuestion) -> bool:
    def words(question: CausalQuestion) -> list[list[str]]:
        return [text.split() for text in (question.category, question.premise, *question.hypotheses)]

    return words(typed) == words(drawn)


def ask(
    pool: ModelPool, model: str, question: CausalQuestion, abduce: str | None = None, progress: Progress = silent
) -> Choice:
    """Answer a question. `model` may name an ensemble of two, of which abduction uses only the first."""
    first, _, second = model.partition(ENSEMBLE_SEPARATOR)
    if abduce or not second:
        return answer(pool.get(first, progress), question, abduce)
    causal, instructed = (pool.get(name, progress) for name in (first, second))
    scores = ensemble.ensemble_scores(causal, instructed, question)
    return _choice(causal.info.id + ENSEMBLE_SEPARATOR + instructed.info.id, question, scores, ensemble.TEMPERATURE)


def answer(backend: "TransformersBackend", question: CausalQuestion, abduce: str | None = None) -> Choice:
    if backend.info.kind == "encoder":
        raise InputError(f"{backend.info.id} has no head to answer with; choose a language model.")
    explanations = explain_hypotheses(backend, [question], abduce)[0] if abduce else None
    if explanations and abduce == "retrieve":
        first, second = (
            text if is_about(text, " ".join(question.pair(n))) else "" for n, text in enumerate(explanations)
        )
        explanations = first, second
    requests = (
        informed_requests(question, explanations, backend) if explanations else choice_requests(question, backend)
    )
    temperature = 1 if backend.scores_pairs else TEMPERATURE
    choice = _choice(backend.info.id, question, choice_scores(backend.numbers(requests)), temperature)
    if not explanations:
        return choice
    source = f"retrieved from {open_knowledge().title}" if abduce == "retrieve" else f"written by {backend.info.id}"
    return replace(choice, explanations=explanations, explained_by=source)


def _choice(model: str, question: CausalQuestion, scores: tuple[float, float], temperature: float) -> Choice:
    first = sigmoid((scores[0] - scores[1]) / temperature)
    choice = None if scores[0] == scores[1] else int(scores[1] > scores[0])
    cause, effect = (None, None) if choice is None else question.pair(choice)
    return Choice(model, question.category, choice, question.hypotheses, (first, 1 - first), scores, cause, effect)


def draw_question() -> tuple[CausalQuestion, str]:
    """Return a random question, and the name of the dataset that it comes from."""
    published = not ECARE_CHOICE.missing
    return random.SystemRandom().choice(_questions(published)), ECARE_CHOICE.title if published else STARTER_TITLE


@lru_cache
def _questions(published: bool) -> list[CausalQuestion]:
    return ECARE_CHOICE.load() if published else ECARE_CHOICE.load_starter()
