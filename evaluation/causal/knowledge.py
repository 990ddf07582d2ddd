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


def _key(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def is_about(explanation: str, text: str) -> bool:
    """A search always finds something, if only by "the". Over half of a relevant hit's words are the text's."""
    own = content_words(explanation)
    return 2 * len(own & content_words(text)) > len(own)


@dataclass(frozen=True)
class Knowledge:
    title: str
    path: Path
    _explanations: dict[str, set[str]]  # of each sentence that is a cause or an effect, in train or in dev

    def search(
        self, text: str, limit: int, *, only_explanations: bool = False, barred: Collection[str] = ()
    ) -> list[Fact]:
        """The best matches of any of the words, by BM25. Quoted, no word is taken for query syntax."""
        terms = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(_key(text).split()))[:MAX_TERMS])
        found: list[Fact] = []
        with closing(Database(self.path).conn) as connection:
            query = f"explanation: ({terms})" if only_explanations else terms
            rows = connection.execute("select * from facts where facts match ? order by rank", [query]) if terms else []
            for fact in (Fact(*row) for row in rows):
                if _key(fact.explanation) not in barred and fact not in found:
                    found.append(fact)
                if len(found) == limit:
                    break
        return found

    def about(self, text: str, limit: int) -> list[Fact]:
        """For a visitor's search, in which a word such as "the" should find nothing by itself."""
        return self.search(" ".join(word for word in text.split() if content_words(word)) or text, limit)

    def references(self, question: CausalQuestion) -> set[str]:
        """The explanations that e-CARE gives for this premise, which would give the answer away."""
        return self._explanations.get(_key(question.premise), set())

    def covered_by(self, explanation: str, cause: str, effect: str, limit: int = 5) -> list[Fact]:
        """Other facts with this explanation, then those with the closest ones."""
        hits = self.search(explanation, limit + 20, only_explanations=True)
        found = [
            hit for hit in hits if is_about(hit.explanation, explanation) and is_about(explanation, hit.explanation)
        ]
        others = [fact for fact in found if (_key(fact.cause), _key(fact.effect)) != (_key(cause), _key(effect))]
        return sorted(others, key=lambda fact: _key(fact.explanation) != _key(explanation))[:limit]


def open_knowledge() -> Knowledge:
    """Built on first use, in about a second. Without e-CARE train, it holds the starter set."""
    knowledge = _opened(not ECARE_TRAIN.missing, not ECARE_EXPLAIN.missing, settings.home())
    if not knowledge.path.exists():
        _opened.cache_clear()
        return open_knowledge()
    return knowledge


@cache
def _opened(has_train: bool, has_dev: bool, home: Path) -> Knowledge:
    facts = ECARE_TRAIN.load() if has_train else ECARE_TRAIN.load_starter()
    path = home / "knowledge" / f"{fingerprint(fact.id for fact in facts)}.db"
    if not path.exists():
        _build(path, facts)
    explanations: dict[str, set[str]] = {}
    for fact in [*facts, *(ECARE_EXPLAIN.load() if has_dev else [])]:
        for sentence in (fact.cause, fact.effect):
            explanations.setdefault(_key(sentence), set()).add(_key(fact.explanation))
    return Knowledge(ECARE_TRAIN.title if has_train else STARTER_TITLE, path, explanations)


def _build(path: Path, facts: Sequence[CausalFact]) -> None:
    with replacing(path) as partial, closing(Database(partial).conn) as connection, connection:
        connection.execute("create virtual table facts using fts5 (cause, effect, explanation, tokenize = porter)")
        connection.executemany(
            "insert into facts values (?, ?, ?)", ((f.cause, f.effect, f.explanation) for f in facts)
        )
