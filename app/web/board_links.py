"""A board's whole state as a query string, so that any view can be shared."""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import ALL
from leaderboard.board.columns import views_of
from leaderboard.board.query import Query
from leaderboard.board.ranking import categories_of

PAGE = 50
FIRST = Query(limit=PAGE)


def read_query(text: str) -> Query:
    """The names are those of /api/board, with `page` in the place of its limit and offset."""
    given = parse_qs(text[:2000].removeprefix("?"))
    if "debiased" in given:  # that link's suite and category are the comparison's
        return FIRST
    one = {name: given[name][-1] for name in ("suite", "view", "category", "search", "size", "sort") if name in given}
    if not (page := given.get("page", ["1"])[-1]).isdecimal() or not 0 < int(page) < 10**7:
        raise InputError("The page must be a number from 1.")
    lists = {f"{name}s": given[name] for name in ("kind", "technique") if name in given}
    chosen: dict[str, Any] = one | lists | {"reverse": given.get("reverse", [""])[-1].lower() in ("true", "1")}
    return replace(FIRST, **chosen, offset=(int(page) - 1) * PAGE)


def link(query: Query, **changes: Any) -> str:
    """From the first page, unless `offset` is among the changes. What the new board lacks is dropped."""
    if changes.keys() & {"suite", "view", "category"}:
        changes = {"sort": None, "reverse": False} | changes
    query = replace(replace(query, offset=0), **changes)
    if query.view not in views_of(query.suite):
        query = replace(query, view=FIRST.view)
    if query.category not in categories_of(SUITES[query.suite], query.track):
        query = replace(query, category=ALL)
    names = ("view", "category", "search", "size", "sort")
    parts = {"suite": query.suite} | {n: getattr(query, n) for n in names if getattr(query, n) != getattr(FIRST, n)}
    parts |= {"reverse": "true"} if query.reverse else {}
    parts |= {"page": str(query.offset // PAGE + 1)} if query.offset else {}
    return "?" + urlencode({**parts, "kind": query.kinds, "technique": query.techniques}, doseq=True, safe="/")
