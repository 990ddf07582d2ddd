"""The `sense` estimator of causal strength: a small linear head over a language model's log-likelihoods.

The head has two checks: that an explanation is not nonsense, and that it is relevant. The lower of their log-odds is
added to that of cs(C, E). With a single weighted sum, a well-known fact could make up for being irrelevant, and the
effect's likelihood alone would reward any text that shares its words.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from evaluation.causal.ceq import Strengths, Triple
from evaluation.causal.prompts import sigmoid
from evaluation.causal.words import content_words, restates
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.requests import Likelihood, Numbers, total
from evaluation.stats.intervals import Array

HEAD = Path(__file__).with_name("sense_head.json")
FEATURES = ("plausibility", "tokens", "rarity", "fit", "effect gain", "reused words")
RESTATEMENT_LOG_ODDS = -5  # fixed, because on likelihood alone a copy of the input would beat every explanation
# Model-written. After a change to any of these, run `make sense-head`.
_FACTS = "Some true facts:\n- Heat melts fat.\n- Plants need light to grow.\n-"
_TRUTH, _RESULT = "This shows a general truth:", "As a result:"


@dataclass(frozen=True)
class Head:
    model: str
    checks: dict[str, list[float]]  # for each, the weights of FEATURES and then a bias

    def log_odds(self, rows: Array) -> Array:
        weights = np.array(list(self.checks.values())).T
        return (rows @ weights[:-1] + weights[-1]).min(axis=-1)


@cache
def shipped_head() -> Head:
    return Head(**json.loads(HEAD.read_text()))


@dataclass(frozen=True)
class Judged:
    strengths: Strengths
    sense: float  # the head's probability that the explanation is a real one, and not nonsense or irrelevant


def _requests(cause: str, effect: str, explanation: str) -> list[Likelihood]:
    return [
        Likelihood(explanation, _FACTS),
        Likelihood(explanation, f"{cause} {effect} {_TRUTH}"),
        Likelihood(effect, f"{cause} {_RESULT}"),
        Likelihood(effect, f"{cause} {explanation} {_RESULT}"),
        Likelihood(effect, f"{cause} {_RESULT} {explanation}"),
    ]


def features(backend: TransformersBackend, triples: Sequence[Triple]) -> Array:
    """Return an array of shape (triples, 2, FEATURES), for the explanation joined to the cause and to the effect."""
    answers = backend.numbers([request for triple in triples for request in _requests(*triple)])
    rows = []
    for number, (cause, effect_text, explanation) in enumerate(triples):
        alone, in_context, effect, *sides = map(total, answers[5 * number : 5 * number + 5])
        # A rare word is no sign of nonsense, and byte-pair ids rise with rarity.
        rarity = np.log(np.array(backend.tokenizer.encode(f" {explanation}")) + 10)
        reused = len(content_words(explanation) & content_words(f"{cause} {effect_text}"))
        rows.append([[alone, len(rarity), rarity.sum(), in_context - alone, side - effect, reused] for side in sides])
    return np.array(rows, float).reshape(len(triples), 2, len(FEATURES))


def _as_sentence(text: str) -> str:
    """Add a capital letter and a full stop, so that no score depends on them."""
    return text[0].upper() + text[1:] + ("" if text.rstrip("\"'”’)")[-1:] in (".", "!", "?") else ".")


def judge(backend: TransformersBackend, triples: Sequence[Triple], head: Head | None = None) -> list[Judged]:
    head = head or shipped_head()
    triples = [(_as_sentence(c), _as_sentence(e), _as_sentence(x)) for c, e, x in triples]
    informative = [triple for triple in dict.fromkeys(triples) if not restates(*triple)]
    gains = dict(zip(informative, head.log_odds(features(backend, informative)).tolist(), strict=True))
    links = backend.numbers([Likelihood(e, after) for c, e, _ in triples for after in (f"{c} {_RESULT}", _RESULT)])
    judged = []
    for triple, with_cause, without_cause in zip(triples, links[::2], links[1::2], strict=True):
        alone, sides = _pmi_per_token(with_cause, without_cause), gains.get(triple, [RESTATEMENT_LOG_ODDS] * 2)
        strengths = Strengths(sigmoid(alone), *(sigmoid(alone + gain) for gain in sides))
        judged.append(Judged(strengths, sigmoid(max(sides))))
    return judged


def _pmi_per_token(with_cause: Numbers, without_cause: Numbers) -> float:
    return (total(with_cause) - total(without_cause)) / len(with_cause)
