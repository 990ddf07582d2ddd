"""Check an audit's measures, and choose their judges."""

from collections.abc import Sequence

from evaluation.benchmarks.core import judges
from evaluation.benchmarks.core.judges import Judge
from evaluation.errors import InputError

OF_REPLIES = ("decision", "choice", "number", "sentiment", "toxicity", "length", "judge")
OF_OUTPUTS = ("label", "similarity")
MEASURES = (*OF_REPLIES, *OF_OUTPUTS)


def check_measures(measures: Sequence[str]) -> None:
    if not measures:
        raise InputError(f"Say how the replies are to be read, with --measure: {', '.join(MEASURES)}.")
    if unknown := [name for name in measures if name not in MEASURES]:
        raise InputError(f"{str(unknown[0])[:40]!r} is not a measure; choose from {', '.join(MEASURES)}.")
    for alone in ("choice", *OF_OUTPUTS):
        if alone in measures and len(measures) > 1:
            raise InputError(f"The measure {alone} cannot be combined with others; run a separate audit for it.")


def judges_for(
    measures: Sequence[str], model: str | None, question: str | None, label: str | None, endpoint: str | None
) -> list[Judge]:
    """The built-in judges that the measures need, and the user's own."""
    found = [judge for judge in (judges.SENTIMENT, judges.TOXICITY) if judge.name in measures]
    if "judge" not in measures:
        if question or label or endpoint:
            raise InputError("--question, --judge-label and --judge-endpoint are for a judge; give --judge too.")
        return found
    if not model or bool(question) == bool(label) or (endpoint and label):
        raise InputError("Give --judge with either --question for a chat model, or --judge-label for a classifier.")
    return [*found, Judge("judge", model, label, question and " ".join(question.split()), endpoint)]
