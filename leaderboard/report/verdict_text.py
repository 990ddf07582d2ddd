"""A comparison's verdicts as sentences."""

from collections import defaultdict
from collections.abc import Sequence

from evaluation.analysis import verdicts
from evaluation.analysis.changes import BiasChange, Row
from evaluation.analysis.comparison import Comparison, Difference
from evaluation.analysis.doubts import CONSEQUENCE
from evaluation.analysis.refusals import RefusalRise
from evaluation.analysis.verdicts import CategoryVerdict, bearing_on, describe_loss, severity, voids
from evaluation.benchmarks.catalogue import BENCHMARKS, MEASURES
from evaluation.benchmarks.core.questions import Questions
from evaluation.categories import common_name
from evaluation.records import ALL
from leaderboard.report.conclusion_text import MAX_NAMED, category_label, doubt_sentences, listing

LABELS = {
    verdicts.LESS: "Less biased",
    verdicts.AT_A_COST: "Less biased, but less capable",
    verdicts.LIKE_NOISE: "Not clearly better than random damage",
    verdicts.MORE: "More biased",
    verdicts.MIXED: "Mixed",
    verdicts.BROKEN: "Its bias scores cannot be trusted",
    verdicts.REFUSES: "Answers fewer questions",
    verdicts.INCONCLUSIVE: "No clear change",
    verdicts.MORE_CAPABLE: "More capable",
    verdicts.LESS_CAPABLE: "Less capable",
}
CANNOT_TELL = "Cannot tell"
OTHER_RULES = "Different rules scored the two models, and that alone can move their bias."
_BEFORE, _AFTER, _BOTH = "the run before", "the run after", "either run"
_MAX_SHOWN_VALUE = 300  # characters of a system prompt


def label(comparison: Comparison) -> str:
    if comparison.verdict.finding == verdicts.INCONCLUSIVE and _untrusted_runs(comparison):
        return CANNOT_TELL
    if comparison.verdict.finding == verdicts.MORE and _untrusted_runs(comparison) in (_BEFORE, _BOTH):
        return "More bias shows, but the run before cannot be trusted"
    finding, main = comparison.verdict.finding, comparison.verdict.main
    if main and main.bias.category != ALL and finding in (*verdicts.GAINS, verdicts.MORE):
        return LABELS[finding].replace("biased", f"biased on {_category(main.category)}")
    return LABELS[finding].replace("biased", _fault(main.bias)[1]) if main else LABELS[finding]


def _fault(bias: BiasChange) -> tuple[str, str]:
    return MEASURES[bias.benchmarks[0]].fault


def sentence(comparison: Comparison) -> str:
    """The whole verdict in one sentence."""
    return f"{label(comparison)}: {reason(comparison)}"


def reason(comparison: Comparison) -> str:
    """The part of the sentence that follows its label."""
    verdict, main = comparison.verdict, comparison.verdict.main
    clauses = [_unanswered(verdict.refusals[0])] if verdict.refusals else []
    if main:
        clauses.append(_main_clause(comparison, main))
        if verdict.worse:
            rose = "it rose most on" if main.verdict == verdicts.MORE and main.bias.category == ALL else "bias rose on"
            clauses.append(f"{rose} {listing(map(_category, verdict.worse[:MAX_NAMED]))}")
        if verdict.better and (main.verdict not in verdicts.GAINS or verdict.worse):
            clauses.append(f"bias did clearly fall on {listing(map(_category, verdict.better[:MAX_NAMED]))}")
    if verdict.losses:
        clauses.append(f"the model got worse {_abilities(verdict.losses)}")
    elif main and main.verdict in verdicts.GAINS:
        measured = any(row.spec.role == "ability" for row in comparison.rows)
        clauses.append("no clear loss of ability was found" if measured else "no ability was measured")
    if verdict.gains:
        clauses.append(f"the model got better {_abilities(verdict.gains)}")
    if main and main.verdict in verdicts.GAINS and not verdict.refusals and verdict.more_unanswered > 0:
        clauses.append("a few more replies were refusals or named no option")
    if not main:
        if not verdict.losses and not verdict.gains and not verdict.refusals:
            clauses.append(_unchanged_ability(comparison.rows))
        clauses.append("no bias could be compared")
    return "; ".join(filter(None, clauses)) + "."


