"""Text set by pdflatex, in a standard article without any package."""

import shutil
import subprocess

import pytest


def overfull(tmp_path, text):
    if not shutil.which("pdflatex"):
        pytest.skip("Install pdflatex to run this test.")
    (tmp_path / "paper.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{text}\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-1000:]
    return [line for line in log.splitlines() if line.startswith("Overfull")]
