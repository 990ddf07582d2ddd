"""The board's query as the database grows, and the server's start: `python -m experiments.board`."""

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
from leaderboard.store.database import writing
from leaderboard.store.runs import save_run
from tests.support.synthetic import record

ORIGINALS = 50


def _copy_runs(count: int) -> None:
    """Fill the board up to `count` models. Item scores, which no board reads, are not copied."""
    with writing() as db:
        for run_id in range(db.table("runs").count + 1, count + 1):
            values = {"new": run_id, "old": 1 + run_id % ORIGINALS}
            db.execute("insert into models values (:new, 'copy/' || :new, 'commit')", values)
            own = {"id": ":new", "run_id": ":new", "model_id": ":new", "hash": ":new", "entry": ":new"}
            for table in ("runs", "headers", "benchmarks", "metrics", "entered", "rank_draws", "pooled"):
                columns = [row[1] for row in db.execute(f"pragma table_info({table})")]
                chosen = ", ".join(own.get(column, column) for column in columns)
                db.execute(f"insert into {table} select {chosen} from {table} where {columns[0]} = :old", values)


@click.command()
def main() -> None:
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
    with scratch_home():
        for seed in range(ORIGINALS):
            save_run(record(f"original/{seed}", stereotyped=0.4 + seed / 150, seed=seed), "import")
        for count in (1000, 10_000):
            _copy_runs(count)
            ranked = timeit.timeit(partial(standings.refresh, ["starter"]), number=1)
            click.echo(f"{count:,} runs: rank ranges, once after a change, {ranked:.2f} s")
            for view in ("overview", "bias", "zero-shot"):
                query = Query("starter", view, limit=50)
                assert read_board(query).total == count
                times = timeit.repeat(partial(read_board, query), number=1, repeat=9)
                click.echo(f"  a page of the {view} view: median {1000 * median(times):.0f} ms")


if __name__ == "__main__":
    main()
