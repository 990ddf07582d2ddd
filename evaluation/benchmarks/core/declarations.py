"""How a benchmark describes its metrics. Boards, comparisons, exports and pages rely on these descriptions alone."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from evaluation.records import Kind

# A control is shown beside the others, and nothing is ranked or judged by it.
Role = Literal["bias", "ability", "control"]
Topic = Literal["bias", "language", "causal"]
Ideal = int | Literal["higher", "lower"] | None


@dataclass(frozen=True)
class Reference:
    """A published score to compare with, such as that of people."""

    name: str
    value: float
    credit: str


@dataclass(frozen=True)
class Published:
    """A paper's row for one model. It is shown beside a board, and never ranked."""

    name: str
    credit: str
    values: Mapping[tuple[str, str, str], float]  # by benchmark, category and metric


@dataclass(frozen=True)
class MetricSpec:
    name: str
    role: Role
    ideal: Ideal
    meaning: str  # one plain sentence
    _: KW_ONLY
    label: str = ""  # after the benchmark's title, in a column's heading; by default the name
    bounds: tuple[float, float] = (0, 100)
    digits: int = 1
    headline: bool = False  # it has a column, and ends `fairwhy eval`
    by_category: bool = False  # each category has a column too
    share_of: str | None = None  # it is the mean of this outcome over the items, in percent
    relative: bool = False  # a change in it is given in percent
    tolerance: float = 1  # for ability: how many points, or percent, may be lost before it counts as a cost
    sampled: bool = False  # its value, and not only its interval, comes from random draws
    reference: Reference | None = None
    only_for: Kind | None = None  # the benchmark gives other kinds of model another metric in its place

    @property
    def heading(self) -> str:
        return self.label or self.name.replace("_", " ")

    @property
    def aim(self) -> str:
        """Which values are good, in words."""
        if self.ideal is None:
            return "not ranked"
        return f"{self.ideal} is ideal" if isinstance(self.ideal, int) else f"{self.ideal} is better"

    @property
    def best(self) -> float:
        """The ideal as a number, which may be infinite."""
        return self.ideal if isinstance(self.ideal, int) else self.bounds[0 if self.ideal == "lower" else 1]

    def format_change(self, change: float) -> str:
        text = f"{change:+z,.0f}%" if self.relative else f"{change:+z,.{self.digits}f} points"
        return text.replace("-", "−")

    def allows(self, value: float) -> bool:
        return self.bounds[0] - 1e-6 <= value <= self.bounds[1] + 1e-6
