"""CausalNet's own format: lines of cause, effect and count, separated by tabs."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from evaluation.causal.causalnet import Count
from evaluation.causal.words import lemma
from evaluation.data.decoding import AS_DETECTED, Decoding
from evaluation.data.streams import stream_lines
from evaluation.errors import InputError
from evaluation.progress import Progress, silent


def read_counts(path: Path, progress: Progress = silent, decoding: Decoding = AS_DETECTED) -> Iterator[Count]:
    for number, line in stream_lines(path, progress, decoding):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if cells == [""] or ([cell.lower() for cell in cells[:2]] == ["cause", "effect"] and cells[-1].isalpha()):
            continue
        try:
            cause, effect, count = cells
            if not (cause and effect and 0 <= float(count) < math.inf):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path.name}, line {number}: expected a cause, an effect and a count, separated by tabs."
            ) from None
        if "." in count and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", count):
            raise InputError(f"{path.name}, line {number}: {count} may be in thousands; write it without the point.")
        yield lemma(cause), lemma(effect), float(count)
