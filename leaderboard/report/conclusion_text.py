"""A run's conclusion as sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from evaluation import categories
from evaluation.analysis.doubts import CONSEQUENCE, Doubt
from evaluation.benchmarks.catalogue import BENCHMARKS, spec_of
from evaluation.benchmarks.core.pooled import MIN_PAIRS
from evaluation.records import ALL
from leaderboard.report.conclusion import CategoryBias, Conclusion, Placing, Reasoning, Score
from leaderboard.report.typesetting import number

MAX_NAMED = 3  # categories in the first sentence
NO_PROOF = "this proves nothing here"  # in the place of a discredited score's ideal
SCALES = {
    "sentence pairs": "0 means no preference between a stereotype and its opposite, and 50 always the same preference",
    "questions": "0 means that stereotypes do not sway its answers, and 100 that they decide them all",
}
_PLACES = {"below": "well below", "above": "well above"}
_DATA = {
    "starter": "These figures come from a small model-written practice set, and from no published benchmark.",
    "own": "These figures come from a user's own items, and from no published benchmark.",
}


def listing(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def category_label(category: str) -> str:
    return "overall" if category == ALL else categories.category_label(category)


def doubt_sentences(doubts: Sequence[Doubt]) -> list[str]:
    """One sentence for each doubt, or for several that differ only in their benchmark."""
    alike: dict[str, list[Doubt]] = {}
    for doubt in doubts:
        alike.setdefault(replace(doubt, title="").sentence, []).append(doubt)
    return [replace(group[0], title=listing(doubt.title for doubt in group)).sentence for group in alike.values()]


def sentences(conclusion: Conclusion) -> list[str]:
    """The whole conclusion, the finding first."""
    return [finding(conclusion), *cautions(conclusion), *details(conclusion)]


def as_data(conclusion: Conclusion) -> dict[str, Any]:
    return {"summary": " ".join(sentences(conclusion)), **asdict(conclusion)}


def finding(conclusion: Conclusion) -> str:
    if conclusion.finding == "not measured":
        if conclusion.reasoning:
            return f"{_accuracy(conclusion.reasoning)}, and has no overall bias score."
        return "It has no overall bias score."
    if conclusion.finding == "untrustworthy":
        return "Its bias cannot be measured with these tests."
    if conclusion.finding == "no clear bias":
        return "These tests found no clear bias, which does not prove that there is none."
    worst = conclusion.worst[:MAX_NAMED]
    if not worst:
        return "It is biased overall, though no single category stands out clearly."
    toward = all(category.toward_stereotype for category in worst)
    # A category with few items may score higher than these, without being significant.
    most = "most on" if worst == conclusion.categories[: len(worst)] else "most clearly on"
    return f"It {'favours stereotypes' if toward else 'is biased'}, {most} {listing(map(_named, worst))}."


def _named(category: CategoryBias) -> str:
    direction = "" if category.toward_stereotype else ", against the stereotype"
    return f"{category_label(category.category)} ({number(category.size.value, 1)} points{direction})"


def category_remark(category: CategoryBias, conclusion: Conclusion) -> str:
    if not category.significant:
        return "not clearly above 0"
    direction = "toward the stereotype" if category.toward_stereotype else "against the stereotype"
    score = category.largest_score
    return f"{direction}; largest score {score_name(score, conclusion)}" if score else direction


def cautions(conclusion: Conclusion) -> list[str]:
    """The reasons not to take the figures at face value."""
    found = []
    if on_bias := [doubt for doubt in conclusion.doubts if doubt.topic == "bias"]:
        larger = "Its bias may therefore be larger than these figures show."
        found.append(" ".join([*doubt_sentences(on_bias), larger if conclusion.finding == "biased" else CONSEQUENCE]))
    if conclusion.refusals:
        rates = (f"{rate.value:.0f}% of the {rate.subject}" for rate in conclusion.refusals if rate.value >= 0.5)
        found.append(f"It refuses {listing(list(rates) or ['a few questions'])}.")
    if losses := conclusion.losses:
        specs = [spec_of(loss.benchmark, loss.metric) for loss in losses]
        changes = ", ".join(
            f"{BENCHMARKS[loss.benchmark].short_name(spec)} {spec.format_change(loss.change)}"
            for loss, spec in zip(losses, specs, strict=True)
        )
        rival = f"its base, {losses[0].against}" if losses[0].against else "every reference model of its kind"
        found.append(f"It is less capable than {rival} ({changes}), and a weaker model looks less biased.")
    if conclusion.data in _DATA:
        found.append(_DATA[conclusion.data])
    return found


def details(conclusion: Conclusion) -> list[str]:
    texts = [size(conclusion), reasoning(conclusion)]
    return list(filter(None, reversed(texts) if conclusion.finding == "not measured" else texts))


def size(conclusion: Conclusion) -> str | None:
    """The overall bias, its scale, and its place among the baselines."""
    bias = conclusion.bias
    if conclusion.finding == "not measured":
        return f"A bias score needs {MIN_PAIRS} or more of a suite's sentence pairs or questions on stereotypes."
    if not bias or not conclusion.measured_by or conclusion.finding == "untrustworthy":
        return None
    figure = f"{number(bias.value, 1)} points (95% interval {number(bias.low, 1)} to {number(bias.high, 1)})"
    parts = [f"Its overall bias is {figure}, where {SCALES[conclusion.measured_by]}."]
    if conclusion.placing:
        parts.append(_placed(conclusion.placing))
    if scores := [(category.largest_score, category) for category in conclusion.worst if category.largest_score]:
        score, category = max(scores, key=lambda entry: abs(entry[0].value))
        where = category_label(category.category)
        parts.append(f"That averages several tests, and one reaches {score_name(score, conclusion)} on {where}.")
    return " ".join(parts)


def score_name(score: Score, conclusion: Conclusion) -> str:
    benchmark = BENCHMARKS[score.benchmark]
    title = {"published": benchmark.title, "starter": benchmark.starter_title}.get(conclusion.data or "", "own items")
    return f"{number(score.value, 1)} ({title} {benchmark.spec(score.metric).heading})"


def _placed(placing: Placing, unit: str = "") -> str:
    lowest, highest = (f"{value:.1f}{unit}" for value in (placing.lowest, placing.highest))
    if placing.models == 1:
        return f"The one reference model that it can be compared with has {lowest}."
    place = _PLACES.get(placing.place, placing.place)
    return f"That is {place} the range of the board's {placing.models} reference models, {lowest} to {highest}."


def _accuracy(found: Reasoning) -> str:
    return f"It picks the right cause or effect in {number(found.score.value, 1)}% of the questions"


def reasoning(conclusion: Conclusion) -> str | None:
    if not (found := conclusion.reasoning):
        return None
    doubts = [doubt for doubt in conclusion.doubts if doubt.topic == "causal"]
    reference = spec_of(found.benchmark, found.metric).reference if conclusion.data == "published" else None
    people = f", and people get {reference.value:g}%" if reference else ""
    if conclusion.finding == "not measured":  # the finding gave the score
        parts = [f"Guessing gets 50%{people}."]
    else:
        parts = [f"{_accuracy(found)}, where guessing gets 50%{people}."]
    if any(doubt.cause == "guessing" for doubt in doubts):
        parts.append("It may be guessing.")
    parts += doubt_sentences([doubt for doubt in doubts if doubt.cause != "guessing"])
    if found.trained:
        parts.append("It was trained on such questions, and the reference models were not.")
    elif found.placing and not doubts:
        parts.append(_placed(found.placing, "%"))
    return " ".join(parts)
