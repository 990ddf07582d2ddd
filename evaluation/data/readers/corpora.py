"""Read a corpus as a stream of paragraphs."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from evaluation.data.readers.encodings import AS_DETECTED, Decoding
from evaluation.data.readers.rows import field_name
from evaluation.data.readers.streams import MAX_LINE, is_data, stream_members
from evaluation.data.readers.table_files import find_delimiter, split_line
from evaluation.data.readers.text_files import as_typed, check_size, json_values
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

TEXT_FIELDS = ("text", "content", "raw_content", "body", "article", "document", "passage", "paragraph", "sentence")
_JSON_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*(\{|"[^"]*"\s*[,\]]|".*\\"|$))')


def corpus_paragraphs(path: Path, progress: Progress = silent, decoding: Decoding = AS_DETECTED) -> Iterator[str]:
    """Yield the paragraphs of plain text, JSON, a table, WikiExtractor output, or a folder of these."""
    files = sorted(p for p in path.rglob("*") if p.is_file() and is_data(p.name)) if path.is_dir() else [path]
    for done, file in enumerate(files):

        def overall(stage: str, share: float | None, done: int = done) -> None:
            progress(f"Reading {path.name}", (done + (share or 0)) / len(files))

        texts = (text for lines in stream_members(file, overall, decoding) for text in _texts(lines, file))
        yield from _join_wrapped_lines(map(as_typed, texts))


def _join_wrapped_lines(texts: Iterable[str]) -> Iterator[str]:
    paragraph = ""
    for text in texts:
        if text[:1].islower() and len(paragraph) < MAX_LINE and not paragraph.endswith((".", "!", "?")):
            paragraph += " " + text  # a hard-wrapped sentence goes on
            continue
        if paragraph:
            yield paragraph
        paragraph = text
    if paragraph:
        yield paragraph


def _texts(lines: Iterator[str], file: Path) -> Iterator[str]:
    """Yield a file's lines of text, without any JSON or table structure. An empty line ends a paragraph."""
    numbered = enumerate(_whole_lines(lines, file.name), 1)
    number, first = next(((n, line) for n, line in numbered if line.strip()), (1, ""))
    rest = chain([first], (line for _, line in numbered))
    endings = {suffix.lower() for suffix in file.suffixes}
    if _JSON_START.match(first):
        documents = _json_documents(first, rest, file.name, number)
    elif first and endings & {".json", ".jsonl", ".ndjson"}:
        raise InputError(f"{file.name}, line {number}: this is no JSON, unlike the file's name; remove the line.")
    elif endings & {".csv", ".tsv"} and _is_header(first):
        documents = _table_documents(rest, find_delimiter([first]), file.name)
    else:
        yield from ("" if line.lstrip().startswith(("<doc ", "</doc>")) else line.strip() for line in rest)
        return
    for document in documents:
        yield ""
        yield from document.splitlines()


def _whole_lines(parts: Iterator[str], name: str) -> Iterator[str]:
    """Rejoin long lines of JSON, which arrive in parts. Other text can stay in parts."""
    held: list[str] = []
    for part in parts:
        if not part.endswith("\n") and (held or _JSON_START.match(part)):
            held.append(part)
            check_size(f"A line of {name}", sum(map(len, held)))
        else:
            yield "".join([*held, part])
            held = []
    yield "".join(held)


def _json_documents(first: str, lines: Iterable[str], name: str, start: int) -> Iterator[str]:
    if first.strip()[-1] not in "}]":  # one value over many lines, which cannot be streamed
        parts, size = ["\n" * (start - 1)], 0
        for line in lines:
            size += len(line)
            check_size(f"{name}, which is not JSON Lines,", size)
            parts.append(line)
        for number, value in json_values("".join(parts), name):
            yield from _documents(value, f"{name}, line {number}")
        return
    for number, line in enumerate(lines, start):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {number}: not valid JSON, unlike a line of JSON Lines.") from error
        yield from _documents(value, f"{name}, line {number}")


def _documents(value: Any, where: str) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (document for entry in value for document in _documents(entry, where))
    elif isinstance(value, dict):
        fields = {field_name(str(name)): inner for name, inner in value.items()}
        name = next((name for name in map(field_name, (*TEXT_FIELDS, "data")) if name in fields), None)
        if name is None:
            found = ", ".join(map(str, value))[:200] or "none"
            raise InputError(f"{where}: no field holds the text, of {found}; call it {' or '.join(TEXT_FIELDS[:2])}.")
        yield from _documents(fields[name], where)


def _is_header(line: str) -> bool:
    """Whether the line holds short column names. A file named .csv may also hold one sentence per line."""
    names = split_line(line, find_delimiter([line]))
    return all(re.fullmatch(r"([\w:-]+( \w+)?)?", name.strip().strip('"')) for name in names)


def _table_documents(lines: Iterable[str], delimiter: str, name: str) -> Iterator[str]:
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    rows = csv.DictReader(lines, delimiter=delimiter, quoting=quoting)
    try:
        for row in rows:
            if None in row:
                raise csv.Error("more cells than the header has")
            yield from _documents(row, f"{name}, line {rows.line_num}")
    except csv.Error as error:
        raise InputError(f"{name}, line {rows.line_num}: {error}; save the corpus as JSON Lines.") from error
