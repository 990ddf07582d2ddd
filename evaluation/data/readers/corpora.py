"""Read a corpus as a stream of paragraphs."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from evaluation.data.readers.corpus_tables import TEXT_FIELDS, header_place, single_column, table_rows
from evaluation.data.readers.encodings import UNICODE, Decoding
from evaluation.data.readers.limits import check_size
from evaluation.data.readers.rows import field_name
from evaluation.data.readers.streams import MAX_LINE, is_data, stream_members
from evaluation.data.readers.table_files import HEADER_SEARCH_ROWS, is_fence
from evaluation.data.readers.text_files import as_typed, json_values
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

_JSON_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*(\{|"[^"]*"\s*[,\]]|".*\\"|$))')


def corpus_paragraphs(path: Path, progress: Progress = silent, decoding: Decoding = UNICODE) -> Iterator[str]:
    """Yield the paragraphs of plain text, JSON, a table, WikiExtractor output, or a folder of these."""
    files = sorted(p for p in path.rglob("*") if p.is_file() and is_data(p.name)) if path.is_dir() else [path]
    for done, file in enumerate(files):

        def overall(stage: str, share: float | None, done: int = done) -> None:
            progress(f"Reading {path.name}", (done + (share or 0)) / len(files))

        texts = (text for name, lines in stream_members(file, overall, decoding) for text in _texts(lines, name))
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


def _texts(parts: Iterator[str], name: str) -> Iterator[str]:
    """Yield a file's lines of text, without any JSON or table structure. An empty line ends a paragraph."""
    whole = _whole_lines(parts, name)
    head = list(islice(whole, HEADER_SEARCH_ROWS))
    while head and not any(map(str.strip, head)):
        head = list(islice(whole, HEADER_SEARCH_ROWS))
    start = next((n for n, line in enumerate(head) if line.strip() and not is_fence(line)), 0)
    first, lines = "".join(head[start : start + 1]), chain(head[start:], whole)
    endings = {suffix.lower() for suffix in PurePath(name).suffixes}
    is_named_a_table = bool(endings & {".csv", ".tsv"})
    if _JSON_START.match(first):
        documents = _json_documents(first, ("\n" if is_fence(line) else line for line in lines), name, start + 1)
    elif first and endings & {".json", ".jsonl", ".ndjson"}:
        raise InputError(f"{name}, line {start + 1}: this is no JSON, unlike the file's name; remove the line.")
    elif (header := header_place(head, is_named_a_table, name)) is not None:
        rows = table_rows(chain(head[header:], whole), name, header + 1)
        documents = (document for where, row in rows for document in _documents(row, where))
    elif is_named_a_table:
        yield from single_column(head, whole, name)
        return
    else:
        yield from ("" if line.lstrip().startswith(("<doc ", "</doc>")) else line.strip() for line in lines)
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
