"""Where a scatter plot's labels go, so that none covers another or a point. Sizes are in pixels."""

from collections.abc import Sequence
from itertools import product

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, bottom, right, top
LETTER, LINE, MARKER = 6.5, 14, 6


def place_labels(points: Sequence[Point], labels: Sequence[str]) -> list[str | None]:
    """Plotly's `textposition` for each label, or None where there is no room. Earlier labels choose first."""
    taken: list[Box] = [(x - MARKER, y - MARKER, x + MARKER, y + MARKER) for x, y in points]
    places: list[str | None] = []
    for (x, y), label in zip(points, labels, strict=True):
        width = LETTER * len(label)
        bottoms = {"top": y + MARKER, "bottom": y - MARKER - LINE}
        lefts = {"right": x + MARKER, "left": x - MARKER - width}
        boxes = {
            f"{level} {side}": (left, bottom, left + width, bottom + LINE)
            for (level, bottom), (side, left) in product(bottoms.items(), lefts.items())
        }
        place = next((name for name, box in boxes.items() if not any(_overlap(box, other) for other in taken)), None)
        places.append(place)
        taken += [boxes[place]] if place else []
    return places


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
