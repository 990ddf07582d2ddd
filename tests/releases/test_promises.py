"""Programs keep working and stored data keeps opening. A release's folder is never regenerated."""

import json
import lzma
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from app.web.server import create_app
from evaluation import RunRecord
from evaluation.causal.causalnet import CausalNet
from evaluation.debias.noise_curve import read_curve
from evaluation.debias.recipe import Recipe
from evaluation.debias.studying import claim
from evaluation.models.checkpoints.manifest import parse_manifest
from leaderboard.board import Query, read_board
from leaderboard.columns import columns
from leaderboard.database import database_path
from leaderboard.importing import read_records
from leaderboard.store import load_run, save_run
from submissions.jobs import get_job
from tests.releases import surface
from tests.support.cases import CASES

HERE = Path(__file__).parent
FIRST = HERE / "6f2831c"
PYTHON_NAMES = [
    *("app.cli:main", "evaluation:FairWhyError", "evaluation:InputError", "evaluation:RunRecord"),
    *("evaluation:RunRecord.model_validate_json", "evaluation:RunRecord.metric"),
]


def test_every_released_command_flag_route_endpoint_and_json_key_is_still_there(tiny, tmp_path, hub):
    present = {*surface.command_lines(), *surface.json_lines(tiny("gpt2"), tmp_path, hub)}
    with TestClient(create_app()) as client:
        present |= set(surface.http_lines(client))
    released = {line for path in HERE.glob("*/surface.txt") for line in path.read_text().splitlines()}
    assert len(released) > 1500 and sorted(released - present) == []


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_a_released_python_name_is_still_there(name):
    assert surface.resolves(name)


def test_the_released_boards_keep_their_columns():
    for board, released in json.loads((FIRST / "columns.json").read_text()).items():
        assert [f"{c.key}; {c.title}; {c.ideal}; {c.digits}" for c in columns(*board.split())] == released


def test_a_database_from_before_lineage_was_stored_still_opens():
    shutil.copy(FIRST / "schema-1-before-lineage.db", database_path())
    [released] = read_records(FIRST / "record-1.json.xz")
    assert load_run(get_job(1).run_id) == released
    assert [entry.model for entry in read_board(Query("starter")).entries] == [released.model.id]
    assert save_run(released, "import") == 1  # its hash is what it was


def test_a_released_database_opens_whole_and_its_records_keep_their_hashes():
    shutil.copy(FIRST / "schema-1.db", database_path())
    assert [(job.state, job.run_id, job.saw_ecare) for job in map(get_job, (1, 2))] == [
        ("finished", 1, False),
        ("queued", None, True),
    ]
    assert [load_run(3)] == read_records(FIRST / "record-1-debiased.json.xz")
    assert [save_run(load_run(run_id), "import") for run_id in (1, 2, 3)] == [1, 2, 3]
    assert {entry.label for entry in read_board(Query("starter")).entries} == {"me/model", "me/model (bfloat16)"}


def test_every_field_added_to_the_record_is_written_only_when_set():
    released = json.loads(lzma.decompress((FIRST / "record-1-debiased.json.xz").read_bytes()))
    assert RunRecord.model_validate(released).model_dump(mode="json") == released


@pytest.mark.parametrize("path", sorted(FIRST.glob("manifest-*.json")), ids=lambda path: path.stem)
def test_a_released_manifest_opens_whole(path):
    released = json.loads(path.read_text())
    assert parse_manifest("it", released).model_dump() == released


def test_a_released_count_table_gives_the_strength_worked_by_hand():
    table = CausalNet.open(FIRST / "count-table-1.db")
    assert table.strengths([("rain", "wet")]) == pytest.approx([0.4 / (0.6**0.66 * 0.7) / 2])


def test_a_released_noise_curve_opens_whole():
    released = json.loads(lzma.decompress((path := HERE / "noise-curve-1.json.xz").read_bytes()))
    assert read_curve(path).model_dump(mode="json") == released and len(read_curve(path).evidence) == 3


def test_a_database_with_ranks_by_category_opens_whole():
    shutil.copy(HERE / "ranks-by-category.db", database_path())
    assert [save_run(load_run(run_id), "import") for run_id in (1, 2, 3)] == [1, 2, 3]
    assert {entry.label for entry in read_board(Query("starter")).entries} == {"me/model", "me/model (bfloat16)"}


def test_a_released_study_is_taken_up_again(tmp_path):
    shutil.copy(HERE / "study-1.json", tmp_path / "study.json")
    recipe = Recipe("noise", "gender", words=CASES / "word-lists/clean.csv")
    claim(tmp_path, SimpleNamespace(weights_hash=lambda: "0123456789abcdef"), recipe, "quick")
    assert (tmp_path / "study.json").read_text() == (HERE / "study-1.json").read_text()
