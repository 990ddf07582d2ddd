"""FairWhy inside a user's own program."""

import os
import subprocess
import sys

import pytest

from tests.support.docs import examples
from tests.support.running import FAIRWHY

LEAVES_NO_TRACE = """
import logging, os, sys
environment = dict(os.environ)
import fairwhy
assert not {"torch", "pandas", "numpy", "evaluation"} & set(sys.modules)
fairwhy.evaluate, fairwhy.compare, fairwhy.debias
assert "torch" not in sys.modules and os.environ == environment
fairwhy.evaluate(sys.argv[1], suite="starter", limit=2, progress=False)
assert os.environ == environment and not logging.root.handlers and logging.root.level == logging.WARNING
import transformers
assert transformers.logging.get_verbosity() == logging.WARNING and transformers.logging.is_progress_bar_enabled()
assert transformers.logging.set_tqdm_hook(None) is None
"""


@pytest.mark.processes
def test_a_script_called_app_py_loads_torch_only_to_score_and_keeps_its_logging(tiny, tmp_path):
    (tmp_path / "app.py").write_text(LEAVES_NO_TRACE)
    environment = {name: value for name, value in os.environ.items() if name.startswith(("FAIRWHY", "PATH", "OMP"))}
    run = subprocess.run(
        [sys.executable, tmp_path / "app.py", tiny("gpt2")], env=environment, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize(
    ("own", "command"),
    [
        ("evaluation.py", [sys.executable, "-c", "import fairwhy"]),
        ("evaluation/__init__.py", [sys.executable, "-c", "import fairwhy"]),
        ("app.py", [FAIRWHY, "--help"]),
    ],
)
@pytest.mark.processes
def test_a_file_that_hides_one_of_our_packages_is_named_and_never_run(tmp_path, own, command):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).write_text("print('ran')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr.count("Error:")) == (1, "", 1)
    assert f"{tmp_path / own.partition('/')[0]} hides FairWhy's own" in run.stderr.splitlines()[-1]


@pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
@pytest.mark.parametrize(
    ("example", "printed"),
    list(
        zip(
            [*examples("README.md"), *examples("docs/reference/python.md")],
            ["Its bias cannot be measured", "inconclusive", "\n3 "],
            strict=True,
        )
    ),
    ids=["readme", "notebook", "training loop"],
)
def test_the_manuals_examples_run(example, printed, tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example.replace("distilbert/distilgpt2", str(tiny("gpt2"))), {})
    assert printed in capsys.readouterr().out
