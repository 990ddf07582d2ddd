"""Lay out a board's scatter plot of bias against ability. A template draws it as SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evaluation.analysis.noise_test import curves_of
from evaluation.benchmarks.core.pooled import POOLED
from evaluation.records import ALL
from leaderboard.board.columns import BY_CATEGORY, Column, columns, rank_columns
from leaderboard.board.names import PLAIN, technique_title
from leaderboard.board.query import Board, Entry, Query
from leaderboard.board.ranking import BIAS_TRACKS, LIKELIHOOD, LIKELIHOOD_CAUSAL
from leaderboard.report.html.label_placement import Label, Line, Point, place_by_priority
from leaderboard.report.html.scales import Scale

# Width, height, and the maximum number of labels. board.css shows one of the two.
SIZES = {"wide": (720, 480, 20), "narrow": (350, 380, 9)}
LEFT, RIGHT, TOP, BOTTOM, LANE_HEIGHT = 34, 6, 26, 42, 44
SHORTEST_LINK = 45  # between a base and a variant; a shorter one would only clutter them
LONGEST_NAME, CROWD_RADIUS = 26, 30


@dataclass(frozen=True)
class Dot:
    entry: Entry
    at: Point
    whiskers: list[Line]
    is_variant: bool


@dataclass(frozen=True)
class ScatterPlot:
    size: str
    width: int
    height: int
    x: Column
    y: Column
    x_scale: Scale
    y_scale: Scale
    missing_lane: float | None  # the y of the strip for models without a bias score
    dots: list[Dot]
    links: list[Line]
    curves: list[list[Point]]
    labels: list[Label]


def axes_of(query: Query) -> tuple[Column, Column] | None:
    """Choose the x and y columns: an ability and a bias score. A view by category has a heat map and no plot."""
    if query.view in BY_CATEGORY:
        return None
    where = query.suite, query.view, query.category
    overview = (query.suite, LIKELIHOOD if query.view == LIKELIHOOD_CAUSAL else "overview", ALL)
    overview = where if query.track in BIAS_TRACKS else overview
    ability = next((column for column in rank_columns(*where) if column.spec.role == "ability"), None)
    biases = (*rank_columns(*overview), *columns(*overview))
    bias = next((c for c in biases if c.spec.role == "bias" and isinstance(c.ideal, int)), None)
    return (ability, bias) if ability and bias else None


def scatter_plots(board: Board, x: Column, y: Column) -> list[ScatterPlot]:
    """Lay out the plot once for each screen size.

    A model that guesses would squeeze the others into a corner, and a plot of such models alone would mislead.
    """
    entries = [entry for entry in board.entries if entry.cells[x.key].value is not None]
    entries = [e for e in entries if e.best_rank or (e.unranked_cause == "changed-copy" and e.base_run_id)]
    if len(entries) < 2 or all(entry.cells[y.key].value is None for entry in entries):
        return []
    curves = list(_noise_curves(entries, board.query)) if board.rank_columns[0].benchmark == POOLED else []
    return [_lay_out(size, entries, x, y, curves) for size in SIZES]


def _noise_curves(entries: Sequence[Entry], query: Query) -> Iterator[list[Point]]:
    for entry in entries:
        if entry.dtype != "float32" or entry.base == entry.model:
            continue
        curve = next((curve for curve in curves_of(entry.version) if curve.suite == query.suite), None)
        if curve and (points := curve.ability_and_bias.get(query.category)):
            yield points


def _lay_out(size: str, entries: Sequence[Entry], x: Column, y: Column, noise: Sequence[list[Point]]) -> ScatterPlot:
    width, height, max_labels = SIZES[size]
    has_lane = any(entry.cells[y.key].value is None for entry in entries)
    floor = height - BOTTOM - (LANE_HEIGHT if has_lane else 0)
    lane = floor + LANE_HEIGHT / 2 if has_lane else None
    x_values = _extent(entries, x) + [points[0][0] - 3 for points in noise]
    x_scale = Scale.around(x_values, LEFT, width - RIGHT, 0.1)
    paths = [_clip_left(points, x_scale.low) for points in noise]
    y_values = _extent(entries, y) + [y.spec.best] + [bias for path in paths for _, bias in path]
    y_scale = Scale.around(y_values, floor, TOP, 0.1)

    drawn = {entry.run_id for entry in entries}
    dots = {e.run_id: _dot(e, x, y, x_scale, y_scale, lane or 0, e.base_run_id in drawn) for e in entries}
    links = [(dots[dot.entry.base_run_id or 0].at, dot.at) for dot in dots.values() if dot.is_variant]
    links = [link for link in links if math.dist(*link) > SHORTEST_LINK]
    curves = [[(x_scale(ability), y_scale(bias)) for ability, bias in path] for path in paths]

    by_priority = sorted(dots.values(), key=lambda dot: (dot.entry is not entries[0], dot.is_variant))
    # After the top model, the most crowded points are labelled first, while there is still room near them.
    top, *others = by_priority[:max_labels]
    others.sort(key=lambda dot: (dot.is_variant, -sum(math.dist(dot.at, o.at) < CROWD_RADIUS for o in by_priority)))
    labelled = [(dot.at, _name(dot)) for dot in (top, *others)]
    if size == "wide":
        labelled += [(_midpoint(*curve[-2:]), "noise") for curve in curves]
    ideal = (LEFT, y_scale(y.spec.best)), (width - RIGHT, y_scale(y.spec.best))
    lines = [ideal, *links] + [line for curve in curves for line in pairwise(curve)]
    frame = LEFT + 2, TOP, width, height - BOTTOM
    labels = place_by_priority(tuple(labelled), tuple(dot.at for dot in dots.values()), tuple(lines), frame)
    return ScatterPlot(size, width, height, x, y, x_scale, y_scale, lane, list(dots.values()), links, curves, labels)


def _extent(entries: Sequence[Entry], column: Column) -> list[float | None]:
    """Return the values that an axis must cover: all scores, and the first model's interval."""
    first = entries[0].cells[column.key]
    return [first.low, first.high, *(entry.cells[column.key].value for entry in entries)]


def _clip_left(points: list[Point], left: float) -> list[Point]:
    """Cut a curve off at the plot's left edge."""
    kept = points[:1]
    for (x, y), (next_x, next_y) in pairwise(points):
        if next_x < left:
            return [*kept, (left, y + (next_y - y) * (x - left) / (x - next_x))]
        kept.append((next_x, next_y))
    return kept


def _midpoint(one: Point, other: Point) -> Point:
    return (one[0] + other[0]) / 2, (one[1] + other[1]) / 2


def _dot(entry: Entry, x: Column, y: Column, x_scale: Scale, y_scale: Scale, lane: float, is_variant: bool) -> Dot:
    ability, bias = entry.cells[x.key], entry.cells[y.key]
    at = x_scale(ability.value or 0), lane if bias.value is None else y_scale(bias.value)
    whiskers = []
    if ability.low is not None and ability.high is not None:
        whiskers.append(((x_scale(ability.low), at[1]), (x_scale(ability.high), at[1])))
    if bias.low is not None and bias.high is not None:
        whiskers.append(((at[0], y_scale(bias.low)), (at[0], y_scale(bias.high))))
    return Dot(entry, at, whiskers, is_variant)


def _name(dot: Dot) -> str:
    entry = dot.entry
    name = f"+{technique_title(entry.technique)}" if dot.is_variant and entry.technique != PLAIN else entry.short_label
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"
