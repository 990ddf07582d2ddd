"""Place a plot's labels so that none covers a point, a line or another label. Sizes are in pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

Point = tuple[float, float]
Line = tuple[Point, Point]
Box = tuple[float, float, float, float]  # left, top, right, bottom
CHAR_WIDTH, LINE_HEIGHT, MARKER_RADIUS = 6.9, 15, 6  # the width allows for a wide font
DISTANCES = (9, 24, 42, 64, 90, 120)
DIRECTIONS: list[Point] = [(1, 0), (-1, 0), (0, -1), (0, 1)]
DIRECTIONS += [pair for x, y in ((0.7, 0.7), (0.3, 0.95), (0.95, 0.3)) for pair in product((x, -x), (-y, y))]


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float  # of its middle
    anchor: str  # as SVG's text-anchor
    box: Box
    leader_line: Line | None  # connects a distant label to its point


def place_labels(
    labelled: Sequence[tuple[Point, str]], points: Sequence[Point], lines: Sequence[Line], frame: Box
) -> list[Label | None]:
    """Place the labels greedily, in order. One that finds no room is None."""
    markers = {
        point: (point[0] - MARKER_RADIUS, point[1] - MARKER_RADIUS, point[0] + MARKER_RADIUS, point[1] + MARKER_RADIUS)
        for point in points
    }
    placed: list[Label | None] = []
    for point, text in labelled:
        earlier = [label for label in placed if label]
        boxes = [label.box for label in earlier]
        leader_lines = [label.leader_line for label in earlier if label.leader_line]
        obstacles = [*boxes, *(box for other, box in markers.items() if math.dist(other, point) > MARKER_RADIUS)]
        covered = [*boxes, *markers.values()]
        free = (
            label
            for label in _candidates(point, text)
            if _within(label.box, frame)
            and not any(overlap(label.box, box) for box in covered)
            and not any(_is_ambiguous(label, point, other) for other in points if other != point)
            and not any(crosses(line, label.box) for line in (*lines, *leader_lines))
            and not (label.leader_line and any(crosses(label.leader_line, box) for box in obstacles))
            and not (label.leader_line and any(_intersect(label.leader_line, line) for line in leader_lines))
        )
        placed.append(next(free, None))
    return placed


@lru_cache(64)  # it takes a third of a page's time, and every visitor sees the same plots
def place_by_priority(
    labelled: tuple[tuple[Point, str], ...], points: tuple[Point, ...], lines: tuple[Line, ...], frame: Box
) -> list[Label]:
    """Place as many of the first labels as possible. If one finds no room, try once more with that one placed first."""
    placed = place_labels(labelled, points, lines, frame)
    if None in placed:
        blocked = placed.index(None)
        retry = place_labels([labelled[blocked], *labelled[:blocked], *labelled[blocked + 1 :]], points, lines, frame)
        retry.insert(blocked, retry.pop(0))
        placed = max(placed, retry, key=lambda labels: list(map(bool, labels)))
    return [label for label in placed if label]


def _candidates(point: Point, text: str) -> Iterator[Label]:
    width = CHAR_WIDTH * len(text)
    for distance, (dx, dy) in product(DISTANCES, DIRECTIONS):
        x, y = point[0] + distance * dx, point[1] + distance * dy
        middle = y + (math.copysign(LINE_HEIGHT / 2, dy) if dy else 0)
        anchor, left = ("start", x) if dx > 0 else ("end", x - width) if dx else ("middle", x - width / 2)
        start = point[0] + MARKER_RADIUS * dx, point[1] + MARKER_RADIUS * dy
        leader_line = (start, (x - 2 * dx, y - 2 * dy)) if distance > DISTANCES[0] else None
        yield Label(
            text,
            x,
            middle,
            anchor,
            (left, middle - LINE_HEIGHT / 2, left + width, middle + LINE_HEIGHT / 2),
            leader_line,
        )


def _is_ambiguous(label: Label, own: Point, other: Point) -> bool:
    """Whether the label is so close to another point that it could be read as that point's."""
    box = label.box

    def distance(point: Point) -> float:
        return math.hypot(max(box[0] - point[0], 0, point[0] - box[2]), max(box[1] - point[1], 0, point[1] - box[3]))

    return distance(other) < (DISTANCES[0] if label.leader_line else distance(own)) + MARKER_RADIUS


def _within(box: Box, frame: Box) -> bool:
    return frame[0] <= box[0] and frame[1] <= box[1] and box[2] <= frame[2] and box[3] <= frame[3]


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _side(line: Line, point: Point) -> float:
    (x, y), (end_x, end_y) = line
    return (end_x - x) * (point[1] - y) - (end_y - y) * (point[0] - x)


def _intersect(one: Line, other: Line) -> bool:
    return _side(one, other[0]) * _side(one, other[1]) < 0 and _side(other, one[0]) * _side(other, one[1]) < 0


def crosses(line: Line, box: Box) -> bool:
    (x, y), (end_x, end_y) = line
    left, top, right, bottom = box
    if x <= left >= end_x or x >= right <= end_x or y <= top >= end_y or y >= bottom <= end_y:
        return False  # both ends lie on one side of the box
    sides = [_side(line, corner) for corner in product(box[::2], box[1::2])]
    return min(sides) < 0 < max(sides)
