"""Convert between a board's query and a URL's query string, so that any view can be shared as a link."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import ALL
from leaderboard.board.columns import BY_CATEGORY, views_of
from leaderboard.board.query import Query
from leaderboard.board.ranking import BIAS_TRACKS, ZERO_SHOT, categories_of

PAGE_SIZE = 50
DEFAULT_QUERY = Query(limit=PAGE_SIZE)
BOARD_TAB = "board"
# The parameters that open a tab without `tab`. app/web/static/tabs.js has the same list.
_TAB_OF_PARAMETER = {"run": "model", "job": "submit", "after": "compare", "debiased": "compare"}
_TEXT_FIELDS = ("view", "category", "search", "size", "sort")


def tab_of(parameters: Mapping[str, str]) -> str:
    """Return the tab that an address points to."""
    return next(
        (tab for name, tab in _TAB_OF_PARAMETER.items() if name in parameters), parameters.get("tab", BOARD_TAB)
    )


def read_query(query_string: str) -> Query:
    """Parse a query string. Its parameters are those of /api/board, with `page` in place of limit and offset."""
    parameters = parse_qs(query_string[:2000].removeprefix("?"))
    last_values = {name: values[-1] for name, values in parameters.items()}
    if tab_of(last_values) != BOARD_TAB:  # its parameters, such as a comparison's category, are not meant for the board
        return DEFAULT_QUERY
    fields: dict[str, Any] = {name: last_values[name] for name in ("suite", *_TEXT_FIELDS) if name in last_values}
    return Query(
        **fields,
        kinds=parameters.get("kind", ()),
        techniques=parameters.get("technique", ()),
        reverse=last_values.get("reverse", "").lower() in ("true", "1"),
        limit=PAGE_SIZE,
        offset=((_number(last_values, "page") or 1) - 1) * PAGE_SIZE,
        as_capable_as=_number(last_values, "as_capable_as"),
        all_metrics=last_values.get("metrics") == ALL,
    )


def _number(parameters: Mapping[str, str], name: str) -> int | None:
    if (text := parameters.get(name)) is None:
        return None
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        raise InputError(f"In the address, {name} must be a number from 1.")
    return int(text)


def link(query: Query, **changes: Any) -> str:
    """Return the query string of `query` with some fields changed.

    It leads to the first page unless `offset` is given. A view or category that the new board lacks is reset.
    """
    if changes.keys() & {"suite", "view", "category"}:
        changes = {"sort": None, "reverse": False} | changes
    board = query.suite, query.track
    query = replace(replace(query, offset=0), **changes)
    if query.view not in views_of(query.suite):
        query = replace(query, view=_nearest_view(query))
    if query.category != ALL and query.category not in categories_of(SUITES[query.suite], query.track):
        query = replace(query, category=ALL)
    parameters = {"suite": query.suite}
    for name in _TEXT_FIELDS:
        if getattr(query, name) != getattr(DEFAULT_QUERY, name):
            parameters[name] = getattr(query, name)
    if query.as_capable_as and (query.suite, query.track) == board:
        parameters["as_capable_as"] = str(query.as_capable_as)
    if query.all_metrics:
        parameters["metrics"] = ALL
    if query.reverse:
        parameters["reverse"] = "true"
    if query.offset:
        parameters["page"] = str(query.offset // PAGE_SIZE + 1)
    return "?" + urlencode({**parameters, "kind": query.kinds, "technique": query.techniques}, doseq=True, safe="/")


def _nearest_view(query: Query) -> str:
    if query.track not in BIAS_TRACKS and ZERO_SHOT in views_of(query.suite):
        return ZERO_SHOT
    return "bias" if query.view in BY_CATEGORY else DEFAULT_QUERY.view
