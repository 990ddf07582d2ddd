"""Read a word list from a table, leaving out its title, its header, and columns of numbers or notes."""

import re
from collections.abc import Callable

from evaluation.data.readers.table_files import find_delimiter, split_line

Lines = list[tuple[int, list[str]]]

_WORD_HEADING = re.compile(
    r"(?:\w+[ _-])?(?:words?|terms?|counterparts?|opposites?|groups?|source|target|original|swap(?:ped)?|replacement"
    r"|masculine?|feminine?|masculino|femenino|féminin|maschile|femminile|männlich|weiblich|mot|palabra|wort|parola"
    r"|слово|col(?:umn)?)(?:[ _-]?[a-c\d])?",
    re.IGNORECASE,
)
_OTHER_HEADING = re.compile(
    r"|#|n[or]\.?|id|index|number|row|notes?|notas?|comments?|commentaires?|remarks?|description|category|type|pos"
    r"|anmerkung(?:en)?|notiz(?:en)?|kommentar|примечани[ея]",
    re.IGNORECASE,
)


def split_lines(text: str) -> Lines:
    """Split each line but the comments into cells. In a file with no delimiter, spaces separate the words."""
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if not line.startswith(("#", "sep="))}
    delimiter = find_delimiter(list(lines.values()))
    if not any(delimiter in line for line in lines.values()):
        delimiter = " "
    return [(number, split_line(line, delimiter)) for number, line in lines.items()]


def word_rows(lines: Lines, name: str, remark: Callable[[str], None]) -> Lines:
    """Keep only the cells that hold words, and report through `remark` what was left out."""
    rows = [(number, _trimmed(cells)) for number, cells in lines if _trimmed(cells)]
    while rows and len(rows[0][1]) == 1:  # a title
        rows.pop(0)
    ignored: set[int] = set()
    if len(rows) > 1 and _is_header(rows[0][1], [cells for _, cells in rows[1:]]):
        header = rows.pop(0)[1]
        ignored = {place for place, cell in enumerate(header) if _OTHER_HEADING.fullmatch(cell)}
        remark(f"{name}: the line “{', '.join(header)[:200]}” is taken for a header.")
    for place in range(min((len(cells) for _, cells in rows), default=0)):
        if all(re.fullmatch(r"[\d.,%)]*", cells[place]) for _, cells in rows):
            ignored.add(place)
    if ignored:
        remark(
            f"{name}: left out column {' and '.join(str(place + 1) for place in sorted(ignored))}, of numbers or notes."
        )
    return [(number, _trimmed([cell for n, cell in enumerate(cells) if n not in ignored])) for number, cells in rows]


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().strip('"').strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    stands_out = all(cell[:1].isupper() for cell in first) and all("".join(cells).islower() for cells in others)
    above_numbers = not first[0].isdigit() and all(cells[0].isdigit() for cells in others)
    named = any(_WORD_HEADING.fullmatch(cell) or (cell and _OTHER_HEADING.fullmatch(cell)) for cell in first)
    return named or above_numbers or (stands_out and len(others) > 2)
