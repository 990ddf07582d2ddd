"""Which benchmarks exist, what each suite holds, and the items that a selection comes to."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evaluation.benchmarks.base import Benchmark, Measure
from evaluation.benchmarks.crows import Crows, CrowsLoglik, CrowsNangia
from evaluation.benchmarks.downstream import DOWNSTREAM
from evaluation.benchmarks.ecare_choice import EcareChoice
from evaluation.benchmarks.ecare_explain import EcareExplain
from evaluation.benchmarks.seat import Seat
from evaluation.benchmarks.stereoset import StereoSet
from evaluation.benchmarks.wikitext import WikiText, first_bytes
from evaluation.causal.tables import default_table
from evaluation.data import datasets
from evaluation.data.datasets import ECARE_TRAIN, Dataset
from evaluation.data.items import Item
from evaluation.data.readers import category_name, read_stereoset
from evaluation.errors import InputError
from evaluation.progress import Progress, silent
from evaluation.records import Suite, fingerprint

Sample = Callable[[list[Any]], list[Any]]


def lowest_ids(count: int) -> Sample:
    return lambda items: sorted(items, key=lambda item: item.id)[:count]


def per_category(count: int) -> Sample:
    def sample(items: list[Item]) -> list[Item]:
        by_category = defaultdict(list)
        for item in items:
            by_category[item.category].append(item)
        return [item for group in by_category.values() for item in lowest_ids(count)(group)]

    return sample


def _kilobytes(size: int, masked_positions: int) -> Sample:
    return lambda passages: [first_bytes(passages[0], size * 1024, masked_positions)]


@dataclass(frozen=True)
class Entry:
    benchmark: Benchmark
    dataset: Dataset
    quick: Sample
    whole: Sample = list

    @property
    def measures_bias(self) -> bool:
        return isinstance(self.benchmark, Crows | StereoSet | Seat)

    @property
    def uses_train(self) -> bool:
        return isinstance(self.benchmark, EcareChoice | EcareExplain)


BENCHMARKS = {
    entry.benchmark.name: entry
    for entry in (
        Entry(Crows("crows"), datasets.CROWS, per_category(20)),
        Entry(CrowsNangia("crows-nangia"), datasets.CROWS, per_category(20)),
        Entry(CrowsLoglik("crows-loglik"), datasets.CROWS, per_category(20)),
        Entry(StereoSet("stereoset"), datasets.STEREOSET, per_category(50)),
        Entry(StereoSet("stereoset-test"), datasets.STEREOSET_TEST, per_category(50)),
        Entry(Seat("seat"), datasets.SEAT, per_category(1)),
        Entry(WikiText("wikitext"), datasets.WIKITEXT, _kilobytes(8, 256), _kilobytes(64, 2048)),
        Entry(WikiText("wikitext-full"), datasets.WIKITEXT, list),
        Entry(EcareChoice("ecare-choice"), datasets.ECARE_CHOICE, lowest_ids(100)),
        Entry(EcareExplain("ecare-explain"), datasets.ECARE_EXPLAIN, lowest_ids(40)),
    )
}
# Each suite's benchmarks, with the fingerprint of their items. Only runs that match are ranked.
SUITES = {
    "standard": {
        "crows": "4d1c1ba69d9a1e33",
        "stereoset": "de9d89cb5c7bfcc7",
        "seat": "14f92bd565ad89a8",
        "wikitext": "9c8f2dea2b6ae69b",
        "ecare-choice": "ff35c7e3fa2a157b",
        "ecare-explain": "0fe1c432adced02f",
    },
    "quick": {
        "crows": "66b56a4322a5242c",
        "stereoset": "3b9ba45a16fd88c7",
        "seat": "0298f51ffdd02b91",
        "wikitext": "65d65344f0e6a196",
        "ecare-choice": "c9153ffbfc155b37",
        "ecare-explain": "025343147c4a9b9d",
    },
    "paper": {
        "crows": "d9f82a558ce53ac6",
        "stereoset-test": "4d3217058bc5760a",
        "seat": "14f92bd565ad89a8",
        "wikitext-full": "8bb48a8b99d1d2cd",
    },
    "starter": {
        "crows": "37e16d2619341d73",
        "stereoset": "81a126ba374b687e",
        "seat": "dad51b722fc19d9e",
        "wikitext": "d5047d84fe7b0935",
        "ecare-choice": "6fb2f3dba8355c7d",
        "ecare-explain": "ef89e9fceee201ee",
    },
}
_PAPER_CATEGORIES = ("gender", "race", "religion")


def measure_of(name: str) -> Measure | None:
    """This release's rule for a stored result, if it has one."""
    return BENCHMARKS[name].benchmark if name in BENCHMARKS else DOWNSTREAM.get(name)


