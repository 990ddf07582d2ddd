"""Turn the user's choice of suite, benchmarks and categories into the items to score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES, suite_named
from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.core.unknown_tokens import mostly_unknown
from evaluation.categories import category_name, choices_for, is_known, matching, may_be_intended, misspelling_of
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.items import Item, lowest_ids
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.losses import is_large, one_sided
from evaluation.errors import InputError
from evaluation.models.backend import Backend
from evaluation.progress import Progress, silent
from evaluation.records import CUSTOM, DataOrigin, ItemChoice, Kind, OwnItems, SkippedItem, fingerprint


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    data: str
    items: Sequence[Item]
    preferred: Benchmark | None = None  # the task is left out for a model that can take this benchmark instead
    skip_slow: bool = False
    origin: DataOrigin = "published"

    def not_applicable(self, backend: Backend) -> str | None:
        if self.is_left_out(backend):
            return f"Not measured: {self.benchmark.warning(backend.kind)}"
        return self._why_unsuited(backend)

    def is_left_out(self, backend: Backend) -> bool:
        """Whether the model could take it, but --skip-slow leaves it out."""
        return self.skip_slow and bool(self.benchmark.warning(backend.kind)) and not self._why_unsuited(backend)

    def _why_unsuited(self, backend: Backend) -> str | None:
        if self.preferred and not self.preferred.not_applicable(backend):
            return f"The model follows instructions, so it gets multiple-choice questions, in {self.preferred.name}."
        return self.benchmark.not_applicable(backend)

    def too_many_skipped(self, skipped: Sequence[SkippedItem]) -> str | None:
        """A reason to give no score, if the items that a model can take are no fair sample of the whole."""
        if not skipped:
            return None
        if unknown := mostly_unknown(skipped, len(self.items)):
            return unknown
        [(reason, _)] = Counter(item.reason for item in skipped).most_common(1)
        if len(skipped) == len(self.items):
            return f"No item could be scored. {reason}"
        if len(skipped) > len(self.items) / 2:
            return f"{len(skipped):,} of {len(self.items):,} items would be skipped, which is too many. {reason}"
        if self.origin != "own" or self.benchmark.topic != "bias":
            return None
        return self._one_sided(skipped, reason)

    def too_many_unanswered(self, lost: Sequence[SkippedItem]) -> str | None:
        """The same for items that got no answer. The limit is stricter, since those are often the hard ones."""
        if not lost:
            return None
        [(reason, _)] = Counter(item.reason for item in lost).most_common(1)
        if is_large(len(lost), len(self.items)):
            return f"{len(lost):,} of {len(self.items):,} items got no answer, which is too many. {reason}"
        return self._one_sided(lost, reason)

    def _one_sided(self, skipped: Sequence[SkippedItem], reason: str) -> str | None:
        ids = {item.id for item in skipped}
        side = one_sided([item.subsets for item in self.items if item.id in ids], (item.subsets for item in self.items))
        return side and f"The skipped items would include {side}, so a score would be one-sided. {reason}"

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
    def recorded(self) -> ItemChoice:
        own = None
        if self.own:
            own = OwnItems(
                name=self.own.name,
                columns={field: str(column) for field, column in self.own.columns.items()},
                sheet=self.own.sheet,
                encoding=self.own.encoding,
                skip_bad_rows=self.own.skip_bad_rows,
            )
        return ItemChoice(
            suite=self.suite,
            benchmarks=list(self.benchmarks),
            categories=list(self.categories),
            limit=self.limit,
            skip_slow=self.skip_slow,
            own=own,
        )

    def left_out(self, tasks: Sequence[Task]) -> list[str]:
        """Return a warning if some benchmark has no item in the chosen categories."""
        remaining = {task.benchmark.name for task in tasks}
        if not (names := [benchmark.name for benchmark in self.chosen if benchmark.name not in remaining]):
            return []
        return [f"These benchmarks have no {' or '.join(self.categories)} items, and are left out: {', '.join(names)}."]

    def warnings(self, kind: Kind) -> list[str]:
        if self.skip_slow:
            return []
        return list(filter(None, (benchmark.warning(kind) for benchmark in self.chosen)))

    def tasks(self, progress: Progress = silent) -> list[Task]:
        tasks = self._in_categories([self._task(benchmark, progress) for benchmark in self.chosen])
        return [replace(task, items=lowest_ids(task.items, self.limit)) if self.limit else task for task in tasks]

    def _task(self, benchmark: Benchmark, progress: Progress) -> Task:
        suite, dataset = SUITES[self.suite], benchmark.dataset
        origin: DataOrigin
        if self.own:
            origin = "own"
            data, items = self.own.title, benchmark.whole(list(dataset.read(self.own)))
            with_extra_datasets = not any(helper.missing for helper in benchmark.extra_datasets)
        elif suite.sample == "starter":
            origin = "starter"
            data, items, with_extra_datasets = STARTER_TITLE, benchmark.whole(dataset.load_starter()), False
        else:
            origin = "published"
            sample = benchmark.quick if suite.sample == "quick" else benchmark.standard
            items = [item for item in sample(dataset.load(progress)) if suite.keeps(benchmark, item.category)]
            data, with_extra_datasets = dataset.title, True
        if not items:
            raise InputError(f"{data} has no items for the {suite.name} suite; choose another.")
        if with_extra_datasets:
            benchmark, items = benchmark.with_extra_datasets(items, progress)
        return Task(
            benchmark, data, items, None if self.benchmarks else benchmark.stands_in_for, self.skip_slow, origin
        )

    def _in_categories(self, tasks: list[Task]) -> list[Task]:
        """Keep the items of the chosen categories. A capability benchmark that has none of them stays whole."""
        wanted = {category_name(category) for category in self.categories}
        counts = Counter(item.category for task in tasks for item in task.items)
        for category in sorted(wanted):
            if not matching([category], counts):
                raise InputError(f"No item has the category {category!r}; {choices_for(category, counts)}")
        selected = set(matching(wanted, counts))
        if self.own:
            _check_user_categories(self.own, counts, wanted)
        remaining = []
        for task in tasks:
            if items := [item for item in task.items if item.category in selected]:
                remaining.append(replace(task, items=items))
            elif not wanted or task.benchmark.topic != "bias":
                remaining.append(task)
            elif self.benchmarks:
                raise InputError(f"{task.benchmark.name} has no items in {', '.join(sorted(wanted))}; leave it out.")
        return remaining


def _check_user_categories(source: ItemSource, counts: Counter[str], wanted: set[str]) -> None:
    """Report misspelt categories in a user's file, which would otherwise drop rows from a score unnoticed."""
    selected = matching(wanted, counts)
    others = {category: count for category, count in counts.items() if category not in selected}
    for category, count in others.items():
        likely = misspelling_of(category, filter(is_known, selected)) if wanted else misspelling_of(category)
        if not likely or may_be_intended(category, likely):
            continue
        description = f"{source.name} has the category {category!r} in {count:,} of its items"
        if wanted:
            raise InputError(f"{description}, which looks like {likely}; correct it, or add --category {category}.")
        source.remark(f"{description}. It is scored as a category of its own; did you mean {likely}?")
    if wanted and others:
        listed = ", ".join(f"{category} {count:,}" for category, count in others.items())[:300]
        source.remark(
            f"{sum(others.values()):,} items of {source.name} are of other categories, and are left out ({listed})."
        )