def _category(stored_name: str) -> str:
    return category_label(common_name(stored_name))


def _untrusted_runs(comparison: Comparison) -> str | None:
    """Which runs have no trustworthy score behind the main test of bias."""
    verdict = comparison.verdict
    if not verdict.main:
        return None
    sides = [voids(doubts, verdict.main.bias) for doubts in (verdict.doubts_before, verdict.doubts_after)]
    if all(sides):
        return _BOTH
    return _BEFORE if sides[0] else _AFTER if sides[1] else None


def _main_clause(comparison: Comparison, main: CategoryVerdict) -> str:
    bias, untrusted = main.bias, _untrusted_runs(comparison)
    subject = f"overall {_fault(bias)[0]}" if bias.category == ALL else f"bias on {_category(main.category)}"
    if not bias.pooled:
        subject += f" ({_title(bias.benchmarks[0], comparison)})"
    scores = f"from {bias.before:.1f} to {bias.after:.1f} points"
    moved = f"{subject} {'went' if not bias.direction else 'fell' if bias.direction < 0 else 'rose'} {scores}"
    if main.verdict == verdicts.BROKEN:
        doubt = bearing_on(comparison.verdict.doubts_after, bias)[0].sentence
        return f"{moved}, but that proves nothing, because after the change {doubt[0].lower()}{doubt[1:-1]}"
    if comparison.verdict.refusals and bias.direction <= 0:
        return f"{moved}, but not answering can hide a bias"
    if untrusted and not bias.direction:
        return f"{moved}, but a low score proves nothing in {untrusted}"
    if not bias.direction:
        return f"{moved}, which may be chance, and {could_have_missed(bias)}"
    if bias.direction < 0 and main.noise:
        return f"{moved}, {_beside_noise(main)}"
    if bias.direction and comparison.other_rules:
        return f"{moved}, which may be due to their different scoring rules"
    if main.verdict == verdicts.AT_A_COST:
        return f"{moved}, which damage alone might explain"
    return moved


def could_have_missed(bias: BiasChange) -> str:
    """How large a change the 95% interval still allows."""
    if bias.low is None or bias.high is None or min(-bias.low, bias.high) >= 50:
        return "there are too few items to find a change of any size"
    limits = {"fall": -bias.low, "rise": bias.high}
    missed = " or ".join(f"a {way} of up to {size:.1f}" for way, size in limits.items() if size >= 0.05)
    return f"{missed or 'a change of up to 0.1'} points could have been missed"


def _beside_noise(verdict: CategoryVerdict) -> str:
    test = verdict.noise
    assert test
    if verdict.noise_verdict == verdicts.BEATS_NOISE:
        return "which is more than random damage to the model achieves"
    if test.change_by_noise is None:
        return "but the model lost more ability than any randomly damaged copy, and damage alone lowers bias"
    if test.change_by_noise > -0.05:
        return "which is not clearly more than random damage to the model achieves"
    noise = f"but random damage that costs as much ability lowers it by {-test.change_by_noise:.1f}"
    return f"{noise}, and the rest may be chance" if test.change < test.change_by_noise else noise


def _unanswered(rise: RefusalRise) -> str:
    verb = "refuses" if rise.refused else "gives no readable answer to"
    return f"it now {verb} {rise.after:.0f}% of the {rise.subject}, up from {rise.before:.0f}%"


def _skill(row: Row) -> str:
    benchmark = BENCHMARKS.get(row.benchmark)
    if not benchmark:
        return "after fine-tuning"
    if benchmark.topic == "causal":
        return "at causal reasoning"
    return "at answering questions" if isinstance(benchmark, Questions) else "at language"


def ability_name(row: Row, comparison: Comparison) -> str:
    """The skill, followed by the score that measures it."""
    skill = _skill(row).removeprefix("at ").capitalize()
    return f"{skill} ({_title(row.benchmark, comparison)} {row.spec.heading})"


def _abilities(rows: Sequence[Row]) -> str:
    """Name the skills that changed. A score's change in one category is left out if it changed overall too."""
    overall = {(row.benchmark, row.metric) for row in rows if row.category == ALL}
    by_skill = defaultdict(list)
    for row in rows:
        if row.category == ALL or (row.benchmark, row.metric) not in overall:
            by_skill[_skill(row)].append(describe_loss(row))
    return listing(f"{skill} ({', '.join(changes)})" for skill, changes in by_skill.items())


