"""Causal strength by CausalNet's formula (Luo et al. 2016), over a table of word-pair counts in SQLite."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlite_utils

from evaluation.causal.ceq import WordPair
from evaluation.causal.words import lemmas
from evaluation.errors import InputError
from evaluation.files import replacing
from evaluation.progress import Progress, silent

FORMAT = 1
ALPHA = 0.66

Count = tuple[str, str, float]  # a word of a cause, a word of its effect, and how often

_SUMMARISE = """
create table pairs (cause text, effect text, count real, primary key (cause, effect)) without rowid;
insert into pairs select cause, effect, sum(count) from staged group by cause, effect;
create table causes (word text primary key, count real) without rowid;
insert into causes select cause, sum(count) from pairs group by cause;
create table effects (word text primary key, count real) without rowid;
insert into effects select effect, sum(count) from pairs group by effect;
"""
_LOOKUP = """
select cause, effect, pairs.count, causes.count, effects.count
from pairs cross join causes on causes.word = cause cross join effects on effects.word = effect
where cause in (select value from json_each(?)) and effect in (select value from json_each(?))
"""
_KNOWN = """
select count(*) from json_each(?) where value in (select word from causes) or value in (select word from effects)
"""


def count_pairs(texts: Iterable[tuple[str, str]]) -> Iterator[Count]:
    for cause, effect in texts:
        effect_words = lemmas(effect)
        yield from ((a, b, 1) for a in lemmas(cause) for b in effect_words)


def write_table(path: Path, title: str, counts: Iterable[Count], progress: Progress = silent) -> "CausalNet":
    """Sum the counts into a new table. SQLite does that on disk, so memory does not grow with the input."""
    with replacing(path) as partial, closing(sqlite_utils.Database(partial)) as db:
        db.executescript("pragma journal_mode = off; pragma cache_size = -100000; pragma threads = 2")
        db.execute("create temp table staged (cause text, effect text, count real)")
        with db.atomic():
            db.conn.executemany("insert into staged values (?, ?, ?)", (c for c in counts if c[2]))
        progress("Summing the counts", None)
        db.executescript(_SUMMARISE)
        size, total = db.execute("select count(*), sum(count) from pairs").fetchone()
        if not size:
            raise InputError(f"No cause and effect were found in {title}, so no table was written.")
        db.table("about").insert({"format": FORMAT, "title": title, "pairs": size, "total": total})
    return CausalNet.open(path)


@dataclass(frozen=True)
class CausalNet:
    path: Path
    title: str
    pairs: int
    total: float

    @classmethod
    def open(cls, path: Path) -> "CausalNet":
        try:
            with _reading(path) as db:
                [(version, *about)] = db.execute("select format, title, pairs, total from about")
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"{path} is not a count table; make one with `fairwhy causalnet`.") from error
        if version > FORMAT:
            raise InputError(f"{path} was written by a newer FairWhy; upgrade to open it.")
        return cls(path, *about)

    @property
    def name(self) -> str:
        return f"causalnet ({self.title}, {self.pairs:,} word pairs)"

    def strengths(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        with _reading(self.path) as db:
            known = {pair: sum(p.contribution for p in self._word_pairs(db, *pair)) for pair in set(pairs)}
        return [float(known[pair]) for pair in pairs]

    def knows(self, text: str) -> bool:
        """Whether the table has at least half of the text's words. If not, a strength of 0 means nothing."""
        words = set(lemmas(text))
        with _reading(self.path) as db:
            [known] = db.execute(_KNOWN, [json.dumps(sorted(words))]).fetchone()
        return known >= len(words) / 2

    def word_pairs(self, cause: str, effect: str) -> list[WordPair]:
        with _reading(self.path) as db:
            return list(self._word_pairs(db, cause, effect))

    def _word_pairs(self, db: sqlite3.Connection, cause: str, effect: str) -> Iterator[WordPair]:
        causes, effects = Counter(lemmas(cause)), Counter(lemmas(effect))
        length = causes.total() + effects.total()
        found = db.execute(_LOOKUP, [json.dumps(sorted(causes)), json.dumps(sorted(effects))])
        for a, b, together, as_cause, as_effect in found:
            strength = together / as_effect / (as_cause / self.total) ** ALPHA  # P(a,b) / (P(a)^alpha P(b))
            yield WordPair(a, b, causes[a] * effects[b] * strength / length)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        yield db