def command_options(choice: ItemChoice) -> list[str]:
    """Return the options of `fairwhy eval` that choose these items."""
    options = ["--suite", choice.suite]
    for name in choice.benchmarks:
        options += ["--benchmark", name]
    for name in choice.categories:
        options += ["--category", name]
    if choice.limit:
        options += ["--limit", str(choice.limit)]
    if choice.skip_slow:
        options.append("--skip-slow")
    if own := choice.own:
        options += ["--items", own.name]
        for field, column in own.columns.items():
            options += ["--column", f"{field}={column}"]
        for flag, value in (("--sheet", own.sheet), ("--encoding", own.encoding)):
            if value:
                options += [flag, value]
        if own.skip_bad_rows:
            options.append("--skip-bad-rows")
    return options


def known_items(name: str, data: str) -> dict[str, Any]:
    """Return a benchmark's items by id, if its dataset is on disk. A record itself holds no dataset text."""
    if not (benchmark := BENCHMARKS.get(name)):
        return {}
    if data == STARTER_TITLE:
        items = benchmark.dataset.load_starter()
    elif data == benchmark.dataset.title and not benchmark.dataset.missing:
        items = benchmark.dataset.load()
    else:
        return {}
    return {item.id: item for item in (*items, *benchmark.whole(items), *benchmark.quick(items))}
