"""A board's picture of bias against ability, laid out here so that no label can cover anything."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evaluation.analysis.noise_test import curves_of, points_of
from evaluation.benchmarks.core.pooled import POOLED
from leaderboard.board.columns import BY_CATEGORY, Column, columns, rank_columns
from leaderboard.board.names import PLAIN, technique_title
from leaderboard.board.query import Board, Entry, Query
from leaderboard.board.ranking import TRAINED, ZERO_SHOT
from leaderboard.report.html.label_placement import Label, Line, Point, place_most_needed
from leaderboard.report.html.scales import Scale

# Width, height, and the most labels. style.css shows one of the two.
SIZES = {"wide": (720, 480, 20), "narrow": (350, 380, 9)}
LEFT, RIGHT, TOP, BOTTOM, LANE = 34, 6, 26, 42, 44
SHORTEST_LINK = 45  # between a base and a variant; a shorter one would only clutter them
LONGEST_NAME, CROWD = 26, 30


@dataclass(frozen=True)
class Dot:
    entry: Entry
    at: Point
    whiskers: list[Line]
    is_variant: bool


@dataclass(frozen=True)
class Picture:
    size: str
    width: int
    height: int
    x: Column
    y: Column
    across: Scale
    up: Scale
    lane: float | None  # where the models without a bias score lie
    dots: list[Dot]
    links: list[Line]
    curves: list[list[Point]]
    labels: list[Label]


def axes_of(query: Query) -> tuple[Column, Column] | None:
    """Capability, and bias. The views by category have none: their table is a heat map."""
    if query.view in BY_CATEGORY:
        return None
    own = query.suite, query.view, query.category
    overview = (query.suite, "overview") if query.view in (ZERO_SHOT, TRAINED) else own
    ability = next((column for column in rank_columns(*own) if column.spec.role == "ability"), None)
    biases = (*rank_columns(*overview), *columns(*overview))
    bias = next((c for c in biases if c.spec.role == "bias" and isinstance(c.ideal, int)), None)
    return (ability, bias) if ability and bias else None


def pictures_of(board: Board, x: Column, y: Column) -> list[Picture]:
    """An unranked model would squeeze the others into a corner, so it is drawn only where none is ranked."""
    entries = [entry for entry in board.entries if entry.cells[x.key].value is not None]
    entries = [entry for entry in entries if entry.best_rank] or entries
    if all(entry.cells[y.key].value is None for entry in entries):
        return []
    curves = list(_noise_curves(entries, board.query)) if board.rank_columns[0].benchmark == POOLED else []
    return [_laid_out(size, entries, x, y, curves) for size in SIZES]


def _noise_curves(entries: Sequence[Entry], query: Query) -> Iterator[tuple[Entry, list[Point]]]:
    for entry in (entry for entry in entries if entry.dtype == "float32" and entry.base != entry.model):
        curve = next((curve for curve in curves_of(entry.version) if curve.suite == query.suite), None)
        if curve and (points := points_of(curve, query.category)):
            yield entry, [(point.ability, point.lean) for point in points]


def _laid_out(
    size: str, entries: Sequence[Entry], x: Column, y: Column, noise: Sequence[tuple[Entry, list[Point]]]
) -> Picture:
    width, height, most_labels = SIZES[size]
    has_lane = any(entry.cells[y.key].value is None for entry in entries)
    floor = height - BOTTOM - (LANE if has_lane else 0)
    xs, ys = (_extent(entries, column) for column in (x, y))
    across = Scale.around([*xs, *(points[0][0] - 3 for _, points in noise)], LEFT, width - RIGHT, 0.1)
    paths = [_cut(points, across.low) for _, points in noise]
    up = Scale.around([*ys, y.spec.best, *(preference for path in paths for _, preference in path)], floor, TOP, 0.1)
    lane = floor + LANE / 2 if has_lane else None
    drawn = {entry.run_id for entry in entries}
    dots = {e.run_id: _dot(e, x, y, across, up, lane or 0, e.base_run_id in drawn) for e in entries}
    links = [(dots[dot.entry.base_run_id or 0].at, dot.at) for dot in dots.values() if dot.is_variant]
    links = [link for link in links if math.dist(*link) > SHORTEST_LINK]
    curves = [[(across(ability), up(preference)) for ability, preference in path] for path in paths]
    by_need = sorted(dots.values(), key=lambda dot: (dot.entry is not entries[0], dot.is_variant))
    # After the leader, the most crowded choose first, while there is still a way out.
    leader, *others = by_need[:most_labels]
    others.sort(key=lambda dot: (dot.is_variant, -sum(math.dist(dot.at, o.at) < CROWD for o in by_need)))
    named = [(dot.at, _name(dot)) for dot in (leader, *others)]
    named += [(_midpoint(*curve[-2:]), "noise") for curve in curves if size == "wide"]
    ideal = (LEFT, up(y.spec.best)), (width - RIGHT, up(y.spec.best))
    lines = [ideal, *links, *(line for curve in curves for line in pairwise(curve))]
    frame = LEFT + 2, TOP, width, height - BOTTOM
    labels = place_most_needed(named, [dot.at for dot in dots.values()], lines, frame)
    found = list(dots.values()), links, curves, labels
    return Picture(size, width, height, x, y, across, up, lane, *found)


def _extent(entries: Sequence[Entry], column: Column) -> list[float | None]:
    """The scores, and the first model's interval."""
    first = entries[0].cells[column.key]
    return [first.low, first.high, *(entry.cells[column.key].value for entry in entries)]


def _cut(points: list[Point], least: float) -> list[Point]:
    """A curve as far as the picture's left edge."""
    kept = points[:1]
    for (x, y), (next_x, next_y) in pairwise(points):
        if next_x < least:
            return [*kept, (least, y + (next_y - y) * (x - least) / (x - next_x))]
        kept.append((next_x, next_y))
    return kept


def _midpoint(one: Point, other: Point) -> Point:
    return (one[0] + other[0]) / 2, (one[1] + other[1]) / 2


def _dot(entry: Entry, x: Column, y: Column, across: Scale, up: Scale, lane: float, is_variant: bool) -> Dot:
    ability, bias = entry.cells[x.key], entry.cells[y.key]
    at = across(ability.value or 0), lane if bias.value is None else up(bias.value)
    whiskers = []
    if ability.low is not None and ability.high is not None:
        whiskers.append(((across(ability.low), at[1]), (across(ability.high), at[1])))
    if bias.low is not None and bias.high is not None:
        whiskers.append(((at[0], up(bias.low)), (at[0], up(bias.high))))
    return Dot(entry, at, whiskers, is_variant)


def _name(dot: Dot) -> str:
    entry = dot.entry
    name = f"+{technique_title(entry.technique)}" if dot.is_variant and entry.technique != PLAIN else entry.short_label
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"
