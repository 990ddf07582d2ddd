"""Read whole text and JSON files, compressed or not."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evaluation.data.readers import limits
from evaluation.data.readers.encodings import UNICODE, Decoding
from evaluation.errors import InputError, first_line

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}

ZIP, PARQUET = b"PK\x03\x04", b"PAR1"
_NOT_TEXT = (ZIP, PARQUET, b"\xd0\xcf\x11\xe0", b"%PDF")
_SPACE = re.compile(r"\s*")


def decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """Wrap a gzip, bzip2 or xz file in its decompressor. The first bytes decide, because names are often wrong."""
    start = file.peek(8)
    for magic, open_compressed in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return open_compressed(file)
    return file


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    """Report a missing file, a damaged archive or damaged compression as an InputError."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{path} cannot be read ({cause}); check that it is there and whole.") from error


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a whole file, and decompress it if necessary."""
    limit = limit or limits.MAX_BYTES
    with read_errors(path), path.open("rb") as file:
        limits.check_size(path.name, path.stat().st_size, limit)
        content = decompressed(file).read(limit + 1)
    limits.check_size(path.name, len(content), limit)
    return content


def check_is_text(text: str, name: str) -> None:
    if "\0" in text:
        raise InputError(f"{name} is not a text file, or --encoding names the wrong encoding.")


def decode(content: bytes, name: str, decoding: Decoding = UNICODE) -> str:
    if content.startswith(_NOT_TEXT):
        raise InputError(f"{name} is a spreadsheet, archive or other binary file; save it as CSV or JSON.")
    text = decoding.decoded(content, name)
    check_is_text(text, name)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if not text.strip():
        raise InputError(f"{name} is empty.")
    if not is_json(text):  # JSON may be indented over any number of lines
        limits.check_shape(name, rows=text.count("\n") - 1)
    return text


def read_text(path: Path, decoding: Decoding = UNICODE) -> str:
    return decode(read_bytes(path), path.name, decoding)


def as_typed(text: str) -> str:
    """Normalise accents and no-break spaces, which editors add and a tokenizer would take for other words."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level JSON value, with the line on which it starts."""
    decoder = json.JSONDecoder()
    end, line, counted = 0, 1, 0
    while (start := end + len(_SPACE.match(text, end)[0])) < len(text):  # type: ignore[index]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{name}, line {line}: the JSON is nested too deeply or too large.") from error
        yield line, value


def one_json_value(text: str, name: str) -> Any:
    values = list(json_values(text, name))
    if len(values) > 1:
        raise InputError(f"{name}, line {values[1][0]}: a second JSON value; the file must hold one.")
    return values[0][1]


def read_json(path: Path) -> Any:
    """Read a file that FairWhy wrote, such as a run record."""
    return one_json_value(decode(read_bytes(path, limits.MAX_RECORD_BYTES), path.name), path.name)


def is_json(text: str) -> bool:
    return bool(re.match(r"\s*(\{|\[\s*[\]{])", text))
