import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluation.errors import FairWhyError
from leaderboard.board.query import Query, read_board
from leaderboard.store.database import database_path, reading, writing
from leaderboard.store.runs import insert_run, load_run, save_run
from tests.support.running import cli
from tests.support.synthetic import record


def models_on_board():
    return [entry.model for entry in read_board(Query("starter")).entries]


def test_a_record_comes_back_whole_and_is_stored_once():
    run_id = save_run(saved := record("a/b"), "import")
    assert load_run(run_id) == saved and save_run(saved, "import") == run_id
    with reading() as db:
        assert db.journal_mode == "wal" and db.table("item_scores").count == 121


def test_a_failed_transaction_stores_nothing():
    with pytest.raises(ZeroDivisionError), writing() as db:
        insert_run(db, record("a/b"), "worker")
        raise ZeroDivisionError
    assert models_on_board() == []


def test_simultaneous_first_starts_do_not_race():
    records = [record(f"a/{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as starters:
        assert sorted(starters.map(lambda each: save_run(each, "import"), records)) == list(range(1, 9))


def test_a_database_from_a_newer_release_is_refused(tmp_path):
    with writing() as db:
        db.table("_sqlite_migrations").insert({"migration_set": "fairwhy", "name": "m999_future", "applied_at": "x"})
    with pytest.raises(FairWhyError, match="newer FairWhy"):
        models_on_board()
    assert "newer FairWhy" in cli("restore", database_path()).stderr


def test_a_backup_taken_during_writes_is_consistent_and_restores(tmp_path):
    save_run(first := record("a/first"), "import")
    stop = threading.Event()

    def keep_writing():
        number = 0
        while not stop.is_set():
            save_run(first.model_copy(update={"seed": (number := number + 1)}), "import")

    (writer := threading.Thread(target=keep_writing)).start()
    results = [cli("backup", tmp_path / f"{number}.db").exit_code for number in range(8)]
    stop.set()
    writer.join()
    for number in range(8):
        with sqlite3.connect(tmp_path / f"{number}.db") as copy:
            [(runs, scores)] = copy.execute("select (select count(*) from runs), (select count(*) from item_scores)")
        assert results[number] == 0 and scores == 121 * runs
    assert runs > 1
    save_run(record("a/later"), "import")
    former = json.loads(cli("restore", tmp_path / "7.db", "--json").stdout)["former"]
    assert models_on_board() == ["a/first"]
    cli("restore", former)
    assert models_on_board() == ["a/first", "a/later"]


def test_restore_replaces_a_damaged_database_but_never_with_junk(tmp_path):
    save_run(record("a/b"), "import")
    cli("backup", tmp_path / "good.db")
    assert cli("backup", tmp_path / "good.db").exit_code == 2
    (tmp_path / "junk.db").write_text("not a database" * 100)
    assert cli("restore", tmp_path / "junk.db").exit_code == 2 and models_on_board() == ["a/b"]
    shutil.copy(tmp_path / "junk.db", database_path())
    assert cli("restore", tmp_path / "good.db").exit_code == 0 and models_on_board() == ["a/b"]


def test_a_full_disk_loses_no_earlier_result():
    save_run(first := record("a/first"), "import")
    with pytest.raises(sqlite3.OperationalError, match="full"), writing() as db:
        db.execute("pragma max_page_count = 1")  # SQLite raises this to the present size
        insert_run(db, record("a/second"), "import")
    assert load_run(1) == first and models_on_board() == ["a/first"]


@pytest.mark.parametrize("lost", [False, True])
def test_no_id_is_given_out_again_after_a_restore(tmp_path, lost):
    save_run(record("a/first"), "import")
    cli("backup", tmp_path / "one.db")
    linked = save_run(record("a/linked"), "import")
    if lost:
        database_path().unlink()
    assert cli("restore", tmp_path / "one.db").exit_code == 0
    assert save_run(record("a/later"), "import") > linked and load_run(1).model.id == "a/first"
