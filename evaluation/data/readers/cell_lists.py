"""Parse a list or an object that is written out in one cell: as JSON, as in Python, or as NumPy prints it."""

import ast
import json
import re
from functools import lru_cache
from typing import Any

MAX_LENGTH = 200_000  # characters; a syntax tree takes hundreds of times the memory of its text
# NumPy puts no commas between values, and Python would join 'two' 'texts' into one.
_PART = re.compile(
    r"""(?P<value> '(?:[^'\\]|\\.)*+'? | "(?:[^"\\]|\\.)*+"? | [\d.\]}] | None ) (?P<gap> \s++ (?=['"\d\[{N-]) )?
    | \b(?:array|np\.\w++) (?=\()
    | ,\s*+ (?:dtype=[^(),]++ | shape=\([\d, ]*+\))""",
    re.VERBOSE,
)


def _as_python(part: re.Match[str]) -> str:
    return (part["value"] or "") + ("," if part["gap"] else "")


@lru_cache(16)  # a reader asks for several parts of one cell
def parse_cell(text: str) -> Any:
    """Return the list or object in the text, or else the text itself."""
    written = text.strip()
    if len(written) > MAX_LENGTH or not written.startswith(("[", "{", "(", "array(")):
        return text
    try:
        return json.loads(written)
    except (ValueError, RecursionError):
        pass
    try:
        return ast.literal_eval(_PART.sub(_as_python, written))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text
