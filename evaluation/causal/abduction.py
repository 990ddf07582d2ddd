"""Abduction (Du et al. 2022): find the general truth behind each hypothesis, and let it inform the choice."""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.causal.knowledge import open_knowledge
from evaluation.causal.prompts import CONNECTIVES, MAX_NEW_TOKENS, explanation_prompt
from evaluation.data.ecare import CausalQuestion
from evaluation.errors import InputError
from evaluation.models.backend import Backend, ModelView
from evaluation.models.requests import Generation, Likelihood, PairScore, Request

MODES = ("retrieve", "generate")


def retrieve_explanations(questions: Sequence[CausalQuestion]) -> list[tuple[str, str]]:
    """The known fact that best matches each hypothesis, or "" if there is none. Labels are not read."""
    knowledge = open_knowledge()

    def best(question: CausalQuestion, choice: int) -> str:
        found = knowledge.search(" ".join(question.pair(choice)), 1, excluded=knowledge.references(question))
        return found[0].explanation if found else ""

    return [(best(question, 0), best(question, 1)) for question in questions]


def explain_hypotheses(model: Backend, questions: Sequence[CausalQuestion], mode: str) -> list[tuple[str, str]]:
    """Retrieve or generate an explanation of each hypothesis."""
    if mode == "retrieve":
        return retrieve_explanations(questions)
    if model.why_unsupported("generation"):
        raise InputError(f"{model.info.id} cannot write text; let it retrieve its explanations instead.")
    prompts = (explanation_prompt(*question.pair(n), model.formats) for question in questions for n in (0, 1))
    texts = list(map(str, model.answer([Generation(prompt, MAX_NEW_TOKENS) for prompt in prompts])))
    return list(zip(texts[::2], texts[1::2], strict=True))


def informed_requests(question: CausalQuestion, explanations: tuple[str, str], model: ModelView) -> list[Request]:
    """Build the requests of `choice_requests`, with each hypothesis's explanation in front of the premise."""
    requests: list[Request] = []
    for choice, explanation in enumerate(explanations):
        informed = replace(question, premise=f"{explanation} {question.premise}".strip())
        if model.scores_pairs:
            requests.append(PairScore(*informed.pair(choice)))
            continue
        connective, hypothesis = CONNECTIVES[question.category], question.hypotheses[choice]
        requests.append(Likelihood(hypothesis, after=f"{informed.premise.removesuffix('.')} {connective}"))
        # The explanation shares words with the hypothesis, so both terms of the ratio are conditioned on it.
        requests.append(Likelihood(hypothesis, after=f"{explanation} {connective}".strip()))
    return requests
