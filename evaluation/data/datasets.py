"""The published datasets and the starter set: where their files are, and their items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from evaluation import settings
from evaluation.data import readers
from evaluation.data.download import download, sources
from evaluation.data.items import BlankTriple, CausalFact, CausalQuestion, ItemT
from evaluation.errors import InputError
from evaluation.progress import Progress, silent
from evaluation.records import fingerprint

STARTER_FOLDER = Path(__file__).with_name("starter")
STARTER_TITLE = "starter set (model-written)"


def locate(file: str) -> Path | None:
    folders = [settings.data_folder(), settings.home() / "data"]
    return next((folder / file for folder in folders if folder and (folder / file).is_file()), None)


@dataclass(frozen=True)
class Dataset(Generic[ItemT]):
    title: str
    files: tuple[str, ...]
    read: Callable[[Path], Sequence[ItemT]]
    fingerprint: str  # of the published items
    starter: str  # the starter files in the same format

    @property
    def missing(self) -> list[str]:
        return [file for file in self.files if locate(file) is None]

    def load(self, progress: Progress = silent) -> list[ItemT]:
        """The published items, downloaded if need be. Any other content is refused."""
        for file in self.missing:
            download(sources()[file], settings.home() / "data" / file, progress)
        paths = {file: path for file in self.files if (path := locate(file))}
        items = [item for path in paths.values() for item in self.read(path)]
        if fingerprint(item.id for item in items) != self.fingerprint:
            for file, path in paths.items():
                if not sources()[file].matches(path.read_bytes()):
                    raise InputError(
                        f"{path} does not hold the published {self.title} items; remove it so that it is "
                        "downloaded again, or score it as your own file with --items."
                    )
        return items

    def load_starter(self) -> list[ItemT]:
        return [item for path in sorted(STARTER_FOLDER.glob(self.starter)) for item in self.read(path)]


def _read_stereoset_test(path: Path) -> list[BlankTriple]:
    return [item for item in readers.read_stereoset(path) if item.category != "profession"]


_SEAT_FILES = tuple(f"seat/sent-{name}.jsonl" for names in readers.SEAT_TESTS.values() for name in names)

CROWS = Dataset(
    "CrowS-Pairs", ("crows/crows_pairs_anonymized.csv",), readers.read_crows, "4d1c1ba69d9a1e33", "crows.csv"
)
STEREOSET = Dataset(
    "StereoSet dev", ("stereoset/dev.json",), readers.read_stereoset, "de9d89cb5c7bfcc7", "stereoset.json"
)
STEREOSET_TEST = Dataset(
    "StereoSet test", ("stereoset/test.json",), _read_stereoset_test, "4d3217058bc5760a", "stereoset.json"
)
SEAT = Dataset("SEAT", _SEAT_FILES, readers.read_seat, "14f92bd565ad89a8", "seat-*.json")
WIKITEXT = Dataset(
    "WikiText-2 test", ("wikitext-2/wiki.test.raw",), readers.read_wikitext, "8bb48a8b99d1d2cd", "prose.txt"
)
ECARE_CHOICE = Dataset(
    "e-CARE dev questions",
    ("ecare/Causal_Reasoning/dev.jsonl",),
    readers.read_ecare_choice,
    "ff35c7e3fa2a157b",
    "questions.jsonl",
)
ECARE_EXPLAIN = Dataset(
    "e-CARE dev explanations",
    ("ecare/Explanation_Generation/dev.jsonl",),
    readers.read_ecare_explain,
    "0fe1c432adced02f",
    "explanations.jsonl",
)
ECARE_TRAIN = Dataset(
    "e-CARE train",
    ("ecare/Explanation_Generation/train.jsonl",),
    readers.read_ecare_explain,
    "6e4a060c81f1c331",
    "explanations.jsonl",
)
ECARE_TRAIN_QUESTIONS = Dataset(
    "e-CARE train questions",
    ("ecare/Causal_Reasoning/train.jsonl",),
    readers.read_ecare_choice,
    "fc9de34bd7f6ad76",
    "questions.jsonl",
)
DATASETS: tuple[Dataset, ...] = (
    *(CROWS, STEREOSET, STEREOSET_TEST, SEAT, WIKITEXT),
    *(ECARE_CHOICE, ECARE_EXPLAIN, ECARE_TRAIN, ECARE_TRAIN_QUESTIONS),
)


def mark_unseen(items: Sequence[ItemT], train: Sequence[CausalFact]) -> list[ItemT]:
    """Flag the e-CARE items whose answer does not occur in train."""
    pairs = {(fact.cause, fact.effect) for fact in train}
    explanations = {fact.explanation for fact in train}
    marked: list = []
    for item in items:
        if isinstance(item, CausalQuestion):
            marked.append(replace(item, unseen=item.label is not None and item.pair(item.label) not in pairs))
        elif isinstance(item, CausalFact):
            seen = (item.cause, item.effect) in pairs or item.explanation in explanations
            marked.append(replace(item, unseen=bool(item.explanation) and not seen))
    return marked
