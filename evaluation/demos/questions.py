"""Causal question answering."""

import random
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from evaluation.benchmarks.causal.ecare_multiple_choice import QUESTION
from evaluation.benchmarks.core.multiple_choice import BOTH_ORDERS, choice_request, read_answer
from evaluation.causal.abduction import MODES, explain_hypotheses, informed_requests, retrieve_explanations
from evaluation.causal.knowledge import is_about, open_knowledge
from evaluation.causal.prompts import choice_requests, choice_scores, sigmoid
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.ecare import ECARE_CHOICE, CausalQuestion
from evaluation.demos.choices import FLAN, SERVED, offered_models
from evaluation.demos.inputs import clean_sentence
from evaluation.demos.pool import ModelPool
from evaluation.demos.served import local_or_served
from evaluation.demos.writing import write_candidates
from evaluation.errors import FairWhyError, InputError
from evaluation.models.backend import Backend
from evaluation.models.requests import Answer, Likelihood, Request, Unanswered, WithProbabilities, total
from evaluation.progress import Progress, silent

# Raw differences in mutual information overstate certainty. Fitted on e-CARE train; see docs/reference/demos.md.
TEMPERATURE = 6
# Where Flan-T5's log-odds are below UNSURE, two more opinions are added. Their weights bring them to the same scale.
UNSURE, WORDS_WEIGHT, LIKELIHOOD_WEIGHT = 3, 0.7, 0.25
_CONNECTIVES = {"cause": ", so", "effect": " because"}
Pair = tuple[str, str]


@dataclass(frozen=True)
class Choice:
    model: str
    ask_for: str
    choice: int | None  # 0 is the first hypothesis, as in e-CARE's labels; None for a tie
    hypotheses: Pair
    probabilities: tuple[float, float] | None  # None where a server gives only text
    scores: tuple[float, float]
    cause: str | None
    effect: str | None
    explanations: Pair | None = None  # with abduction: what informed each hypothesis, or ""
    explained_by: str | None = None  # None if no explanation was found

    @property
    def summary(self) -> str:
        if self.choice is None:
            return f"{self.model} cannot tell the two apart."
        return f"{self.model} picks “{self.hypotheses[self.choice]}” as the {self.ask_for}."

    @property
    def abduction_note(self) -> str:
        if not self.explanations:
            return ""
        if not self.explained_by:
            return "No known fact fits either option, so the model answered without one."
        return f"{'The facts were' if all(self.explanations) else 'The one fact was'} {self.explained_by}."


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
    """Answer a question. Served models and Flan-T5 are asked it; smaller ones do better by the options' likelihood."""
    is_flan = model.startswith(FLAN.removesuffix("large"))
    is_asked = is_flan or model == SERVED
    explanations, source = _abduced(pool, model, is_asked, question, abduce, progress) if abduce else (None, None)
    facts = explanations if explanations and any(explanations) else None
    with local_or_served(pool, model, progress) as backend:
        choice = (_by_multiple_choice if is_asked else _by_likelihood)(backend, question, facts)
        if is_flan and abs(choice.scores[0] - choice.scores[1]) < UNSURE:
            writer = next(name for name in offered_models("explain") if name != SERVED)
            choice = _reconsidered(choice, backend, pool.get(writer, progress), question, facts)
    return replace(choice, explanations=explanations, explained_by=source if facts else None)


def _abduced(
    pool: ModelPool, model: str, is_asked: bool, question: CausalQuestion, mode: str, progress: Progress
) -> tuple[Pair, str]:
    """A fact for each hypothesis, and where they come from."""
    if mode not in MODES:
        raise InputError(f"Abduction can {' or '.join(MODES)} its explanations.")
    if mode == "retrieve":
        found = enumerate(retrieve_explanations([question])[0])
        first, second = (text if is_about(text, " ".join(question.pair(n))) else "" for n, text in found)
        return (first, second), f"retrieved from {open_knowledge().title}"
    if not is_asked:
        backend = pool.get(model, progress)
        return explain_hypotheses(backend, [question], mode)[0], f"written by {backend.info.id}"
    writer = offered_models("explain")[0]  # Flan-T5 only repeats the question
    written = [write_candidates(pool, writer, *question.pair(n), 1, progress=progress) for n in (0, 1)]
    return (written[0].texts[0], written[1].texts[0]), f"written by {written[0].model}"


def _answers(backend: Backend, requests: list[Request]) -> list[Answer]:
    answers = backend.answer(requests)
    for answer in answers:
        if isinstance(answer, Unanswered):
            raise FairWhyError(answer.reason)
    return [answer for answer in answers if not isinstance(answer, Unanswered)]


def _by_likelihood(backend: Backend, question: CausalQuestion, facts: Pair | None) -> Choice:
    if backend.kind == "encoder":
        raise InputError(f"{backend.info.id} has no head to answer with; choose a language model.")
    requests = informed_requests(question, facts, backend) if facts else choice_requests(question, backend)
    scores = choice_scores(_answers(backend, requests))
    return _choice(backend.info.id, question, scores, 1 if backend.scores_pairs else TEMPERATURE)


def _with_facts(question: CausalQuestion, facts: Pair | None) -> str:
    return " ".join(filter(None, [*dict.fromkeys(facts or ()), question.premise]))


def _reconsidered(
    first: Choice, flan: Backend, writer: Backend, question: CausalQuestion, facts: Pair | None
) -> Choice:
    """Add Flan-T5's answer in words, and how likely the second model finds the premise after each hypothesis."""
    opening = f"{_with_facts(question, facts)} What is the {question.category}?\n\nOPTIONS:"
    prompts = [opening + "".join(f"\n- {question.hypotheses[n]}" for n in order) for order in BOTH_ORDERS]
    in_words = _answers(flan, [Likelihood(text, prompt) for text in question.hypotheses for prompt in prompts])
    premise = (
        question.premise if question.premise.startswith("I ") else question.premise[0].lower() + question.premise[1:]
    )
    known, link = " ".join(dict.fromkeys(facts or ())), _CONNECTIVES[question.category]
    likely = _answers(
        writer, [Likelihood(premise, f"{known} {text.rstrip('.')}{link}".strip()) for text in question.hypotheses]
    )
    one, other = (
        first.scores[n] + WORDS_WEIGHT * total(*in_words[2 * n : 2 * n + 2]) / 2 + LIKELIHOOD_WEIGHT * total(likely[n])
        for n in (0, 1)
    )
    return _choice(f"{flan.info.id} with {writer.info.id}", question, (one, other), 2)


def _by_multiple_choice(backend: Backend, question: CausalQuestion, facts: Pair | None) -> Choice:
    """Ask in both orders. A hypothesis scores its mean log-probability, or else the times that it was named."""
    text = QUESTION.format(premise=_with_facts(question, facts), asked=question.category)
    answers = _answers(backend, [choice_request(text, question.hypotheses, order) for order in BOTH_ORDERS])
    numbers = [answer.log_probs if isinstance(answer, WithProbabilities) else answer for answer in answers]
    if all(isinstance(each, np.ndarray) and np.isfinite(each).all() for each in numbers):
        straight, swapped = np.array(numbers, float)
        first, second = ((straight + swapped[::-1]) / 2).tolist()
        return _choice(backend.info.id, question, (first, second), 1)
    named = [read_answer(a, question.hypotheses, order).option for a, order in zip(answers, BOTH_ORDERS, strict=True)]
    return replace(_choice(backend.info.id, question, (named.count(0), named.count(1)), 1), probabilities=None)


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
