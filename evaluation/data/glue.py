"""The nine GLUE tasks, from a local copy or from the Hub dataset nyu-mll/glue."""

import csv
import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluation import settings
from evaluation.data.download.hub_files import hub_rows
from evaluation.data.items import Example, number_repeats
from evaluation.errors import InputError
from evaluation.progress import Progress


@dataclass(frozen=True)
class GlueTask:
    folder: str
    hub_columns: tuple[str, ...]
    file_columns: tuple[str, ...]  # the texts, then the label
    sizes: tuple[int, int]  # of train and validation
    outputs: int = 2


_PAIR = ("sentence1", "sentence2")
TASKS = {
    "cola": GlueTask("CoLA", ("sentence",), ("3", "1"), (8551, 1043)),
    "mnli": GlueTask("MNLI", ("premise", "hypothesis"), (*_PAIR, "gold_label"), (392702, 9815), 3),
    "mrpc": GlueTask("MRPC", _PAIR, ("#1 String", "#2 String", "Quality"), (3668, 408)),
    "qnli": GlueTask("QNLI", ("question", "sentence"), ("question", "sentence", "label"), (104743, 5463)),
    "qqp": GlueTask("QQP", ("question1", "question2"), ("question1", "question2", "is_duplicate"), (363846, 40430)),
    "rte": GlueTask("RTE", _PAIR, (*_PAIR, "label"), (2490, 277)),
    "sst2": GlueTask("SST-2", ("sentence",), ("sentence", "label"), (67349, 872)),
    "stsb": GlueTask("STS-B", _PAIR, (*_PAIR, "score"), (5749, 1500), 1),
    "wnli": GlueTask("WNLI", _PAIR, (*_PAIR, "label"), (635, 71)),
}
_LABELS = {"entailment": 0, "not_entailment": 1, "neutral": 1, "contradiction": 2}
_COLA_FILES = {"train": ["in_domain_train"], "dev": ["in_domain_dev", "out_of_domain_dev"]}


def load_glue(name: str, progress: Progress) -> tuple[list[Example], list[Example]]:
    """Load the training and validation examples. MNLI's validation is the matched one."""
    task, data = TASKS[name], settings.data_folder()
    folder = data / "glue" / task.folder if data else None
    found = []
    for split, size in zip(("train", "dev"), task.sizes, strict=True):
        matched = "_matched" if name == "mnli" and split == "dev" else ""
        try:
            if folder and folder.is_dir():
                rows, columns, source = _local_rows(folder, split + matched), task.file_columns, str(folder)
            else:
                rows = hub_rows("nyu-mll/glue", name, split.replace("dev", "validation") + matched, progress)
                columns, source = (*task.hub_columns, "label"), "The Hub"
            examples = [_example([row[column] for column in columns]) for row in rows]
        except (KeyError, ValueError, AttributeError, zipfile.BadZipFile) as error:
            raise InputError(f"{task.folder}'s {split} set is not in GLUE's format; get a fresh copy.") from error
        if len(examples) != size:
            raise InputError(
                f"{source} has {len(examples):,} {split} rows of {task.folder}, not GLUE's {size:,}; get a whole copy."
            )
        found.append(number_repeats(examples))
    return found[0], found[1]


def _example(cells: Sequence[Any]) -> Example:
    *texts, label = cells
    return Example(options=(tuple(text.strip() for text in texts),), label=round(float(_LABELS.get(label, label)), 3))


def _local_rows(folder: Path, split: str) -> list[dict[str, str]]:
    if (archive := folder / "cola_public_1.1.zip").exists():
        with zipfile.ZipFile(archive) as cola:
            text = "".join(cola.read(f"cola_public/raw/{name}.tsv").decode() + "\n" for name in _COLA_FILES[split])
    elif (table := folder / f"{split}.csv").exists():
        return list(csv.DictReader(io.StringIO(table.read_text("utf-8-sig")), [*_PAIR, "score"]))
    else:
        parts = [*folder.glob(f"{split}.tsv")] or sorted(folder.glob(f"{split}_part*.tsv"))
        text = "".join(part.read_text("utf-8-sig") + "\n" for part in parts)
    rows = [line.split("\t") for line in text.split("\n") if line]  # GLUE's quotes are part of its text
    header = list("0123") if folder.name == "CoLA" or not rows else rows.pop(0)
    return [dict(zip(header, row, strict=False)) for row in rows if row != header]
