"""Seeded samples of a corpus, drawn in one pass and in bounded memory."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evaluation.data.download.hub_files import hub_rows
from evaluation.data.readers.corpora import corpus_paragraphs
from evaluation.data.readers.encodings import UNICODE, Decoding
from evaluation.errors import InputError
from evaluation.progress import Progress

MIN_WORDS = 5
MAX_WORDS = 50  # of a sentence; a longer one costs more, and has no more attribute words
PASSAGE_WORDS = 90
_SENTENCE_END = re.compile(r"""(?<=[.!?])(?<!\bMr\.)(?<!\bMrs\.)(?<!\b[MD][sr]\.)(?<!\b[A-Z]\.)\s+(?=["“(]?[A-Z])""")


@dataclass(frozen=True)
class Sample:
    by_class: dict[int, list[str]]  # each in a seeded random order
    fingerprint: str  # of the whole corpus


def sentences(paragraph: str) -> Iterator[str]:
    return (text for text in _SENTENCE_END.split(paragraph) if MIN_WORDS <= len(text.split()) <= MAX_WORDS)


def passages(paragraph: str) -> Iterator[str]:
    """Split a paragraph into passages of whole sentences, so that training text keeps its context."""
    words: list[str] = []
    for sentence in _SENTENCE_END.split(paragraph):
        if words and len(words) + len(sentence.split()) > PASSAGE_WORDS:
            yield " ".join(words)
            words = []
        words += sentence.split()
        while len(words) > PASSAGE_WORDS:
            yield " ".join(words[:PASSAGE_WORDS])
            words = words[PASSAGE_WORDS:]
    if len(words) >= MIN_WORDS:
        yield " ".join(words)


def draw(
    corpus: Path | None,
    split: Callable[[str], Iterator[str]],
    classify: Callable[[str], int | None],
    count: int,
    seed: int,
    progress: Progress,
    decoding: Decoding = UNICODE,
) -> Sample:
    """Sample up to `count` distinct texts of each class. The highest seeded hashes win, so order does not matter."""
    corpus_hash = hashlib.sha256()
    heaps: dict[int, list[tuple[int, str]]] = defaultdict(list)
    present: set[int] = set()
    for paragraph in _paragraphs(corpus, progress, decoding):
        corpus_hash.update(paragraph.encode(errors="replace") + b"\n")
        for text in split(paragraph.encode(errors="replace").decode()):
            key = int.from_bytes(hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest())
            if key in present:
                continue
            label = classify(text)
            if label is None:
                continue
            present.add(key)
            heapq.heappush(heaps[label], (key, text))
            if len(heaps[label]) > count:
                present.remove(heapq.heappop(heaps[label])[0])
    by_class = {label: [text for _, text in sorted(heap)] for label, heap in heaps.items()}
    return Sample(by_class, corpus_hash.hexdigest()[:16])


def _paragraphs(corpus: Path | None, progress: Progress, decoding: Decoding) -> Iterator[str]:
    if corpus is None:
        return (row["text"].strip() for row in hub_rows("Salesforce/wikitext", "wikitext-2-raw-v1", "train", progress))
    if corpus.match("wiki.test.*") or (corpus.is_dir() and any(corpus.rglob("wiki.test.*"))):
        raise InputError(f"{corpus} holds WikiText's test split, on which ability is measured; fit on other text.")
    return corpus_paragraphs(corpus, progress, decoding)
