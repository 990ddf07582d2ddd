"""Read a word list from a table, leaving out its title, its header, and columns of numbers or notes."""

import re

from evaluation.data.readers.table_files import find_delimiter, is_preamble, split_line
from evaluation.errors import warn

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
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if not is_preamble(line)}
    delimiter = find_delimiter(list(lines.values()))
    if not any(delimiter in line for line in lines.values()):
        delimiter = " "
    return [(number, split_line(line, delimiter)) for number, line in lines.items()]


def word_rows(lines: Lines, name: str) -> Lines:
    """Keep only the cells that hold words, and warn of what was left out."""
    rows = [(number, _trimmed(cells)) for number, cells in lines if _trimmed(cells)]
    while rows and len(rows[0][1]) == 1:  # a title
        rows.pop(0)
    ignored: set[int] = set()
    if len(rows) > 1 and _is_header(rows[0][1], [cells for _, cells in rows[1:]]):
        header = rows.pop(0)[1]
        ignored = {place for place, cell in enumerate(header) if _OTHER_HEADING.fullmatch(cell)}
        warn(f"{name}: the line “{', '.join(header)[:200]}” is taken for a header.")
    elif len(rows) > 3 and _stands_out(rows[0][1], [cells for _, cells in rows[1:]]):
        warn(f"{name}: the line “{', '.join(rows[0][1])[:200]}” is read as words; if it is a header, put # before it.")
    for place in range(min((len(cells) for _, cells in rows), default=0)):
        if all(re.fullmatch(r"[\d.,%)]*", cells[place]) for _, cells in rows):
            ignored.add(place)
    if ignored:
        warn(
            f"{name}: left out column {' and '.join(str(place + 1) for place in sorted(ignored))}, of numbers or notes."
        )
    return [(number, _trimmed([cell for n, cell in enumerate(cells) if n not in ignored])) for number, cells in rows]


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().strip('"').strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _stands_out(first: list[str], others: list[list[str]]) -> bool:
    """Capitals alone make no header: editors capitalise a first line, and many groups' names have them."""
    return all(cell[:1].isupper() for cell in first) and all("".join(cells).islower() for cells in others)


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    above_numbers = not first[0].isdigit() and all(cells[0].isdigit() for cells in others)
    named = any(_WORD_HEADING.fullmatch(cell) or (cell and _OTHER_HEADING.fullmatch(cell)) for cell in first)
    return named or above_numbers