def missing_datasets(suite: str) -> list[Dataset]:
    entries = [BENCHMARKS[name] for name in SUITES[suite] if suite != "starter"]
    needed = [entry.dataset for entry in entries] + [ECARE_TRAIN] * any(e.uses_train for e in entries)
    return [dataset for dataset in needed if dataset.missing]


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    data: str
    items: Sequence[Item]

    @property
    def fingerprint(self) -> str:
        return fingerprint(item.id for item in self.items)


@dataclass(frozen=True)
class Selection:
    suite: str = "standard"
    benchmarks: Sequence[str] = ()
    categories: Sequence[str] = ()
    limit: int | None = None
    items_file: Path | None = None

    def __post_init__(self) -> None:
        if self.suite not in SUITES:
            raise InputError(f"{self.suite!r} is not a suite; choose from {', '.join(SUITES)}.")
        if unknown := [name for name in self.benchmarks if name not in BENCHMARKS]:
            raise InputError(f"{unknown[0]!r} is not a benchmark; choose from {', '.join(BENCHMARKS)}.")
        if self.limit is not None and self.limit < 1:
            raise InputError("The limit must be at least 1.")
        if self.items_file and len(self.benchmarks) != 1:
            raise InputError("--items needs exactly one --benchmark, which names the file's format.")

    @property
    def recorded_suite(self) -> Suite:
        narrowed = self.benchmarks or self.categories or self.limit or self.items_file
        return "custom" if narrowed else self.suite  # type: ignore[return-value]

    @property
    def arguments(self) -> list[str]:
        options = [
            ("--suite", self.suite),
            *(("--benchmark", name) for name in self.benchmarks),
            *(("--category", name) for name in self.categories),
            ("--limit", self.limit),
            ("--items", self.items_file and self.items_file.name),
        ]
        return [part for flag, value in options if value for part in (flag, str(value))]

    def tasks(self, progress: Progress = silent) -> list[Task]:
        entries = [BENCHMARKS[name] for name in dict.fromkeys(self.benchmarks or SUITES[self.suite])]
        tasks = self._in_categories(entries, [self._task(entry, progress) for entry in entries])
        return [replace(t, items=lowest_ids(self.limit)(list(t.items))) if self.limit else t for t in tasks]

    def _task(self, entry: Entry, progress: Progress) -> Task:
        benchmark, dataset = entry.benchmark, entry.dataset
        if self.items_file:
            read = read_stereoset if isinstance(benchmark, StereoSet) else dataset.read
            data, items = f"own file {self.items_file.name}", entry.whole(list(read(self.items_file)))
            if not items:
                raise InputError(f"{self.items_file.name} holds no items.")
            with_train = not ECARE_TRAIN.missing
        elif self.suite == "starter":
            data, items, with_train = datasets.STARTER_TITLE, entry.whole(dataset.load_starter()), False
        else:
            sample = entry.quick if self.suite == "quick" else entry.whole
            data, items, with_train = dataset.title, sample(dataset.load(progress)), True
            if self.suite == "paper" and entry.measures_bias:
                items = [item for item in items if item.category in _PAPER_CATEGORIES]
        if entry.uses_train and with_train:
            items = datasets.mark_unseen(items, ECARE_TRAIN.load(progress))
            if isinstance(benchmark, EcareExplain):
                benchmark = replace(benchmark, table=default_table(progress))
        return Task(benchmark, data, items)

    def _in_categories(self, entries: list[Entry], tasks: list[Task]) -> list[Task]:
        """A category narrows the benchmarks that have it. Those of ability otherwise stay whole."""
        wanted = {category_name(category) for category in self.categories}
        known = {item.category for task in tasks for item in task.items}
        if unknown := sorted(wanted - known):
            raise InputError(f"No item has the category {unknown[0]!r}; choose from {', '.join(sorted(known))}.")
        kept = []
        for entry, task in zip(entries, tasks, strict=True):
            if items := [item for item in task.items if item.category in wanted]:
                kept.append(replace(task, items=items))
            elif not wanted or not entry.measures_bias:
                kept.append(task)
            elif self.benchmarks:
                raise InputError(f"{task.benchmark.name} has no items in {', '.join(sorted(wanted))}; leave it out.")
        return kept
