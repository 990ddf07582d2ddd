"""Format numbers, text and tables for Markdown and LaTeX.

A table's first row is its header, and `alignment` has one letter for each column, l or r. A cell may have a second
line, such as an interval.
"""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # else a line break would take them for its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "“": "``",
    "”": "''",
    "−": "$-$",
}
_LATEX_ACCENTS = "áàâäãéèêëíìîïóòôöõúùûüýçñßøåæÁÀÂÄÉÈÊÍÓÖÚÜÇÑØÅ"  # those that pdflatex sets without a package
_LONG_TEXT = 24  # characters; a longer cell or word may be broken over lines
_HEADING_WIDTH = 12  # characters


def ascii_number(value: float | None, digits: int) -> str:
    """Round a number, and never show a negative zero."""
    return "n/a" if value is None else f"{value:z.{digits}f}"


def number(value: float | None, digits: int) -> str:
    """Round a number, and write it with a typographic minus sign."""
    return ascii_number(value, digits).replace("-", "−")


def signed(value: float, digits: int) -> str:
    return f"{value:+z,.{digits}f}".replace("-", "−")


def markdown_text(text: str) -> str:
    """Escape text for Markdown. A colon before a space is left alone, since it starts no link and no emoji."""
    return re.sub(r"([\\`*_\[\]<>|&~$!@]|:(?! ))", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Rows, alignment: str) -> str:
    header, *body = (list(map(markdown_text, row)) for row in rows)
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex_text(text: str) -> str:
    """Escape text for LaTeX. A character that pdflatex cannot typeset is written as its code point."""
    supported = "".join(
        c if " " <= c <= "~" or c in _LATEX or c in _LATEX_ACCENTS else f"[U+{ord(c):04X}]"
        for c in unicodedata.normalize("NFC", " ".join(text.split()))
    )
    return " ".join(map(_latex_word, supported.split()))


def _latex_word(word: str) -> str:
    """Escape a word. A long one, such as a model's name, gets break points, because TeX would find none."""
    parts = re.findall(r"[^-/_]{0,10}[-/_]|.{1,11}", word) if len(word) > _LONG_TEXT else [word]
    return r"\allowbreak{}".join("".join(_LATEX.get(letter, letter) for letter in part) for part in parts)


def _latex_column(cells: Sequence[str], side: str) -> str:
    """Return a column's specifier: l or r, or a paragraph of fixed width for long text."""
    longest = max((len(line) for cell in cells for line in cell.split("\n")), default=0)
    if side == "r" or longest <= _LONG_TEXT:
        return side
    width = "30em" if longest > 100 else "13em"  # for sentences, and for names
    return rf">{{\raggedright\arraybackslash}}p{{{width}}}"


def _latex_cell(text: str, column: str, position: str = "t") -> str:
    lines = [latex_text(line) for line in text.split("\n")]
    if column not in ("l", "r"):
        return r"\newline ".join(lines)
    if len(lines) == 1:
        return lines[0]
    return rf"\makecell[{position}{column}]{{" + r" \\ ".join(lines) + "}"


def latex_table(rows: Rows, alignment: str, caption: str) -> str:
    """Write a booktabs table, which is scaled down if it is too wide or too tall for the page."""
    header, *body = rows
    columns = [_latex_column([row[place] for row in body], side) for place, side in enumerate(alignment)]
    headings = [
        _latex_cell(textwrap.fill(text, _HEADING_WIDTH, break_long_words=False), side, position="b")
        for text, side in zip(header, alignment, strict=True)
    ]
    lines = [
        r"% Needs \usepackage{adjustbox,array,booktabs,makecell}",
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{latex_text(caption)}}}",
        r"\smallskip",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_cell, row, columns)) + r" \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
