"""Convert between a board's query and a URL's query string, so that any view can be shared as a link."""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import ALL
from leaderboard.board.columns import views_of
from leaderboard.board.query import Query
from leaderboard.board.ranking import categories_of

PAGE_SIZE = 50
DEFAULT_QUERY = Query(limit=PAGE_SIZE)
_TEXT_FIELDS = ("view", "category", "search", "size", "sort")


def read_query(query_string: str) -> Query:
    """Parse a query string. Its parameters are those of /api/board, with `page` in place of limit and offset."""
    parameters = parse_qs(query_string[:2000].removeprefix("?"))
    if "debiased" in parameters:  # a link to a comparison, whose category is not meant for the board
        return DEFAULT_QUERY
    last_values = {name: values[-1] for name, values in parameters.items()}
    page = last_values.get("page", "1")
    if not page.isdecimal() or not 0 < int(page) < 10**7:
        raise InputError("The page must be a number from 1.")
    fields: dict[str, Any] = {name: last_values[name] for name in ("suite", *_TEXT_FIELDS) if name in last_values}
    return replace(
        DEFAULT_QUERY,
        **fields,
        kinds=parameters.get("kind", ()),
        techniques=parameters.get("technique", ()),
        reverse=last_values.get("reverse", "").lower() in ("true", "1"),
        offset=(int(page) - 1) * PAGE_SIZE,
    )


def link(query: Query, **changes: Any) -> str:
    """Return the query string of `query` with some fields changed.

    It leads to the first page unless `offset` is given. A view or category that the new board lacks is reset.
    """
    if changes.keys() & {"suite", "view", "category"}:
        changes = {"sort": None, "reverse": False} | changes
    query = replace(replace(query, offset=0), **changes)
    if query.view not in views_of(query.suite):
        query = replace(query, view=DEFAULT_QUERY.view)
    if query.category not in categories_of(SUITES[query.suite], query.track):
        query = replace(query, category=ALL)
    parameters = {"suite": query.suite}
    for name in _TEXT_FIELDS:
        if getattr(query, name) != getattr(DEFAULT_QUERY, name):
            parameters[name] = getattr(query, name)
    if query.reverse:
        parameters["reverse"] = "true"
    if query.offset:
        parameters["page"] = str(query.offset // PAGE_SIZE + 1)
    return "?" + urlencode({**parameters, "kind": query.kinds, "technique": query.techniques}, doseq=True, safe="/")
