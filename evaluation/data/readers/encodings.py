"""Decode bytes as Unicode, or in the encoding that the user names. Older encodings look alike, so none is guessed."""

import codecs
import io
import json
from dataclasses import dataclass

from evaluation.errors import InputError


@dataclass(frozen=True)
class Decoding:
    encoding: str | None = None  # as the user named it

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{self.encoding!r} is no text encoding; name one as cp1251 or mac-roman.") from None

    def codec(self, start: bytes) -> str:
        """The named encoding, or else the form of Unicode that a file's first bytes show."""
        name = codecs.lookup(self.encoding or json.detect_encoding(start)).name
        return "utf-8-sig" if name == "utf-8" else name

    def check_not_utf8(self, content: bytes, name: str) -> None:
        """One --encoding covers all of a command's files, and would garble any that is UTF-8."""
        if content.isascii() or self.codec(content).startswith("utf"):
            return
        line = next(line for line in io.BytesIO(content) if not line.isascii())
        if line.decode("utf-8", "ignore").encode() == line:
            raise InputError(
                f"{name} has text in UTF-8, which --encoding {self.encoding} would garble; "
                "save all your files as UTF-8, and leave that option out."
            )

    def decoded(self, content: bytes, name: str) -> str:
        self.check_not_utf8(content, name)
        try:
            return content.decode(self.codec(content))
        except UnicodeError as error:
            raise unreadable(error, name, self.codec(content)) from error


UNICODE = Decoding()


def unreadable(error: UnicodeError, name: str, codec: str, first_line: int = 1) -> InputError:
    line = first_line + getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
    return InputError(
        f"{name}, line {line}: this is not {codec.removesuffix('-sig').upper()}. Save the file as UTF-8 "
        "(in Excel, “CSV UTF-8”), or name its encoding with --encoding, such as cp1252 for Western European Windows."
    )
