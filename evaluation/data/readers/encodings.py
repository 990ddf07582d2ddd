"""Decode bytes with the encoding that the user names, or else with the one that chardet detects."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass

import chardet

from evaluation.errors import InputError, warn

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = [*(f"cp125{number}" for number in range(7)), "mac-roman", "gb18030", "big5", "cp932", "cp949"]
_UTF8 = "utf-8-sig"


@dataclass(frozen=True)
class Decoding:
    """The encoding that the user asked for, if any, and the function that reports a guessed one."""

    encoding: str | None = None
    remark: Callable[[str], None] = warn

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or _UTF8)
        except LookupError:
            raise InputError(f"{self.encoding!r} is no text encoding; name one as cp1251 or mac-roman.") from None

    def encoding_of(self, content: bytes, name: str) -> str:
        candidates = _UNICODE + _LEGACY
        named = (
            self.encoding
            or chardet.detect(content, include_encodings=candidates, max_bytes=len(content) + 1)["encoding"]
        )
        if (found := codecs.lookup(named or _UTF8).name) in ("ascii", "utf-8", _UTF8):
            return _UTF8
        if not self.encoding:
            word = re.search(r"\w{0,12}[^\x00-\x7f]\w{0,12}", content.decode(found, "replace"))
            example = f", as in “{word[0]}”" if word else ""
            mixed = _stray_utf8(content, name) if found in _LEGACY else ""
            self.remark(f"{name} is not UTF-8, and was read as {found}{example}; --encoding names another.{mixed}")
        return found

    def decoded(self, content: bytes, encoding: str, name: str) -> str:
        try:
            text = content.decode(encoding)
        except UnicodeError as error:
            raise unreadable(name, encoding, content[: getattr(error, "start", 0)].count(b"\n") + 1) from error
        if "\0" in text:
            raise InputError(f"{name} is not a text file.")
        return text


AS_DETECTED = Decoding()


def unreadable(name: str, encoding: str, line: int) -> InputError:
    problem = f"this is not {encoding.removesuffix('-sig')}, so the file may mix text encodings"
    return InputError(f"{name}, line {line}: {problem}; save it as UTF-8, or give --encoding.")


def _stray_utf8(content: bytes, name: str) -> str:
    """Describe the UTF-8 lines of a file in a legacy encoding. If most lines would be garbled, refuse the file."""
    lines = [(number, line) for number, line in enumerate(content.splitlines(), 1) if not line.isascii()]
    stray = {number for number, line in lines if line.decode("utf-8", "ignore").encode() == line}
    if len(stray) >= len(lines) / 2 > 0:
        raise unreadable(name, _UTF8, next((number for number, _ in lines if number not in stray), 1))
    return f" It has {len(stray)} line(s) in UTF-8, which are garbled; the first is line {min(stray)}." if stray else ""
