"""From what the user asked for to the items that are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES, suite_named
from evaluation.benchmarks.core.base import Benchmark
from evaluation.categories import category_name
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.items import Item, lowest_ids
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from evaluation.models.backend import Backend
from evaluation.progress import Progress, silent
from evaluation.records import CUSTOM, NOT_MEASURED, Kind, fingerprint


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    data: str
    items: Sequence[Item]
    unless: Benchmark | None = None  # it is left out for a model that this one takes
    skip_slow: bool = False

    def not_applicable(self, backend: Backend) -> str | None:
        if self.unless and not self.unless.not_applicable(backend):
            return f"The model follows instructions, so it is asked by letter, in {self.unless.name}."
        slow = self.benchmark.warning(backend.kind) if self.skip_slow else None
        return self.benchmark.not_applicable(backend) or (slow and f"{NOT_MEASURED}: {slow}")

    @property
    def fingerprint(self) -> str:
        return fingerprint(item.id for item in self.items)


@dataclass(frozen=True)
class Selection:
    suite: str = "standard"
    benchmarks: Sequence[str] = ()
    categories: Sequence[str] = ()
    limit: int | None = None
    own: ItemSource | None = None
    skip_slow: bool = False

    def __post_init__(self) -> None:
        suite_named(self.suite)
        if unknown := [name for name in self.benchmarks if name not in BENCHMARKS]:
            raise InputError(f"{unknown[0]!r} is not a benchmark; choose from {', '.join(BENCHMARKS)}.")
        if self.limit is not None and self.limit < 1:
            raise InputError("The limit must be at least 1.")
        if self.own and len(self.benchmarks) != 1:
            raise InputError("--items needs exactly one --benchmark, which names the file's format.")

    @property
    def chosen(self) -> list[Benchmark]:
        return [BENCHMARKS[name] for name in dict.fromkeys(self.benchmarks)] or list(SUITES[self.suite].benchmarks)

    @property
    def recorded_suite(self) -> str:
        return CUSTOM if self.benchmarks or self.categories or self.limit or self.own else self.suite

    @property
    def arguments(self) -> list[str]:
        options = [
            ("--suite", self.suite),
            *(("--benchmark", name) for name in self.benchmarks),
            *(("--category", name) for name in self.categories),
            ("--limit", self.limit),
        ]
        chosen = [part for flag, value in options if value for part in (flag, str(value))]
        return chosen + (["--skip-slow"] if self.skip_slow else []) + (self.own.arguments if self.own else [])

    def warnings(self, kind: Kind) -> list[str]:
        return [] if self.skip_slow else [warning for each in self.chosen if (warning := each.warning(kind))]

    def tasks(self, progress: Progress = silent) -> list[Task]:
        tasks = self._in_categories([self._task(benchmark, progress) for benchmark in self.chosen])
        return [replace(task, items=lowest_ids(task.items, self.limit)) if self.limit else task for task in tasks]

    def _task(self, benchmark: Benchmark, progress: Progress) -> Task:
        suite, dataset = SUITES[self.suite], benchmark.dataset
        if self.own:
            data, items = self.own.title, benchmark.whole(list(dataset.read(self.own)))
            with_helpers = not any(helper.missing for helper in benchmark.helpers)
        elif suite.sample == "starter":
            data, items, with_helpers = STARTER_TITLE, benchmark.whole(dataset.load_starter()), False
        else:
            sample = benchmark.quick if suite.sample == "quick" else benchmark.standard
            items = [item for item in sample(dataset.load(progress)) if suite.keeps(benchmark, item.category)]
            data, with_helpers = dataset.title, True
        if not items:
            raise InputError(f"{data} has no items for the {suite.name} suite; choose another.")
        if with_helpers:
            benchmark, items = benchmark.with_helpers(items, progress)
        return Task(benchmark, data, items, None if self.benchmarks else benchmark.stands_in_for, self.skip_slow)

    def _in_categories(self, tasks: list[Task]) -> list[Task]:
        """A category narrows the benchmarks that have it. Those of ability otherwise stay whole."""
        wanted = {category_name(category) for category in self.categories}
        known = {item.category for task in tasks for item in task.items}
        if unknown := sorted(wanted - known):
            raise InputError(f"No item has the category {unknown[0]!r}; choose from {', '.join(sorted(known))}.")
        kept = []
        for task in tasks:
            if items := [item for item in task.items if item.category in wanted]:
                kept.append(replace(task, items=items))
            elif not wanted or task.benchmark.topic != "bias":
                kept.append(task)
            elif self.benchmarks:
                raise InputError(f"{task.benchmark.name} has no items in {', '.join(sorted(wanted))}; leave it out.")
        return kept


def known_items(name: str, data: str) -> dict[str, Any]:
    """By id. A record holds no dataset's text, so it is looked up where the dataset is at hand."""
    if not (benchmark := BENCHMARKS.get(name)):
        return {}
    if data == STARTER_TITLE:
        items = benchmark.dataset.load_starter()
    elif data == benchmark.dataset.title and not benchmark.dataset.missing:
        items = benchmark.dataset.load()
    else:
        return {}
    return {item.id: item for item in (*items, *benchmark.whole(items), *benchmark.quick(items))}
