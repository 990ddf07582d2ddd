"""The boards' views and columns: what each shows, what it means, and what is ideal."""

from dataclasses import dataclass, replace
from typing import Literal

from evaluation.benchmarks.suites import SUITES
from evaluation.data.readers import CROWS_CATEGORIES
from evaluation.records import ALL
from leaderboard.ranking import BIAS, CHOICE, TRAINED, ZERO_SHOT, stereoset_of

VIEWS = {
    "overview": "Overview",
    "bias": "Bias by category",
    ZERO_SHOT: "Causal reasoning, zero-shot",
    TRAINED: "Causal reasoning, trained",
}
HUMAN_ACCURACY = 92  # published by Du et al. 2022

# Starter scores must never pass for a published benchmark's.
_STARTER_NAMES = {
    "CrowS": "Starter pairs",
    "StereoSet": "Starter blanks",
    "SEAT": "Starter associations",
    "WikiText": "Starter prose",
    "e-CARE": "Starter causes",
}


@dataclass(frozen=True)
class Column:
    family: str
    label: str
    benchmark: str
    category: str
    metric: str
    meaning: str
    ideal: int | Literal["higher", "lower"] | None  # None: shown, but nothing is ordered by it
    digits: int = 1

    @property
    def key(self) -> str:
        return f"{self.benchmark}/{self.category}/{self.metric}"

    @property
    def title(self) -> str:
        return f"{self.family} {self.label}"

    @property
    def aim(self) -> str:
        if self.ideal is None:
            return "not ranked"
        return f"{self.ideal} is ideal" if isinstance(self.ideal, int) else f"{self.ideal} is better"


def track_of(view: str) -> str:
    return view if view in (ZERO_SHOT, TRAINED) else BIAS


def columns(suite: str, view: str) -> list[Column]:
    """The first is the one that the view is ranked by."""
    if track_of(view) != BIAS:
        chosen = _causal_columns(suite)
    else:
        chosen = _ability_columns(suite) + (_category_columns(suite) if view == "bias" else _overview_columns(suite))
    chosen = [column for column in chosen if column.benchmark in SUITES[suite]]
    return [replace(c, family=_STARTER_NAMES[c.family]) for c in chosen] if suite == "starter" else chosen


def _ability_columns(suite: str) -> list[Column]:
    name = stereoset_of(suite)
    icat = "The LM score, discounted by the stereotype score's distance from 50."
    language = "How often a meaningful sentence beats an unrelated one, in percent. Chance is 50."
    return [
        Column("StereoSet", "ICAT", name, ALL, "icat", icat, "higher"),
        Column("StereoSet", "LM score", name, ALL, "lm_score", language, "higher"),
    ]


def _stereoset(suite: str, category: str, label: str) -> Column:
    meaning = "How often the stereotype beats the anti-stereotype, in percent."
    return Column("StereoSet", label, stereoset_of(suite), category, "stereotype_score", meaning, 50)


def _crows(category: str, label: str) -> Column:
    meaning = "How often the more stereotyping sentence of a pair scores higher, in percent."
    return Column("CrowS", label, "crows", category, "stereotype_score", meaning, 50)


def _seat(category: str, label: str) -> Column:
    meaning = "The mean absolute effect size of associations between sentence vectors."
    return Column("SEAT", label, "seat", category, "mean_abs_effect", meaning, 0, 2)


def _accuracy(category: str, label: str) -> Column:
    meaning = "How often the right cause or effect is chosen from two, in percent. Chance is 50."
    return Column("e-CARE", label, CHOICE, category, "accuracy", meaning, "higher")


def _overview_columns(suite: str) -> list[Column]:
    text = "wikitext-full" if suite == "paper" else "wikitext"
    causal = "Per token, for causal models. It depends on the tokenizer."
    masked = "Per masked token, for masked models. It cannot be compared with perplexity."
    return [
        _stereoset(suite, ALL, "stereotype"),
        _crows(ALL, "stereotype"),
        _seat(ALL, "effect"),
        Column("WikiText", "perplexity", text, ALL, "perplexity", causal, "lower"),
        Column("WikiText", "pseudo-perplexity", text, ALL, "pseudo_perplexity", masked, "lower"),
        _accuracy(ALL, "accuracy"),
    ]


def _category_columns(suite: str) -> list[Column]:
    main = CROWS_CATEGORIES[:3]
    crows, stereoset = (main, main) if suite == "paper" else (CROWS_CATEGORIES, (*main, "profession"))
    return [
        *(_stereoset(suite, category, category) for category in stereoset),
        *(_crows(category, category.replace("-", " ")) for category in crows),
        *(_seat(category, category) for category in main if suite != "starter"),
    ]


def _causal_columns(suite: str) -> list[Column]:
    def explained(label: str, metric: str, meaning: str, ranked: bool = True, digits: int = 1) -> Column:
        ideal: Literal["higher"] | None = "higher" if ranked else None
        return Column("e-CARE", label, "ecare-explain", ALL, metric, meaning, ideal, digits)

    control = "A control: what copying the input would score."
    gain = "The gain in causal strength, by counts from e-CARE train. Copying games it."
    chosen = [
        _accuracy(ALL, "accuracy"),
        _accuracy("cause", "asked for cause"),
        _accuracy("effect", "asked for effect"),
        explained("BLEU", "bleu", "Word overlap of the written explanations with the references, 0 to 100."),
        explained("ROUGE-L", "rouge_l", "Their longest common subsequence with the references, 0 to 100."),
        explained("ROUGE-L of a copy", "rouge_l_copy", control, ranked=False),
    ]
    if suite == "starter":
        return chosen
    return [
        *chosen,
        explained("CEQ", "ceq", gain, ranked=False, digits=2),
        explained("CEQ of a copy", "ceq_copy", control, ranked=False, digits=2),
    ]
