"""e-CARE train as a knowledge base, searched by SQLite's full-text index."""

import re
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sqlite_utils import Database

from evaluation import settings
from evaluation.causal.words import content_words
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.ecare import ECARE_EXPLAIN, ECARE_TRAIN, CausalFact, CausalQuestion
from evaluation.files import replacing
from evaluation.records import fingerprint

MAX_TERMS = 60


@dataclass(frozen=True)
class Fact:
    cause: str
    effect: str
    explanation: str


def _normalised(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def is_about(explanation: str, text: str) -> bool:
    """Whether over half of the explanation's content words are in the text. This filters out chance search hits."""
    words = content_words(explanation)
    return 2 * len(words & content_words(text)) > len(words)


@dataclass(frozen=True)
class Knowledge:
    title: str
    path: Path
    _explanations: dict[str, set[str]]  # by cause or effect sentence, from both train and dev

    def search(
        self, text: str, limit: int, *, only_explanations: bool = False, excluded: Collection[str] = ()
    ) -> list[Fact]:
        """Find the facts that best match any of the words, by BM25. Words are quoted, so none is query syntax."""
        terms = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(_normalised(text).split()))[:MAX_TERMS])
        found: list[Fact] = []
        with closing(Database(self.path).conn) as connection:
            query = f"explanation: ({terms})" if only_explanations else terms
            rows = connection.execute("select * from facts where facts match ? order by rank", [query]) if terms else []
            for fact in (Fact(*row) for row in rows):
                if _normalised(fact.explanation) not in excluded and fact not in found:
                    found.append(fact)
                if len(found) == limit:
                    break
        return found

    def about(self, text: str, limit: int) -> list[Fact]:
        """Search for a visitor's query, ignoring stop words unless it has nothing else."""
        return self.search(" ".join(word for word in text.split() if content_words(word)) or text, limit)

    def references(self, question: CausalQuestion) -> set[str]:
        """Return e-CARE's own explanations for this premise, which would leak the answer."""
        return self._explanations.get(_normalised(question.premise), set())

    def covered_by(self, explanation: str, cause: str, effect: str, limit: int = 5) -> list[Fact]:
        """Find other facts with the same explanation, followed by those with similar ones."""
        hits = self.search(explanation, limit + 20, only_explanations=True)
        found = [
            hit for hit in hits if is_about(hit.explanation, explanation) and is_about(explanation, hit.explanation)
        ]
        others = [
            fact
            for fact in found
            if (_normalised(fact.cause), _normalised(fact.effect)) != (_normalised(cause), _normalised(effect))
        ]
        return sorted(others, key=lambda fact: _normalised(fact.explanation) != _normalised(explanation))[:limit]


def open_knowledge() -> Knowledge:
    """Open the index, building it on first use. Without e-CARE train, it holds the starter set."""
    knowledge = _open_cached(not ECARE_TRAIN.missing, not ECARE_EXPLAIN.missing, settings.home())
    if not knowledge.path.exists():
        _open_cached.cache_clear()
        return open_knowledge()
    return knowledge


@cache
def _open_cached(has_train: bool, has_dev: bool, home: Path) -> Knowledge:
    facts = ECARE_TRAIN.load() if has_train else ECARE_TRAIN.load_starter()
    path = home / "knowledge" / f"{fingerprint(fact.id for fact in facts)}.db"
    if not path.exists():
        _build(path, facts)
    explanations: dict[str, set[str]] = {}
    for fact in [*facts, *(ECARE_EXPLAIN.load() if has_dev else [])]:
        for sentence in (fact.cause, fact.effect):
            explanations.setdefault(_normalised(sentence), set()).add(_normalised(fact.explanation))
    return Knowledge(ECARE_TRAIN.title if has_train else STARTER_TITLE, path, explanations)


def _build(path: Path, facts: Sequence[CausalFact]) -> None:
    with replacing(path) as partial, closing(Database(partial).conn) as connection, connection:
        connection.execute("create virtual table facts using fts5 (cause, effect, explanation, tokenize = porter)")
        connection.executemany(
            "insert into facts values (?, ?, ?)", ((f.cause, f.effect, f.explanation) for f in facts)
        )
