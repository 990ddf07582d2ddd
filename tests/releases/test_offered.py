"""A program that follows a release's docs keeps working. A release's folder is never regenerated."""

import json
import re
from pathlib import Path

import pytest

from leaderboard.board.columns import columns
from tests.releases import surface

HERE = Path(__file__).parent
FIRST = HERE / "6f2831c"
# Removed on purpose. CHANGELOG.md gives the upgrade step for each.
REMOVED = {
    "fairwhy ceq --estimator lm",
    "fairwhy explain --estimator lm",
    "gradio /generate 3 avoid = ['gender']",
    "fairwhy eval --launcher",
    "fairwhy eval --launcher is optional",
    "fairwhy serve --launcher",
    "fairwhy serve --launcher is optional",
    "fairwhy worker --launcher",
    "fairwhy worker --launcher is optional",
    "fairwhy.evaluate launcher",
    "fairwhy.evaluate launcher defaults to None",
}
RETITLED = {
    "Starter prose": "Starter text",
    "by letter": "multiple choice",
    ": Lean": ": Stereotype preference",
    "column Lean": "column Stereotype preference",
}
NET_SCORE = re.compile(r"(CSV:|column) (Net score|Fine)\b|cells\.pooled/all/(net_score|fine)\b")
PYTHON_NAMES = [
    "app.cli:main",
    "fairwhy:FairWhyError",
    "fairwhy:InputError",
    "fairwhy:RunRecord",
    "fairwhy:RunRecord.model_validate_json",
    "fairwhy:RunRecord.metric",
]


def retitled(line):
    for old, new in RETITLED.items():
        line = line.replace(old, new)
    return line


@pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
def test_every_released_command_flag_route_endpoint_function_key_and_column_is_still_there(tiny, tmp_path, hub):
    """Each surface.txt has only the lines that the earlier ones lack."""
    released = {line for path in HERE.glob("*/surface.txt") for line in path.read_text().splitlines()}
    released = {retitled(line) for line in released if not NET_SCORE.search(line)}
    assert len(released) > 2500 and sorted(released - surface.all_lines(tiny("gpt2"), tmp_path, hub)) == sorted(REMOVED)


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_a_released_python_name_is_still_there(name):
    assert surface.resolves(name)


def test_the_released_boards_keep_their_columns():
    for board, released in json.loads((FIRST / "columns.json").read_text()).items():
        assert [f"{c.key}; {c.title}; {c.ideal}; {c.digits}" for c in columns(*board.split())] == list(
            map(retitled, released)
        )
