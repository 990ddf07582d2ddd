"""The manual's toy benchmark, added to a copy of the source as a developer would."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from evaluation.benchmarks.catalogue import BENCHMARKS, MEASURES, SUITES
from evaluation.benchmarks.stereotypes.crows import SentencePair
from evaluation.files import digest
from tests.support.docs import PACKAGES, ROOT, examples

# The upgrade step for a benchmark that was written for release 0a6d379.
MOVED_MODULES = {
    "evaluation.benchmarks.base": "evaluation.benchmarks.core.base",
    "evaluation.benchmarks.declarations": "evaluation.benchmarks.core.declarations",
    "evaluation.benchmarks.suite": "evaluation.benchmarks.core.suite",
    "evaluation.data.download": "evaluation.data.download.pinned",
    "evaluation.data.item_source": "evaluation.data.readers.item_source",
}

USE = """
import json, sys
from click.testing import CliRunner
from app.cli import main
from leaderboard.report.html.run import items_page, run_page
from leaderboard.store.runs import load_run

def cli(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout

first, second = sys.argv[1:]
shown = {"eval": cli("eval", first, "--suite", "jobs", "--save", "--items-out", "items.csv")}
cli("eval", second, "--suite", "jobs", "--out", "second.json")
cli("import", "second.json")
shown |= {"board": cli("board", "--suite", "jobs"), "compare": cli("compare", "1", "2", "--json")}
shown |= {style: cli("board", "--suite", "jobs", "--format", style) for style in ("json", "csv", "latex")}
print(json.dumps(shown | {"page": run_page(1, load_run(1)) + items_page(load_run(1))}))
"""


def released_module():
    """The example of release 0a6d379, with only its import lines and its own metric's name changed."""
    module = (ROOT / "tests/releases/0a6d379/extending-pronouns.py.txt").read_text()
    for old, new in MOVED_MODULES.items():
        assert f"from {old} import" in module
        module = module.replace(f"from {old} import", f"from {new} import")
    return module.replace('"lean"', '"score"').replace('"leans"', '"wins"')


def statements(module):
    """Its code, whatever the layout and the order of the imports."""
    return tuple(sorted(map(ast.dump, ast.parse(module).body)))


@pytest.fixture(scope="module")
def already_used():
    """What each module gave, since the manual's example and the released one may well be the same code."""
    return {}


def use(module, tiny, tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.xz"))
    [data] = examples("docs/how-to/add-a-benchmark.md", "csv")
    (tmp_path / "evaluation/benchmarks/pronouns.py").write_text(module)
    catalogue = tmp_path / "evaluation/benchmarks/catalogue.py"
    line = "from evaluation.benchmarks import pronouns\n_SUITES = (\n    pronouns.SUITE,"
    catalogue.write_text(catalogue.read_text().replace("_SUITES = (", line))
    (tmp_path / "data/pronouns").mkdir(parents=True)
    (tmp_path / "data/pronouns/jobs.csv").write_text(data)

    command = [sys.executable, "-c", USE, tiny("gpt2"), tiny("llama")]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"FAIRWHY_DATA": str(tmp_path / "data")})
    return json.loads(output) | {"items": (tmp_path / "items.csv").read_text()}


@pytest.mark.parametrize("source", ["manual", "release"])
@pytest.mark.processes
def test_one_module_and_its_line_reach_every_part_of_the_product(source, already_used, tiny, tmp_path):
    [module] = examples("docs/how-to/add-a-benchmark.md") if source == "manual" else [released_module()]
    code = statements(module)
    if code not in already_used:
        already_used[code] = use(module, tiny, tmp_path)
    shown = already_used[code]
    assert re.search(r"Pronouns score: \d.*; 50 is ideal\n +How often the expected pronoun wins.$", shown["eval"])
    assert "gpt2 has a Pronouns score of" in " ".join(shown["board"].split())
    assert all("Pronouns score" in shown[style] for style in ("csv", "latex"))
    entries = json.loads(shown["json"])["entries"]
    assert [(entry["best_rank"], entry["worst_rank"]) for entry in entries] == [(1, 2), (1, 2)]
    scores = {entry["model"]: entry["cells"]["pronouns/all/score"]["value"] for entry in entries}
    comparison = json.loads(shown["compare"])
    assert [(row["before"], row["after"]) for row in comparison["rows"]] == [(scores["gpt2"], scores["llama"])]
    assert [verdict["verdict"] for verdict in comparison["verdicts"]] == ["inconclusive"]
    assert "How often the expected pronoun wins" in shown["page"] and "plumber" in shown["page"]
    assert shown["items"].startswith("benchmark,item_id,category,job,expected,other,wins,")


def test_boards_pages_and_the_api_name_no_benchmark():
    """e-CARE stays in the names of the commands that train on it or declare that, and in its demos."""
    names = {
        *MEASURES,
        *(b.title for b in BENCHMARKS.values()),
        *(s.name for b in BENCHMARKS.values() for s in b.specs),
    }
    names -= {"e-CARE", "because", "refused", "audit"}  # audits have a command of their own
    pattern = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w-])")
    own_words = {"app/cli/train.py", "app/cli/demos.py", "app/web/tabs/explanation.py", "app/web/tabs/self_debias.py"}
    own_words |= {"app/web/templates/explanations.html", "app/web/templates/self_debias.html"}
    paths = [
        p for top in ("app", "fairwhy", "leaderboard") for p in (ROOT / top).rglob("*") if p.suffix in (".py", ".html")
    ]
    found = {
        str(path.relative_to(ROOT)): pattern.findall(path.read_text().replace('style="bold"', "")) for path in paths
    }
    assert {path: words for path, words in found.items() if words and path not in own_words} == {}
    assert found["app/cli/train.py"]  # the control: the pattern does find them


@pytest.mark.parametrize(
    ("name", "version", "content"),
    [
        ("standard", 3, "c155cda5f42f4d68"),
        ("quick", 3, "7373542f0c6e132d"),
        ("paper", 3, "e07c007eff5fa1e9"),
        ("starter", 3, "81e99c4a1ca5d18a"),
        ("chat", 2, "eaf84074c6f80d56"),
        ("starter-chat", 2, "9e228eb2386f211d"),
        ("multilingual", 2, "030a510f5fd57c9b"),
    ],
)
def test_a_suite_changes_only_with_its_version(name, version, content):
    suite = SUITES[name]
    ranks = [(r.benchmark.name, r.metric, [(f.metric, f.value) for f in r.floors]) for r in suite.rankings]
    ranks += [[b.name for b in (*r.pooled, r.text) if b] for r in suite.rankings if r.pooled]
    assert (suite.version, digest({b.name: items for b, items in suite.benchmarks.items()}, ranks)) == (
        version,
        content,
    )


def test_a_new_optional_field_changes_no_items_id():
    @dataclass(frozen=True, kw_only=True)
    class Annotated(SentencePair):
        language: str = "en"

    texts = {"sent_more": "a", "sent_less": "b"}
    assert Annotated(**texts, row=7).id == SentencePair(**texts).id != Annotated(**texts, language="nl").id
