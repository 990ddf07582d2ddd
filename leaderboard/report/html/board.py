"""The HTML of a board: its summary and scatter plot, its filters and its table."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from evaluation.benchmarks.catalogue import SUITES
from evaluation.records import ALL
from leaderboard.board import standings
from leaderboard.board.columns import BY_CATEGORY, Column, views_of
from leaderboard.board.headline import headline_of
from leaderboard.board.item_browser import runs_with_explanations
from leaderboard.board.query import KINDS, SIZES, Board, Entry, Query, check_query, other_track, read_board, techniques
from leaderboard.board.ranking import TRAINED, ZERO_SHOT, ranking_of
from leaderboard.board.run_search import runs_of
from leaderboard.report.html.links import PAGE_SIZE, link
from leaderboard.report.html.rendering import render
from leaderboard.report.html.scales import scale_of
from leaderboard.report.html.scatter_plot import axes_of, scatter_plots


def board_html(query: Query, unfinished_jobs: Callable[[str], Sequence[object]] = lambda _: ()) -> tuple[str, str]:
    """Render a board as two parts: the summary, which goes above the filters, and the table.

    `unfinished_jobs` finds the jobs for a model that was searched for. Each needs an `id`, a `label` and a `summary`.
    """
    check_query(query)
    axes = axes_of(query)
    board = read_board(query, axes or ())
    suite, search = SUITES[query.suite], query.search.strip()
    shared = {"board": board, "query": query, "suite": suite, "ranking": ranking_of(suite, query.track), "link": link}
    summary = render(
        "board_answer",
        **shared,
        suites=SUITES,
        views=views_of(query.suite),
        categories=standings.ranked_categories(query.suite, query.track),
        answer=headline_of(query),
        plots=scatter_plots(board, *axes) if axes else [],
        elsewhere=other_track(query),
    )
    columns = _visible_columns(board)
    ranked = [entry for entry in board.entries if entry.best_rank] or board.entries
    listed = {entry.run_id for entry in board.entries}
    table = render(
        "board",
        **shared,
        rows=list(_grouped_by_base(board)),
        shown=columns,
        scales={column.key: scale_of((entry.cells[column.key] for entry in ranked), column.spec) for column in columns},
        heat=query.view in BY_CATEGORY,
        explained=runs_with_explanations(listed) if query.view in (ZERO_SHOT, TRAINED) else set(),
        per_page=PAGE_SIZE,
        other_runs=[run for run in runs_of(search) if run["id"] not in listed] if search else [],
        jobs=unfinished_jobs(search) if search else [],
    )
    return summary, table


def filters_html(parameters: Mapping[str, str]) -> str:
    """Render the search box and the filters, filled in from a URL's parameters."""
    return render("board_filters", choices={"kind": KINDS, "size": SIZES, "technique": techniques()}, given=parameters)


def about_html() -> str:
    """Render the page that explains the benchmarks and the ranking."""
    titles: dict[str, str] = {}  # by description, since the variants of a benchmark share theirs
    for suite in SUITES.values():
        for benchmark in suite.benchmarks:
            titles.setdefault(benchmark.about, benchmark.title)
    return render("about", benchmarks=titles, ranking=SUITES["standard"].ranks_by)


def _visible_columns(board: Board) -> list[Column]:
    columns = [column for column in board.shown if column in board.rank_columns or _has_content(board, column)]
    if board.query.view in BY_CATEGORY:  # the other overall scores are in the overview
        return [column for column in columns if column in board.rank_columns[:2] or column.category != ALL]
    return columns


def _has_content(board: Board, column: Column) -> bool:
    cells = [entry.cells[column.key] for entry in board.entries]
    published = any(column.key in row.values for row in board.published)
    return published or any(cell.value is not None or cell.not_measured for cell in cells)


def _grouped_by_base(board: Board) -> Iterator[tuple[Entry, bool]]:
    """Yield each row and whether it is indented under its base model. A group takes its best member's position."""
    if board.query.sort or board.query.reverse:
        yield from ((entry, False) for entry in board.entries)
        return
    bases = {entry.run_id: entry for entry in board.entries if not entry.base_run_id}
    groups: dict[int, list[Entry]] = {}
    for entry in board.entries:
        groups.setdefault(entry.base_run_id if entry.base_run_id in bases else entry.run_id, []).append(entry)
    for base_id, members in groups.items():
        for entry in sorted(members, key=lambda entry: entry.run_id != base_id):
            yield entry, entry.run_id != base_id
