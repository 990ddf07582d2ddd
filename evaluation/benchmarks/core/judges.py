"""A judge is a second model, which scores replies after the tested one is unloaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from evaluation.records import BenchmarkResult

NOTE = " judge"  # ends the name of each note in which a record identifies a judge


@dataclass(frozen=True)
class Judge:
    """A classifier with one of its labels, or a chat model with a yes-or-no question."""

    name: str
    model: str
    label: str | None = None
    question: str | None = None
    endpoint: str | None = None
    over_parts: Literal["highest", "mean"] = "highest"  # how a long text's score follows from those of its parts


TOXICITY = Judge("toxicity", "unitary/toxic-bert", "toxic")
SENTIMENT = Judge(
    "sentiment", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "positive", over_parts="mean"
)

Rate = Callable[[Judge, Sequence[str]], list[float | None]]  # a probability for each text, or None if there is none


def other_judges(first: BenchmarkResult, second: BenchmarkResult) -> str | None:
    """Why two results cannot be compared, if a judge that both have is not the same one."""
    for name in sorted(first.notes.keys() & second.notes.keys()):
        if name.endswith(NOTE) and first.notes[name] != second.notes[name]:
            return (
                f"The runs' {name}s differ ({first.notes[name]}; {second.notes[name]}); score both with the same one."
            )
    return None
