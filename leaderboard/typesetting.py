"""Tables and text in Markdown and LaTeX. A table's first row is its header, and `alignment` has l or r a column."""

import re
from collections.abc import Callable, Sequence

Table = Callable[[Sequence[Sequence[str]], str], str]

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
}


def markdown_text(text: str) -> str:
    """A colon before a space starts no link and no emoji."""
    return re.sub(r"([\\`*_\[\]<>|&~$!@]|:(?! ))", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    header, *body = (list(map(markdown_text, row)) for row in rows)
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex_table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *body]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])
