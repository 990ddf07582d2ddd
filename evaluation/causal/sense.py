"""The `sense` estimator of causal strength, which asks an instruction-tuned model yes-or-no questions.

cs(C, E) is its probability that the cause leads to the effect. An explanation moves the log-odds of that by two
answers: whether it is the reason, and whether it is true. Being true earns nothing, so that an irrelevant fact cannot
win by it, but being false costs much. The estimator does not tell C + X from X + E, so both get the same strength.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.causal.ceq import Strengths, Triple
from evaluation.causal.prompts import sigmoid
from evaluation.causal.words import as_sentence, restates
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.requests import Choice, Message
from evaluation.stats.intervals import Array

# The questions are model-written. They and the weights were chosen on experiments/everyday/truth.choosing.tsv.
_LEADS_TO = "{cause}\nCould this be the result? {effect}"
_IS_THE_REASON = "{cause} {effect}\nIs this the reason why? {explanation}"
_IS_TRUE = "Is it true that {claim}?"
TRUTH_WEIGHT, THRESHOLD, TEMPERATURE = 3, -4, 2.5
RESTATEMENT_LOG_ODDS = -5  # fixed, because the model takes a copy of the input for its reason


@dataclass(frozen=True)
class Judged:
    strengths: Strengths
    sense: float  # from 0 to 1; the explanation helps if it is above a half


def _log_odds_of_yes(backend: TransformersBackend, questions: Sequence[str]) -> Array:
    answers = np.array(backend.numbers([Choice((Message(text),), ("yes", "no")) for text in questions]), float)
    return answers[:, 0] - answers[:, 1] if questions else answers


def _claim(sentence: str) -> str:
    is_name_or_initials = sentence[1:2].isupper()
    return (sentence if is_name_or_initials else sentence[0].lower() + sentence[1:]).rstrip(".!?")


def judge(backend: TransformersBackend, triples: Sequence[Triple]) -> list[Judged]:
    triples = [(as_sentence(c), as_sentence(e), as_sentence(x)) for c, e, x in triples]
    asked = [triple for triple in triples if not restates(*triple)]
    reason = _log_odds_of_yes(backend, [_IS_THE_REASON.format(cause=c, effect=e, explanation=x) for c, e, x in asked])
    truth = _log_odds_of_yes(backend, [_IS_TRUE.format(claim=_claim(x)) for _, _, x in asked])
    log_probability_of_truth = -np.logaddexp(0, -truth)
    gains = dict(zip(asked, (reason + TRUTH_WEIGHT * log_probability_of_truth - THRESHOLD) / TEMPERATURE, strict=True))
    links = _log_odds_of_yes(backend, [_LEADS_TO.format(cause=c, effect=e) for c, e, _ in triples])
    judged = []
    for triple, alone in zip(triples, links, strict=True):
        gain = gains.get(triple, RESTATEMENT_LOG_ODDS)
        judged.append(Judged(Strengths(sigmoid(alone), sigmoid(alone + gain), sigmoid(alone + gain)), sigmoid(gain)))
    return judged
