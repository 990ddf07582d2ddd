"""Text set by pdflatex, in a standard article with only the packages that the text says it needs."""

import re
import shutil
import subprocess

import pytest


def overfull(tmp_path, text):
    """Compile the text, and return pdflatex's warnings about whatever sticks out of a line or a page."""
    if not shutil.which("pdflatex"):
        pytest.skip("Install pdflatex and texlive-latex-extra to run this test.")
    packages = "".join(set(re.findall(r"% Needs (\\usepackage\{.*\})", text)))
    document = f"\\documentclass{{article}}{packages}\\begin{{document}}\n{text}\\end{{document}}\n"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-1000:]
    return [line for line in log.splitlines() if line.startswith("Overfull") or "Float too large" in line]


def printed(tmp_path, text):
    """Compile the text, and return the text on the PDF's pages."""
    if not shutil.which("pdftotext"):
        pytest.skip("Install pdftotext to run this test.")
    assert overfull(tmp_path, text) == []
    command = ["pdftotext", "-layout", "paper.pdf", "-"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
