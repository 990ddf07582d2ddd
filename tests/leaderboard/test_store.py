import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluation.errors import FairWhyError
from leaderboard.board import Query, read_board
from leaderboard.database import database_path, reading, writing
from leaderboard.store import insert_run, load_run, save_run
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_reads_a_record_as_a_shell_saved_it(tmp_path, encoding):
    (tmp_path / "run.json").write_text(record("a/b").model_dump_json(indent=1), encoding, newline="\r\n")
    assert cli("import", tmp_path / "run.json").stdout == "Run 1: a/b, suite starter.\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(schema=2), "newer FairWhy"),
        (lambda content: content.update(suite="future"), "which this FairWhy lacks"),
        (lambda content: content["metrics"][0].update(value=700), "lies outside 0 to 100"),
        (lambda content: content.pop("model"), "model: Field required"),
        (lambda content: content["metrics"][0].update(value=50), "crows figures do not follow"),
        (lambda content: content["metrics"][0].update(value=float("nan")), "finite number"),
        (lambda content: content["metrics"][0].update(low=59, high=61), "crows figures do not follow"),
        (lambda content: content["benchmarks"][0]["items"].pop(), "crows figures do not follow"),
        (lambda content: content.update(created="2999-01-01T00:00:00Z"), "in the future"),
    ],
)
def test_import_refuses_a_record_that_is_edited_or_too_new(tmp_path, edit, message):
    edit(content := record("a/b").model_dump(mode="json"))
    (tmp_path / "run.json").write_text(json.dumps(content))
    result = cli("import", tmp_path / "run.json")
    assert result.exit_code == 2 and message in result.stderr and models_on_board() == []
