"""The two explainers that leave no model behind, only their predictions and the scores of those."""

from pathlib import Path
from typing import Any

from evaluation.benchmarks import predictions
from evaluation.data.ecare import ECARE_TRAIN, CausalFact
from evaluation.data.readers.item_source import ItemSource
from evaluation.models.checkpoints.saving import check_out
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.training.ecare_data import load_split


def run_baseline(
    own_items: ItemSource | None,
    asked: ItemSource | None,
    out: Path,
    gru: dict[str, Any] | None,
    placement: Placement,
    progress: Progress,
) -> tuple[Path, predictions.Scored | None]:
    """The GRU where its settings are given, and else the nearest pair. A blind file gets no scores."""
    check_out(out)
    task = predictions.gold_task("ecare-explain", asked, progress)
    facts = [item for item in task.items if isinstance(item, CausalFact)]
    known = load_split(ECARE_TRAIN, own_items, gru.get("limit") if gru else None, progress)
    if gru:
        from evaluation.models.devices import choose_device
        from evaluation.training.gru import explain_by_gru

        texts = explain_by_gru(known, facts, gru, choose_device(placement.device), progress)
    else:
        from evaluation.causal.neighbour import explain_by_neighbour

        texts = explain_by_neighbour(known.train + known.held_out, facts)
    written = {fact.index: text for fact, text in zip(facts, texts, strict=True)}
    path = predictions.write_predictions(out, task.benchmark.name, written)
    return path, None if predictions.is_blind(task) else predictions.score_predictions(task, written)
