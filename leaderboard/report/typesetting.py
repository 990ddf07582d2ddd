"""Numbers, text and tables in Markdown and LaTeX.

A table's first row is its header, and `alignment` has l or r a column. A cell's second line is its interval.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--", "−": "$-$"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
}
_LATEX_ACCENTS = "áàâäãéèêëíìîïóòôöõúùûüýçñßøåæÁÀÂÄÉÈÊÍÓÖÚÜÇÑØÅ"  # those that pdflatex sets without a package
# In points: a standard article's line, the space around a column, and letters, and the widest column.
LINE, PADDING, LETTER, CAPITAL, WIDEST = 345, 5, 4.4, 6.7, {"l": 98, "r": 100}
_LETTERS = dict.fromkeys("WM%@", 8.8) | dict.fromkeys("mw+−<", 7.1) | dict.fromkeys(" .,[]-", 2.9)
SMALLER = 0.92  # an interval's line
UNBROKEN = 16  # letters
TABLE_LINES = 46  # that fit a page


def ascii_number(value: float | None, digits: int) -> str:
    """With no negative zero."""
    return "n/a" if value is None else f"{value:z.{digits}f}"


def number(value: float | None, digits: int) -> str:
    """With a true minus sign."""
    return ascii_number(value, digits).replace("-", "−")


def signed(value: float, digits: int) -> str:
    return f"{value:+z,.{digits}f}".replace("-", "−")


def markdown_text(text: str) -> str:
    """A colon before a space starts no link and no emoji."""
    return re.sub(r"([\\`*_\[\]<>|&~$!@]|:(?! ))", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Rows, alignment: str) -> str:
    header, *body = (list(map(markdown_text, row)) for row in rows)
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def _settable(text: str) -> str:
    """A character that pdflatex would stop at is spelled as its code point."""
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(c if " " <= c <= "~" or c in _LATEX or c in _LATEX_ACCENTS else f"[U+{ord(c):04X}]" for c in letters)


def latex_text(text: str) -> str:
    def word(letters: str) -> str:
        """TeX would not break a model's long name."""
        parts = re.findall(r"[^-/_]{0,10}[-/_]|.{1,11}", letters) if len(letters) > UNBROKEN else [letters]
        return r"\allowbreak{}".join("".join(_LATEX.get(letter, letter) for letter in part) for part in parts)

    return " ".join(map(word, _settable(text).split()))


def _length(text: str) -> float:
    return sum(_LETTERS.get(letter, CAPITAL if letter.isupper() else LETTER) for letter in text)


def _width(cells: Sequence[str], side: str) -> float:
    """Of a column. Its heading may wrap, and so may a long cell."""
    heading, *body = ([_settable(line) for line in cell.split("\n")] for cell in cells)
    words = [_length(word[:UNBROKEN]) for word in re.split(r"\s|(?<=-)", " ".join(heading))]
    lines = [_length(line) * (SMALLER if later else 1) for cell in body for later, line in enumerate(cell)]
    return min(1 + max(*words, *lines, LETTER), WIDEST[side])


def _side_by_side(widths: Sequence[float], keys: int) -> Iterator[list[int]]:
    """The columns of each table. Those that do not fit go on in another, after the first `keys` again."""
    group = list(range(keys))
    for column in range(keys, len(widths)):
        if len(group) > keys and sum(widths[each] + PADDING for each in (*group, column)) > LINE:
            yield group
            group = list(range(keys))
        group.append(column)
    yield group


def _pages(body: Rows, widths: Sequence[float]) -> Iterator[list[Sequence[str]]]:
    page: list[Sequence[str]] = []
    used = 0
    for row in body:
        cells = zip((cell.split("\n") for cell in row), widths, strict=True)
        lines = max(sum(1 + int(SMALLER * _length(line) / width) for line in cell) for cell, width in cells)
        if page and used + lines > TABLE_LINES:
            yield page
            page, used = [], 0
        page.append(row)
        used += lines
    yield page


def _cell(text: str, side: str) -> str:
    first, *more = map(latex_text, text.split("\n"))
    ragged = r"\raggedright " if side == "l" else r"\raggedleft "
    return ragged + first + "".join(rf"\par{{\scriptsize {line}}}" for line in more)


def latex_table(rows: Rows, alignment: str, caption: str, keys: int = 1) -> str:
    """Needs no package. It is no float, so that it can stand in one."""
    widths = [_width(cells, side) for cells, side in zip(zip(*rows, strict=True), alignment, strict=True)]
    if alignment.endswith("l"):  # a last column of text takes the room that is left
        widths[-1] = max(widths[-1], LINE - sum(widths[:-1]) - PADDING * len(widths) - 1)
    tables: list[str] = []
    for group in _side_by_side(widths, keys):
        for page in _pages([[row[c] for c in group] for row in rows[1:]], [widths[c] for c in group]):
            header, *body = (
                " & ".join(_cell(text, alignment[c]) for text, c in zip(row, group, strict=True)) + r" \tabularnewline"
                for row in ([rows[0][c] for c in group], *page)
            )
            lines = [
                r"\par\medskip\noindent\begin{minipage}{\linewidth}\centering\footnotesize",
                latex_text("Continued." if tables else caption) + r"\par\smallskip",
                rf"\setlength{{\tabcolsep}}{{{PADDING / 2:g}pt}}",
                rf"\begin{{tabular}}{{{''.join(f'p{{{widths[c]:.1f}pt}}' for c in group)}}}",
                *(r"\hline", header, r"\hline", *body, r"\hline"),
                r"\end{tabular}",
                r"\end{minipage}\par\medskip",
            ]
            tables.append("\n".join(lines) + "\n")
    return "\n".join(tables)
