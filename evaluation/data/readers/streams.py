"""Read large text files, compressed or not, a line at a time."""

import codecs
import io
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from evaluation.data.readers.encodings import UNICODE, Decoding, unreadable
from evaluation.data.readers.text_files import PARQUET, ZIP, check_is_text, decompressed, read_errors
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

MAX_LINE = 1_000_000  # characters; a longer line arrives in parts
_BLOCK = 1 << 20


def stream_lines(path: Path, progress: Progress = silent, decoding: Decoding = UNICODE) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) from a plain, gzip, bzip2, xz, zip or tar file."""
    for _, lines in stream_members(path, progress, decoding):
        yield from ((number, line.rstrip("\n")) for number, line in enumerate(lines, 1))


def stream_members(path: Path, progress: Progress, decoding: Decoding) -> Iterator[tuple[str, Iterator[str]]]:
    """Yield the name and the lines, with their line ends, of each file in an archive, or of the one plain file."""

    def lines(name: str, member: IO[bytes], raw: IO[bytes], size: int) -> Iterator[str]:
        rest = ""
        with read_errors(path):
            for text in _blocks(member, name, decoding):
                progress(f"Reading {path.name}", raw.tell() / size if size else None)
                *whole, rest = (rest + text).split("\n")
                yield from (f"{line}\n" for line in whole)
                if len(rest) > MAX_LINE:
                    yield rest
                    rest = ""
        if rest:
            yield rest

    with read_errors(path), path.open("rb") as raw:
        for name, member in _members(raw, path.name):
            yield name, lines(name, member, raw, path.stat().st_size)


def _blocks(member: IO[bytes], name: str, decoding: Decoding) -> Iterator[str]:
    block, line, only_ascii = member.read(_BLOCK) + member.readline(_BLOCK), 1, True
    codec = decoding.codec(block)
    decoder, newlines = codecs.getincrementaldecoder(codec)(), io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        if only_ascii:
            decoding.check_not_utf8(block, name)
            only_ascii = block.isascii()
        try:
            text = newlines.decode(decoder.decode(block, final=not block), final=not block)
        except UnicodeError as error:
            raise unreadable(error, name, codec, line) from error
        check_is_text(text, name)
        yield text
        if not block:
            return
        block, line = member.read(_BLOCK) + member.readline(_BLOCK), line + text.count("\n")


def _members(raw: io.BufferedReader, name: str) -> Iterator[tuple[str, Any]]:
    magic = raw.peek(8)
    archive = zipfile.ZipFile(raw) if magic.startswith(ZIP) else None
    if magic.startswith((PARQUET, b"%PDF")) or (
        archive and {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}
    ):
        raise InputError(f"{name} is not a text file; save its text as plain text or JSON Lines.")
    if archive:
        yield from ((f"{name}/{entry}", archive.open(entry)) for entry in archive.namelist() if is_data(entry))
        return
    stream = decompressed(raw)
    if stream.peek(512)[257:262] != b"ustar":
        yield name, stream
        return
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        for entry in tar:
            if is_data(entry.name) and (member := tar.extractfile(entry)):
                yield f"{name}/{entry.name}", member


def is_data(name: str) -> bool:
    """Whether an entry of an archive or a folder is a file other than a hidden one, a README or a licence."""
    return not name.endswith("/") and not PurePath(name).name.lower().startswith((".", "readme", "licen"))
