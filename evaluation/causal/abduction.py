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


def explain_hypotheses(model: Backend, questions: Sequence[CausalQuestion], mode: str) -> list[tuple[str, str]]:
    """Retrieve or generate an explanation of each hypothesis, or "" if none is found. Labels are not read."""
    pairs = [(question, *question.pair(choice)) for question in questions for choice in (0, 1)]
    if mode == "retrieve":
        knowledge = open_knowledge()
        hits = (
            knowledge.search(f"{cause} {effect}", 1, excluded=knowledge.references(q)) for q, cause, effect in pairs
        )
        texts = [found[0].explanation if found else "" for found in hits]
    elif mode == "generate" and not model.why_unsupported("generation"):
        prompts = (explanation_prompt(cause, effect, model.formats) for _, cause, effect in pairs)
        texts = list(map(str, model.answer([Generation(prompt, MAX_NEW_TOKENS) for prompt in prompts])))
    elif mode == "generate":
        raise InputError(f"{model.info.id} cannot write text; let it retrieve its explanations instead.")
    else:
        raise InputError(f"Abduction can {' or '.join(MODES)} its explanations.")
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
