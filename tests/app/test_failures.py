"""A disk that fails, fills up or is wiped."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from app.web.server import create_app
from evaluation.errors import InputError
from leaderboard.board.run_search import runs_of
from leaderboard.store import baselines
from leaderboard.store.database import database_path
from leaderboard.store.mirror import Mirror
from leaderboard.store.runs import load_run, save_run
from tests.support.running import cli, wait_for
from tests.support.synthetic import record, shipped_json

ON_A_FULL_DISK = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from starlette.testclient import TestClient
from app.web.server import create_app
from leaderboard.store.runs import save_run
from tests.support.running import cli
from tests.support.synthetic import record

home, backup, model = os.environ["FAIRWHY_HOME"], *sys.argv[1:]
save_run(record("a/first"), "import")
cli("board")
os.system(f"cat /dev/zero > {home}/filler")
paths = ["/health", "/api/board?suite=starter", "/api/runs/1", "/api/jobs"] * 8
with TestClient(create_app()) as client, ThreadPoolExecutor(4) as visitors:
    assert {page.status_code for page in visitors.map(client.get, paths)} == {200}
    assert client.get("/health").json()["status"] == "read-only"
    assert "a/first" in cli("board", "--suite", "starter").stdout
    assert cli("backup", backup).exit_code == 0
    refusal = cli("eval", model, "--suite", "starter").stderr
    assert "No space left" in refusal and "Loading" not in refusal, refusal
    os.remove(f"{home}/filler")
    save_run(record("a/later"), "import")
    assert client.get("/health").json()["status"] == "ok" and "a/later" in client.get(paths[1]).text
"""


@pytest.mark.processes
def test_on_a_full_disk_reading_and_backups_go_on_and_scoring_does_not_start(home, tmp_path, tiny):
    home.mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=20m none "$FAIRWHY_HOME" && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("This system lets no user mount a small disk.")
    subprocess.run([*mounted, sys.executable, "-c", ON_A_FULL_DISK, tmp_path / "copy.db", tiny("gpt2")], check=True)
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("select count(*) from item_scores").fetchone() == (121,)


def test_a_failed_first_start_stores_no_part_of_a_board_says_so_and_recovers(tmp_path, monkeypatch):
    chosen = {name: shipped_json("starter")[f"{name}.starter"] for name in ("gpt2", "distilgpt2", "roberta-base")}
    baselines.add_files(tmp_path / "starter.tar.xz", chosen)
    insert_run, broken = baselines.insert_run, [True]

    def failing(db, run, source):
        if broken and "roberta" in run.model.id:
            raise sqlite3.OperationalError("disk I/O error")
        return insert_run(db, run, source)

    monkeypatch.delenv("FAIRWHY_BASELINES")
    monkeypatch.setattr(baselines, "FOLDER", tmp_path)
    monkeypatch.setattr(baselines, "insert_run", failing)
    monkeypatch.setattr("app.web.middleware.RETRY_SECONDS", 0.1)
    with TestClient(create_app()) as client:
        assert client.get("/api/board?suite=starter").json()["entries"] == []
        assert (health := client.get("/health")).status_code == 503 and "disk I/O error" in health.json()["reason"]
        broken.clear()
        wait_for(lambda: client.get("/health").status_code == 200)
        assert len(client.get("/api/board?suite=starter").json()["entries"]) == 3


@pytest.mark.parametrize("blocked", ["cache", "out"])
def test_a_place_that_cannot_be_written_is_found_before_the_scoring(tiny, home, blocked):
    home.mkdir()
    (home / blocked).touch()  # a file where a folder must be, which stops root too
    result = cli("eval", tiny("gpt2"), "--suite", "starter", "--out", home / "out" / "run.json")
    assert result.exit_code == 2 and "cannot be written" in result.stderr and "Loading" not in result.stderr


def test_a_database_that_cannot_take_the_run_is_found_before_the_scoring(tiny):
    database_path().write_bytes(os.urandom(4096))
    result = cli("eval", tiny("gpt2"), "--suite", "starter", "--save")
    assert result.exit_code == 1 and "not a database" in result.stderr and "Loading" not in result.stderr


def test_a_mirror_brings_the_board_back_to_a_wiped_disk(home, tmp_path):
    (mirror := Mirror(tmp_path / "mirror.db")).recover()
    with TestClient(create_app(mirror=mirror)):
        save_run(first := record("a/first"), "import")
    unmirrored = save_run(record("a/lost"), "import")
    shutil.rmtree(home)
    Mirror(mirror.file).recover()
    assert load_run(1) == first and save_run(record("a/later"), "import") > unmirrored
    Mirror(mirror.file).recover()  # a restart that kept the disk
    assert len(runs_of(None)) == 2


def test_a_mirror_overwrites_no_other_databases_copy_and_needs_its_mount(tmp_path):
    save_run(record("a/b"), "import")
    cli("backup", tmp_path / "other.db")
    for file, message in (("other.db", "would be overwritten"), ("unmounted/mirror.db", "mount the lasting storage")):
        with pytest.raises(InputError, match=message):
            Mirror(tmp_path / file).recover()
