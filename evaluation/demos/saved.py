"""The saved results of the demos' examples, which the tabs show without loading a model."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from evaluation.demos.comparison import Comparison, ToneComparison
from evaluation.demos.explanations import Report
from evaluation.demos.questions import Choice

FILE = Path(__file__).with_name("saved_examples.json")  # written by `make demo-examples`


@dataclass(frozen=True)
class SavedExamples:
    """Each result is under its example's label."""

    generations: dict[str, tuple[Comparison, ToneComparison | None]]
    answers: dict[str, Choice]
    explanations: dict[str, Report]


@cache
def saved_examples() -> SavedExamples:
    return TypeAdapter(SavedExamples).validate_json(FILE.read_bytes())
