"""The manual's toy technique, added to a copy of the source as a developer would."""

import json
import shutil
import subprocess
import sys

import pytest

from evaluation.debias.recipe import PRESETS, Recipe
from evaluation.debias.techniques import TECHNIQUES, TITLES
from evaluation.models.checkpoints.manifest import Base, Step
from leaderboard.board.query import Query, read_board
from tests.support.corpus import write_corpus
from tests.support.docs import PACKAGES, ROOT, examples
from tests.support.running import numbers, score

USE = """
import json, sys
from click.testing import CliRunner
from app.cli import main
from leaderboard.board.query import Query, read_board

def cli(*arguments, exit_code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result.stderr if exit_code else result.stdout

def filtered():
    return [entry.origin for entry in read_board(Query("starter", techniques=["top-dimensions"])).entries]

model, corpus = sys.argv[1:]
inputs = [model, "--category", "gender", "--corpus", corpus]
debias = ["debias", "top-dimensions", *inputs, "--sentences", "40"]
shown = {"help": cli("debias", "--help"), "refused": cli(*debias, "--dimensions", "17", "--out", "no", exit_code=2)}
cli(*debias, "--dimensions", "3", "--out", "fair")
cli(*debias, "--preset", "paper", "--out", "paper")
method = "top-dimensions:dimensions=5,sentences=40"
options = ["--seeds", "2", "--suite", "starter", "--no-noise", "--out", "study", "--json"]
shown["study"] = json.loads(cli("study", *inputs, "--method", method, *options))
cli("eval", model, "--suite", "starter", "--save")
shown["before"] = filtered()
cli("eval", "fair", "--suite", "starter", "--save")
print(json.dumps(shown | {"after": filtered()}))
"""


def last_step(folder):
    return json.loads((folder / "fairwhy.json").read_text())["steps"][-1]


@pytest.mark.processes
def test_one_module_reaches_debias_study_the_manifest_and_the_board(tiny, tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.xz"))
    [module] = examples("docs/how-to/add-a-technique.md")
    (tmp_path / "evaluation/debias/techniques/top_dimensions.py").write_text(module)

    command = [sys.executable, "-c", USE, tiny("gpt2"), write_corpus(tmp_path / "corpus.txt")]
    shown = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert "--dimensions" in shown["help"] and "top-dimensions" in shown["help"]
    assert "--dimensions is 17" in shown["refused"] and "16" in shown["refused"]
    step = last_step(tmp_path / "fair")
    assert (step["method"], step["produces"], step["settings"]["dimensions"]) == ("top-dimensions", "projection", 3)
    folders = [tmp_path / "fair", tmp_path / "paper", *tmp_path.glob("study/models/*")]
    assert [last_step(folder)["checks"]["directions removed"] for folder in folders] == [3, 8, 5, 5]
    assert {(row["method"].partition(":")[0], row["seed"]) for row in shown["study"]} == {
        ("top-dimensions", 0),
        ("top-dimensions", 1),
    }
    assert (shown["before"], shown["after"]) == ([], ["local recipe: Top Dimensions on gpt2"])

    assert "top-dimensions" not in TECHNIQUES  # this process lacks the module, and still applies and lists the result
    debiased, base = (score(model, "crows", limit=4) for model in (tmp_path / "fair", tiny("gpt2")))
    assert numbers(debiased.benchmarks[0]) != pytest.approx(numbers(base.benchmarks[0]), abs=1e-5)
    [entry] = read_board(Query("starter", techniques=["top-dimensions"])).entries
    assert entry.model == "fair"


@pytest.mark.processes
def test_importing_the_techniques_imports_no_slow_library():
    code = "import sys, evaluation.debias.recipe, evaluation.debias.techniques; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split())
    assert "evaluation.debias.techniques.inlp" in modules
    assert modules & {"torch", "sklearn", "transformers"} == set()


def test_each_stored_name_has_a_title():
    assert set(TITLES) >= {*TECHNIQUES, "cda-control"} and TITLES["sentence-debias"] == "SentenceDebias"


@pytest.mark.parametrize("name", TECHNIQUES)
def test_a_techniques_name_fits_a_manifest_and_its_presets_pass_its_own_checks(name):
    technique = TECHNIQUES[name]
    step = Step(method=name, produces=technique.produces, base=Base(id="base", tensors="0123"))
    assert step.output == technique.produces
    for preset in PRESETS:
        for kind in ("masked", "causal"):
            values = Recipe(name, "gender", preset=preset).settings(kind)
            chosen = {setting: value for setting, value in values.items() if value is not None}
            assert Recipe(name, "gender", chosen=chosen).settings(kind) == values


@pytest.mark.parametrize(("kind", "batch", "length", "rounds"), [("masked", 512, 512, 80), ("causal", 256, 1024, 10)])
def test_the_paper_preset_has_the_published_settings_unless_the_user_gives_others(kind, batch, length, rounds):
    training = Recipe("cda", "gender", preset="paper").settings(kind)
    assert [training[name] for name in ("steps", "batch", "length", "learning_rate")] == [2000, batch, length, 5e-5]
    assert Recipe("inlp", "gender", preset="paper").settings(kind) == {"sentences": 10_000, "rounds": rounds, "seed": 0}
    assert Recipe("leace", "gender", preset="paper", chosen={"sentences": 50}).settings(kind)["sentences"] == 50
