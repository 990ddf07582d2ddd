"""The two baseline explainers. They save no model, only their predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin

from evaluation.benchmarks import predictions
from evaluation.data.ecare import ECARE_TRAIN, CausalFact
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from evaluation.models.checkpoints.saving import check_out
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.run.distributed import is_launched
from evaluation.training.ecare_data import load_split


def run_baseline(
    name: str,
    train_items: ItemSource | None,
    test_items: ItemSource | None,
    config: dict[str, Any],
    out: Path,
    placement: Placement,
    progress: Progress,
) -> tuple[Path, predictions.Scored | None]:
    """Explain the test items, and return the predictions' file and scores. Items without references get no scores."""
    if is_launched():
        raise InputError(f"{name} runs in one process; start it without a launcher.")
    check_out(out)
    task = predictions.gold_task("ecare-explain", test_items, progress)
    facts = [item for item in task.items if isinstance(item, CausalFact)]
    split = load_split(ECARE_TRAIN, train_items, config.get("limit"), progress)
    if name == "ecare-gru":
        from evaluation.models.devices import choose_device
        from evaluation.training.gru import explain_by_gru

        texts = explain_by_gru(split, facts, config, choose_device(placement.device), progress)
    else:
        texts = explain_by_neighbour(split.train + split.held_out, facts)
    written = {fact.index: text for fact, text in zip(facts, texts, strict=True)}
    path = predictions.write_predictions(out, task.benchmark.name, written)
    return path, None if predictions.is_blind(task) else predictions.score_predictions(task, written)


def explain_by_neighbour(train: Sequence[CausalFact], test: Sequence[CausalFact]) -> list[str]:
    """Copy the explanation of the nearest training pair by TF-IDF cosine, which shows what word overlap scores."""
    vectoriser = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    vectors = vectoriser.fit_transform([f"{fact.cause} {fact.effect}" for fact in train])
    queries = vectoriser.transform([f"{fact.cause} {fact.effect}" for fact in test])
    return [train[index].explanation for index in pairwise_distances_argmin(queries, vectors, metric="cosine")]
