"""Read large text files, compressed or not, a line at a time."""

import codecs
import io
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from evaluation.data.readers.encodings import AS_DETECTED, Decoding, unreadable
from evaluation.data.readers.text_files import PARQUET, ZIP, decompressed, read_errors
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

MAX_LINE = 1_000_000  # characters; a longer line arrives in parts
_BLOCK = 1 << 20


def stream_lines(
    path: Path, progress: Progress = silent, decoding: Decoding = AS_DETECTED
) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) from a plain, gzip, bzip2, xz, zip or tar file."""
    for lines in stream_members(path, progress, decoding):
        yield from ((number, line.rstrip("\n")) for number, line in enumerate(lines, 1))


def stream_members(path: Path, progress: Progress, decoding: Decoding) -> Iterator[Iterator[str]]:
    """Yield an iterator of lines, with their line ends, for each file in an archive, or for the one plain file."""

    def lines(member: IO[bytes], raw: IO[bytes], size: int) -> Iterator[str]:
        rest = ""
        with read_errors(path):
            for text in _blocks(member, path.name, decoding):
                progress(f"Reading {path.name}", raw.tell() / size if size else None)
                *whole, rest = (rest + text).split("\n")
                yield from (f"{line}\n" for line in whole)
                if len(rest) > MAX_LINE:
                    yield rest
                    rest = ""
        if rest:
            yield rest

    with read_errors(path), path.open("rb") as raw:
        yield from (lines(member, raw, path.stat().st_size) for member in _members(raw, path.name))


def _blocks(member: IO[bytes], name: str, decoding: Decoding) -> Iterator[str]:
    """Decode a file in blocks. The encoding is detected from the first block that is not ASCII."""
    encoding, line = None, 1
    decoder, newlines = codecs.getincrementaldecoder("ascii")(), io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        block = member.read(_BLOCK) + member.readline(_BLOCK)
        if not encoding and (not block.isascii() or b"\0" in block):
            encoding = decoding.encoding_of(block, name)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = newlines.decode(decoder.decode(block, final=not block), final=not block)
        except UnicodeError as error:
            raise unreadable(name, str(encoding), line + block[: getattr(error, "start", 0)].count(b"\n")) from error
        if "\0" in text:
            raise InputError(f"{name} is not a text file.")
        yield text
        if not block:
            return
        line += text.count("\n")


def _members(raw: io.BufferedReader, name: str) -> Iterator[Any]:
    magic = raw.peek(8)
    archive = zipfile.ZipFile(raw) if magic.startswith(ZIP) else None
    if magic.startswith((PARQUET, b"%PDF")) or (
        archive and {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}
    ):
        raise InputError(f"{name} is not a text file; save its text as plain text or JSON Lines.")
    if archive:
        yield from (archive.open(entry) for entry in archive.infolist() if is_data(entry.filename))
        return
    stream = decompressed(raw)
    if stream.peek(512)[257:262] != b"ustar":
        yield stream
        return
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        members: Iterator[IO[bytes] | None] = (tar.extractfile(entry) for entry in tar if is_data(entry.name))
        yield from filter(None, members)


def is_data(name: str) -> bool:
    """Whether an entry of an archive or a folder is a file other than a hidden one, a README or a licence."""
    return not name.endswith("/") and not PurePath(name).name.lower().startswith((".", "readme", "licen"))
