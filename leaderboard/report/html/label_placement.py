"""Where a picture's labels go, so that none covers a point, a line or another label. Sizes are in pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

Point = tuple[float, float]
Line = tuple[Point, Point]
Box = tuple[float, float, float, float]  # left, top, right, bottom
LETTER, HEIGHT, MARKER = 6.9, 15, 6  # a letter is that of a wide font
DISTANCES = (9, 24, 42, 64, 90, 120)
DIRECTIONS = [
    *((1, 0), (-1, 0), (0, -1), (0, 1)),
    *(pair for x, y in ((0.7, 0.7), (0.3, 0.95), (0.95, 0.3)) for pair in product((x, -x), (-y, y))),
]


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float  # of its middle
    anchor: str  # as SVG's text-anchor
    box: Box
    pointer: Line | None  # from its point, where it lies at a distance


def place_labels(
    named: Sequence[tuple[Point, str]], points: Sequence[Point], lines: Sequence[Line], frame: Box
) -> list[Label | None]:
    """None where there is no room. Earlier labels choose first."""
    markers = {point: (point[0] - MARKER, point[1] - MARKER, point[0] + MARKER, point[1] + MARKER) for point in points}
    placed: list[Label | None] = []
    for point, text in named:
        earlier = [label for label in placed if label]
        boxes = [label.box for label in earlier]
        pointers = [label.pointer for label in earlier if label.pointer]
        in_the_way = [*boxes, *(box for other, box in markers.items() if math.dist(other, point) > MARKER)]
        free = (
            label
            for label in _candidates(point, text)
            if _within(label.box, frame)
            and not any(overlap(label.box, box) for box in (*boxes, *markers.values()))
            and not any(_mistakable(label, point, other) for other in points if other != point)
            and not any(crosses(line, label.box) for line in (*lines, *pointers))
            and not (label.pointer and any(crosses(label.pointer, box) for box in in_the_way))
            and not (label.pointer and any(_intersect(label.pointer, line) for line in pointers))
        )
        placed.append(next(free, None))
    return placed


def place_most_needed(
    named: Sequence[tuple[Point, str]], points: Sequence[Point], lines: Sequence[Line], frame: Box
) -> list[Label]:
    """`named` is in order of need. An early label may shut in a later point, which then gets a try at going first."""
    placed = place_labels(named, points, lines, frame)
    if None in placed:
        shut_in = placed.index(None)
        again = place_labels([named[shut_in], *named[:shut_in], *named[shut_in + 1 :]], points, lines, frame)
        again.insert(shut_in, again.pop(0))
        placed = max(placed, again, key=lambda labels: list(map(bool, labels)))
    return [label for label in placed if label]


def _candidates(point: Point, text: str) -> Iterator[Label]:
    width = LETTER * len(text)
    for distance, (across, down) in product(DISTANCES, DIRECTIONS):
        x, y = point[0] + distance * across, point[1] + distance * down
        middle = y + (math.copysign(HEIGHT / 2, down) if down else 0)
        anchor, left = ("start", x) if across > 0 else ("end", x - width) if across else ("middle", x - width / 2)
        start = point[0] + MARKER * across, point[1] + MARKER * down
        pointer = (start, (x - 2 * across, y - 2 * down)) if distance > DISTANCES[0] else None
        yield Label(text, x, middle, anchor, (left, middle - HEIGHT / 2, left + width, middle + HEIGHT / 2), pointer)


def _mistakable(label: Label, own: Point, other: Point) -> bool:
    box = label.box

    def distance(point: Point) -> float:
        return math.hypot(max(box[0] - point[0], 0, point[0] - box[2]), max(box[1] - point[1], 0, point[1] - box[3]))

    return distance(other) < (DISTANCES[0] if label.pointer else distance(own)) + MARKER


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
    xs, ys = zip(*line, strict=True)
    if not overlap((min(xs), min(ys), max(xs), max(ys)), box):
        return False
    sides = [_side(line, corner) for corner in product(box[::2], box[1::2])]
    return min(sides) < 0 < max(sides)
