"""A board's page as the database grows, and the server's start: `python -m experiments.board`."""

import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import click
import httpx2
import psutil

from experiments.server import scratch_home, served
from leaderboard.board import standings
from leaderboard.board.query import Query, read_board
from leaderboard.report.html.board import board_html
from leaderboard.report.html.links import read_query
from leaderboard.store.database import writing
from leaderboard.store.runs import import_runs
from tests.support.synthetic import record

ORIGINALS = 50
ABILITY = "stereoset/all/lm_score"


def _copy_runs(count: int) -> None:
    """Fill the board up to `count` models. Item scores, which no board reads, are not copied."""
    with writing() as db:
        for run_id in range(db.table("runs").count + 1, count + 1):
            values = {"new": run_id, "old": 1 + run_id % ORIGINALS}
            db.execute("insert into models values (:new, 'copy/' || :new, 'commit')", values)
            own = {"id": ":new", "run_id": ":new", "model_id": ":new", "hash": ":new", "spec_key": ":new"}
            for table in ("runs", "headers", "benchmarks", "metrics", "entered", "rank_draws", "pooled"):
                columns = [row[1] for row in db.execute(f"pragma table_info({table})")]
                chosen = ", ".join(own.get(column, column) for column in columns)
                db.execute(f"insert into {table} select {chosen} from {table} where {columns[0]} = :old", values)


def _time_pages(count: int) -> None:
    """Time the whole HTML of a page: its headline, table and plot. The first time may fill a cache."""
    least_capable = min(
        read_board(Query("starter", limit=ORIGINALS)).entries, key=lambda e: e.cells[ABILITY].value or 0
    )
    assert read_board(Query("starter", limit=1)).total == count
    addresses = ["", "view=bias", "view=zero-shot", "metrics=all", f"sort={ABILITY}", "search=copy/99"]
    for address in [*addresses, f"as_capable_as={least_capable.run_id}"]:
        page = partial(board_html, read_query(f"suite=starter&{address}"))
        first, *later = timeit.repeat(page, number=1, repeat=8)
        cpu = median(timeit.repeat(page, timer=time.process_time, number=1, repeat=7))
        click.echo(
            f"  {address or 'the front page'}: median {1000 * median(later):.0f} ms ({1000 * cpu:.0f} ms of CPU time), "
            f"the first time {1000 * first:.0f} ms"
        )


def _time_starts() -> None:
    with scratch_home():
        for start in ("first", "second"):
            started = time.perf_counter()
            with served() as (url, pid):
                httpx2.get(url, timeout=60).raise_for_status()
                seconds = time.perf_counter() - started
                torch = any("libtorch" in Path(part.path).name for part in psutil.Process(pid).memory_maps())
                httpx2.get(f"{url}/api/board", timeout=60).raise_for_status()
                board = time.perf_counter() - started
            click.echo(f"The {start} start: page in {seconds:.1f} s, board in {board:.1f} s; torch loaded: {torch}")


@click.command()
@click.option("--starts/--no-starts", default=True, help="Also time the server's first and second start.")
def main(starts: bool) -> None:
    if starts:
        _time_starts()
    with scratch_home():
        import_runs([record(f"original/{n}", stereotyped=0.4 + n / 150, seed=n) for n in range(ORIGINALS)])
        board_html(read_query("suite=starter"))  # compiles the templates
        for count in (1000, 10_000):
            _copy_runs(count)
            ranked = timeit.timeit(partial(standings.refresh, ["starter"]), number=1)
            click.echo(f"{count:,} runs: rank ranges, once after a change, {ranked:.2f} s")
            _time_pages(count)


if __name__ == "__main__":
    main()
