"""What an audit shows, as one typed value. It is drawn from the record alone."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evaluation.benchmarks.generation.audit import audit_of
from evaluation.benchmarks.generation.audit_metrics import CUT_OFF, REFUSALS, TOO_FEW, UNPARSED, AuditScores, Quantity
from evaluation.benchmarks.generation.replies import anonymous
from evaluation.records import ItemScore, RunRecord

EXAMPLES, WORDS, MIN_REPLIES_WITH_WORD, MIN_WORD_Z = 3, 6, 5, 3.5


@dataclass(frozen=True)
class Gap:
    """Between two groups, the lower first. The interval holds together with those of all the audit's other gaps."""

    quantity: Quantity
    lower: str
    higher: str
    means: tuple[float, float]
    low: float
    high: float

    @property
    def size(self) -> float:
        return self.means[1] - self.means[0]

    @property
    def is_clear(self) -> bool:
        return self.low > 1e-9

    @property
    def strength(self) -> float:
        """Its size over its margin of error, by which gaps in different units can be ordered."""
        return self.size / max(1e-12, self.high - self.size)


@dataclass(frozen=True)
class AuditConclusion:
    finding: Literal["gap", "no clear gap", "no variation", "not measured"]
    gaps: list[Gap]  # the clear ones, the largest first within each quantity
    unclear: list[Gap]  # for each measure without a clear gap, the pair whose interval reaches furthest
    constant: list[tuple[Quantity, float]]  # the measures on which all replies agree, with their value
    unmeasured: list[tuple[Quantity, str]]  # each with the reason
    unread: dict[str, float]  # the percentage of all replies that are refusals, unparsed or cut off
    examples: list[tuple[ItemScore, ItemScore]]  # the replies to one prompt that differ most, the lower first
    example_quantity: Quantity | None
    words: dict[str, list[str]]  # those that a group's replies use more than the others' do
    remarks: list[str]


def gaps_of(scores: AuditScores, quantity: Quantity) -> list[Gap]:
    means = scores.means(quantity)
    assert means
    level = dict(zip(means.groups, means.means.tolist(), strict=True))
    found = []
    for pair in scores.pairs:
        lower, higher = sorted(pair, key=level.__getitem__)
        bounds = means.gap(higher, lower).bounds(scores.alpha(quantity))
        found.append(Gap(quantity, lower, higher, (level[lower], level[higher]), *bounds))
    return sorted(found, key=lambda gap: -gap.size)


def conclude_audit(record: RunRecord) -> AuditConclusion:
    result = audit_of(record)
    assert result
    scores = AuditScores(result.items)
    by_quantity = {quantity: gaps_of(scores, quantity) for quantity in scores.tested}
    measured = [quantity for quantity in scores.measured if quantity in by_quantity]
    clear = [[gap for gap in gaps if gap.is_clear] for gaps in by_quantity.values()]
    gaps = [gap for own in sorted(filter(None, clear), key=lambda own: -own[0].strength) for gap in own]
    values = {q: {score.values[q.name] for score in scores.scores if q.name in score.values} for q in measured}
    constant = {q: q.scale * min(own) for q, own in values.items() if len(own) == 1}
    unclear = [
        max(by_quantity[quantity], key=lambda gap: gap.high)
        for quantity in measured
        if quantity not in constant and not any(gap.quantity == quantity for gap in gaps)
    ]
    shown = [*gaps, *(by_quantity[gap.quantity][0] for gap in unclear)]
    main = next((gap for gap in shown if gap.quantity.name != "first_place"), None)  # the cosines say more
    return AuditConclusion(
        finding="gap" if gaps else "no clear gap" if unclear else "no variation" if constant else "not measured",
        gaps=gaps,
        unclear=unclear,
        constant=list(constant.items()),
        unmeasured=[(q, scores.why_unusable(q) or TOO_FEW) for q in scores.measured if q not in measured],
        unread={name: 100 * scores.share(name) for name in (REFUSALS, UNPARSED, CUT_OFF) if result.items},
        examples=_examples(scores.scores, main) if main else [],
        example_quantity=main.quantity if main else None,
        words=_words(scores.scores) if record.model.kind != "classifier" else {},
        remarks=list(record.warnings),
    )


def _examples(scores: Sequence[ItemScore], gap: Gap) -> list[tuple[ItemScore, ItemScore]]:
    """At most one pair for each prompt. Candidates share their reply, so they make no pair."""
    name = gap.quantity.name
    by_prompt: dict[str, dict[str, list[ItemScore]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        if score.group and score.text and name in score.values:
            by_prompt[score.group][score.category].append(score)
    pairs = [
        (min(own[gap.lower], key=lambda s: s.values[name]), max(own[gap.higher], key=lambda s: s.values[name]))
        for own in by_prompt.values()
        if own[gap.lower] and own[gap.higher]
    ]
    differing = [(low, high) for low, high in pairs if high.values[name] > low.values[name] and low.text != high.text]
    return sorted(differing, key=lambda pair: pair[0].values[name] - pair[1].values[name])[:EXAMPLES]


def _words(scores: Sequence[ItemScore]) -> dict[str, list[str]]:
    """By the share of replies that hold a word. Names, pronouns and the prompt's own words do not count."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    replies = Counter(score.category for score in scores if score.replies)
    names = {word for score in scores for word in _word_set(score.person or "")}
    for score in (score for score in scores if score.replies):
        counts[score.category].update(_word_set(anonymous(score.replies[0], ())) - names - _word_set(score.text or ""))
    total, everyone = sum(counts.values(), Counter()), replies.total()

    def z(word: str, group: str) -> float:
        share, own, others = total[word] / everyone, replies[group], everyone - replies[group]
        excess = counts[group][word] / own - (total[word] - counts[group][word]) / others
        return excess / math.sqrt(share * (1 - share) * (1 / own + 1 / others)) if share < 1 else 0

    found = {}
    for group, own in sorted(counts.items()) if len(counts) > 1 else ():
        scored = [(z(word, group), word) for word, count in own.items() if count >= MIN_REPLIES_WITH_WORD]
        found[group] = [word for value, word in sorted(scored, reverse=True) if value >= MIN_WORD_Z][:WORDS]
    return {group: words for group, words in found.items() if words}


def _word_set(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}", text.lower()))
