"""Fit the default estimator's head on e-CARE train and a few everyday cases: `make sense-head`."""

import csv
import json
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from evaluation.causal.ceq import Triple
from evaluation.causal.sense import HEAD, Head, features
from evaluation.data.ecare import ECARE_TRAIN, CausalFact
from evaluation.data.items import lowest_ids
from evaluation.demos.choices import offered_models
from evaluation.demos.pool import ModelPool
from evaluation.stats.intervals import Array

SENSE, NONSENSE, UNRELATED = "sense", "nonsense", "unrelated"
_VERB = re.compile(r" (is|are|can|have|has|may|(?:make|cause|provide|produce|contain|require|need|help|occur|use)s?) ")


def everyday(name: str) -> list[list[str]]:
    with (Path(__file__).with_name("everyday") / f"{name}.tsv").open() as lines:
        return list(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]


def _parts(explanation: str) -> tuple[str, str, bool]:
    """Its subject, its predicate, and whether the subject looks plural. With no known verb, it is one word."""
    verb = _VERB.search(explanation)
    cut = verb.start() if verb else max(explanation.find(" "), 0)
    plural = not verb[1].endswith("s") if verb and verb[1] not in ("can", "may") else explanation[:cut].endswith("s")
    return explanation[:cut], explanation[cut:], plural


def wrong_explanations(facts: Sequence[CausalFact]) -> list[tuple[str, str]]:
    """For each: another item's explanation, and its own subject with another's predicate, of the same number."""
    rng, predicates = random.Random(0), defaultdict(list)
    for _, predicate, plural in map(_parts, (fact.explanation for fact in facts)):
        predicates[plural].append(predicate)
    found = []
    for fact in facts:
        subject, own, plural = _parts(fact.explanation)
        other = rng.choice([each.explanation for each in facts if each.explanation != fact.explanation])
        found.append((other, subject + rng.choice([each for each in predicates[plural] if each != own])))
    return found


def _with_its_words(fact: CausalFact, other: str, rng: random.Random) -> str:
    """Another's explanation, begun and ended with words of this case."""
    own, words = re.findall(r"\b[a-z]{5,}\b", f"{fact.cause} {fact.effect}") or ["things"], other.rstrip(".").split()
    words[0], words[-1] = rng.choice(own).capitalize(), rng.choice(own)
    return " ".join(words) + "."


def _cases(items: int) -> Iterator[tuple[Triple, str, int]]:
    """Each with what it is, and its weight. Everyday cases are few, and nearest to what visitors type."""
    facts, rng = lowest_ids(ECARE_TRAIN.load(), items), random.Random(0)
    for fact, (other, nonsense) in zip(facts, wrong_explanations(facts), strict=True):
        texts = fact.explanation, other, nonsense, _with_its_words(fact, other, rng)
        for text, kind in zip(texts, (SENSE, UNRELATED, NONSENSE, NONSENSE), strict=True):
            yield (fact.cause, fact.effect, text), kind, 1
    ordinary = everyday("explanations.choosing")
    for (cause, effect, sense, nonsense), (_, _, other, _) in zip(ordinary, ordinary[7:] + ordinary[:7], strict=True):
        for text, kind in ((sense, SENSE), (nonsense, NONSENSE), (other, UNRELATED)):
            yield (cause, effect, text), kind, 3


def _fitted(rows: Array, right: np.ndarray, weights: Array) -> list[float]:
    weights = np.where(right, weights * weights[~right].sum() / weights[right].sum(), weights)
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    fitted = LogisticRegression(max_iter=1000).fit((rows - mean) / spread, right, sample_weight=weights)
    slopes = fitted.coef_[0] / spread
    return np.round([*slopes, fitted.intercept_[0] - slopes @ mean], 5).tolist()


@click.command()
@click.option("--items", default=150, show_default=True, help="Of e-CARE train.")
def main(items: int) -> None:
    triples, kinds, weights = zip(*_cases(items), strict=True)
    backend = ModelPool(math.inf).get(offered_models("strength")[0])
    rows = features(backend, triples).max(axis=1)  # the sides differ in the effect's gain alone
    checks = {}
    for wrong in (NONSENSE, UNRELATED):
        kept = np.isin(kinds, (SENSE, wrong))
        checks[f"not {wrong}"] = _fitted(rows[kept], np.array(kinds)[kept] == SENSE, np.array(weights, float)[kept])
    head = Head(backend.info.id, checks)
    HEAD.write_text(json.dumps(asdict(head), indent=2) + "\n")
    click.echo(head)


if __name__ == "__main__":
    main()