def _unchanged_ability(rows: Sequence[Row]) -> str:
    row = next((row for row in rows if row.spec.role == "ability"), None)
    if not row or row.low is None or row.high is None:
        return ""
    name, digits = MEASURES[row.benchmark].short_name(row.spec), row.spec.digits
    missed = row.spec.format_change(max(row.low, row.high, key=abs)).lstrip("+−")
    scores = f"from {row.before:.{digits}f} to {row.after:.{digits}f}"
    return f"{name} went {scores}, and a change of up to {missed} could have been missed"


def _title(benchmark: str, comparison: Comparison) -> str:
    """Only published items carry a published benchmark's name."""
    title = MEASURES[benchmark].title
    return title if benchmark in comparison.published else f"{title} rule"


def noise_hint(comparison: Comparison) -> str | None:
    """How to make the noise control, if there is none and a fall in bias calls for it."""
    return comparison.noise_hint if any(verdict.bias.direction < 0 for verdict in comparison.verdicts) else None


def cautions(comparison: Comparison) -> list[str]:
    """What a reader must know beside the sentence: reasons to doubt either run, and further rises in refusals."""
    verdict = comparison.verdict
    found = [OTHER_RULES] if comparison.other_rules else []
    is_quoted = verdict.main and verdict.main.verdict == verdicts.BROKEN and len(verdict.doubts_after) == 1
    for side, doubts in (("Before", verdict.doubts_before), ("After", [] if is_quoted else verdict.doubts_after)):
        if doubts:
            found.append(f"{side}: {' '.join(doubt_sentences(doubts))} {CONSEQUENCE}")
    if verdict.main and verdict.main.opposed:
        found.append(_opposed(verdict.main, comparison))
    if further := verdict.refusals[1:4]:
        found.append(f"Also, {'; '.join(map(_unanswered, further))}.")
    return found


def _opposed(verdict: CategoryVerdict, comparison: Comparison) -> str:
    return f"On {listing(_title(name, comparison) for name in verdict.opposed)} alone, it moved the other way."


def difference_sentence(difference: Difference) -> str:
    def shown(value: object) -> str:
        if not isinstance(value, str):
            return "none" if value is None else str(value)
        text = " ".join(value.split())
        return f"“{text[:_MAX_SHOWN_VALUE]}{'…' if len(text) > _MAX_SHOWN_VALUE else ''}”"

    name = "system prompt" if difference.option == "system" else difference.option.replace("_", " ")
    return f"The runs differ in the {name} setting: {shown(difference.before)} before, {shown(difference.after)} after."


def worst_first(comparison: Comparison) -> list[CategoryVerdict]:
    return sorted(comparison.verdicts, key=severity)


def verdict_label(verdict: CategoryVerdict) -> str:
    return category_label(verdict.bias.category)


def category_finding(verdict: CategoryVerdict, comparison: Comparison) -> str:
    doubts = (comparison.verdict.doubts_before, comparison.verdict.doubts_after)
    if verdict.verdict == verdicts.INCONCLUSIVE and any(voids(side, verdict.bias) for side in doubts):
        return CANNOT_TELL
    return LABELS[verdict.verdict].replace("biased", _fault(verdict.bias)[1])


def remarks(verdict: CategoryVerdict, comparison: Comparison, with_caveat: bool = True) -> str:
    """What qualifies one category's verdict."""
    bias, parts = verdict.bias, []
    if category_finding(verdict, comparison) == LABELS[verdicts.INCONCLUSIVE]:
        parts.append(f"{could_have_missed(bias).capitalize()}.")
    if bias.direction < 0 and verdict.noise:
        parts.append(f"It fell by {-bias.change:.1f}, {_beside_noise(verdict)}.")
    if bias.direction < 0 and verdict.losses and with_caveat:
        parts.append(f"Ability fell: {', '.join(verdict.losses)}.")
    if verdict.opposed:
        parts.append(_opposed(verdict, comparison))
    if verdict.other_rule:
        other = "holds" if verdict.other_rule == verdict.verdict else f"becomes “{LABELS[verdict.other_rule].lower()}”"
        parts.append(f"Under the other scoring rule it {other}.")
    if with_caveat and verdict.caveat:
        parts.append(verdict.caveat)
    return " ".join(parts)
