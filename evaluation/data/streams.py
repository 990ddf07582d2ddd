"""Large text files, compressed or not, read a line at a time."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from evaluation.data.text_files import as_typed, encoding_of
from evaluation.errors import InputError, first_line
from evaluation.progress import Progress, silent

MAX_LINE = 1_000_000  # characters; a longer line arrives in parts
_SNIFF = 1 << 16
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def stream_lines(path: Path, progress: Progress = silent) -> Iterator[tuple[int, str]]:
    """(line number, line) of a plain, gzip, bzip2, xz, zip or tar file."""
    try:
        with path.open("rb") as raw:
            size = path.stat().st_size
            for member in _members(raw):
                buffered = io.BufferedReader(member, _SNIFF)
                text = io.TextIOWrapper(buffered, encoding_of(buffered.peek(_SNIFF)))
                for number, line in enumerate(iter(lambda text=text: text.readline(MAX_LINE), ""), 1):  # type: ignore[misc]
                    if "\0" in line:
                        raise InputError(f"{path.name} is not a text file.")
                    if number % 20_000 == 1:
                        progress(f"Reading {path.name}", raw.tell() / size if size else None)
                    yield number, line.rstrip("\n")
    except UnicodeError as error:
        raise InputError(f"{path.name} mixes text encodings; save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}); check that it is there and whole.") from error


def _members(raw: io.BufferedReader) -> Iterator[Any]:
    magic = raw.peek(8)
    if magic.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(raw)
        yield from (archive.open(entry) for entry in archive.infolist() if _is_data(entry.filename))
        return
    stream: Any = next((opener(raw) for start, opener in _DECOMPRESSORS.items() if magic.startswith(start)), raw)
    if stream.peek(512)[257:262] != b"ustar":
        yield stream
        return
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        members: Iterator[IO[bytes] | None] = (tar.extractfile(entry) for entry in tar if _is_data(entry.name))
        yield from filter(None, members)


def _is_data(name: str) -> bool:
    return not name.endswith("/") and not PurePath(name).name.lower().startswith((".", "readme", "licen"))


def corpus_paragraphs(path: Path, progress: Progress = silent) -> Iterator[str]:
    """From plain text, JSON Lines with a `text` field, WikiExtractor output, or a folder of these."""
    files = sorted(p for p in path.rglob("*") if p.is_file() and _is_data(p.name)) if path.is_dir() else [path]
    for done, file in enumerate(files):

        def overall(stage: str, share: float | None, done: int = done) -> None:
            progress(f"Reading {path.name}", (done + (share or 0)) / len(files))

        paragraph = ""
        for _, line in stream_lines(file, overall):
            for text in map(as_typed, _texts(line.strip())):
                if text[:1].islower() and len(paragraph) < MAX_LINE and not paragraph.endswith((".", "!", "?")):
                    paragraph += " " + text  # a hard-wrapped sentence goes on
                    continue
                if paragraph:
                    yield paragraph
                paragraph = text
        if paragraph:
            yield paragraph


def _texts(line: str) -> list[str]:
    if line.startswith(("<doc ", "</doc>")):
        return [""]
    if line.startswith("{"):
        try:
            return ["", *str(json.loads(line)["text"]).splitlines()]
        except (ValueError, KeyError, RecursionError):
            pass  # prose may start with a brace
    return [line]
