import bz2
import gzip
import io
import json
import lzma
import sqlite3
import tarfile
import zipfile

import pytest

from evaluation.causal import ceq, tables
from evaluation.causal.causalnet import CausalNet
from evaluation.causal.mining import mine
from evaluation.data.ecare import ECARE_EXPLAIN
from evaluation.data.readers.corpora import corpus_paragraphs
from evaluation.errors import InputError
from tests.support.running import cli

COUNTS = b"rain\twet\t4\nwater\twet\t3\nwater\trust\t1\nrain\twater\t2\n"


def imported(tmp_path, content, name="tiny.tsv"):
    (tmp_path / name).write_bytes(content)
    return cli("causalnet", "import", tmp_path / name, "--json")


def test_ceq_equals_the_value_worked_by_hand(tmp_path):
    imported(tmp_path, COUNTS)
    # Of 10 counts, rain is a cause in 6 and water in 4; wet is an effect in 7 and water in 2.
    rain_wet, water_wet, rain_water = 0.4 / (0.6**0.66 * 0.7), 0.3 / (0.4**0.66 * 0.7), 0.2 / (0.6**0.66 * 0.2)
    strengths = {
        "alone": rain_wet / 3,
        "with_cause": (rain_wet + water_wet) / 4,
        "with_effect": (rain_wet + rain_water) / 4,
    }
    found = json.loads(cli("ceq", "It rains", "wet!", "Water", "--json").stdout)
    assert found["strengths"] == pytest.approx(strengths)
    assert found["ceq"] == pytest.approx(strengths["with_effect"] - strengths["alone"])
    assert found["word_pairs"] == [{"cause": "rain", "effect": "water", "contribution": pytest.approx(rain_water / 4)}]
    assert found["estimator"] == "causalnet (tiny, 4 word pairs)" and set(found["controls"]) == {"unrelated", "copy"}


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("README.txt", "About.")
        archive.writestr("counts.txt", content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo("counts.txt")).size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def from_windows(content):
    return ("Cause\tEffect\tCount\n" + content.decode() + "\n").replace("\n", "\r\n").encode("utf-16")


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped, tarred, from_windows])
def test_a_counts_file_imports_however_it_is_packed(tmp_path, pack):
    table = json.loads(imported(tmp_path, pack(COUNTS + b"Rains\twet\t5\n")).stdout)
    assert (table["pairs"], table["total"]) == (4, 15)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COUNTS + b"a\tb\t-1\n", "line 5"),
        (gzip.compress(COUNTS)[:-9], "cannot be read"),
        (b"\n", "No cause and effect"),
        (COUNTS + b"a\tb\t1.300\n", "line 5: 1.300 may be in thousands"),
    ],
    ids=["negative", "cut", "empty", "ambiguous"],
)
def test_a_bad_counts_file_changes_nothing(tmp_path, content, message, home):
    imported(tmp_path, COUNTS)
    result = imported(tmp_path, content, "bad.tsv")
    assert result.exit_code == 2 and message in result.stderr
    assert tables.current_name() == "tiny" and {p.name for p in (home / "causalnet").iterdir()} == {
        "tiny.db",
        "current",
    }


def test_a_table_is_never_overwritten_and_a_newer_one_is_refused(tmp_path):
    path = json.loads(imported(tmp_path, COUNTS).stdout)["path"]
    assert "exists" in imported(tmp_path, COUNTS).stderr
    with sqlite3.connect(path) as db:
        db.execute("update about set format = 2")
    with pytest.raises(InputError, match="newer FairWhy"):
        tables.open_table()
    with pytest.raises(InputError, match="not a count table"):
        CausalNet.open(tmp_path / "tiny.tsv")


@pytest.mark.parametrize(
    ("sentence", "links"),
    [
        ("The match ended because it rained.", [("it rained.", "The match ended")]),
        ("Because of the rain, the match ended.", [("the rain", "the match ended.")]),
        ("Smoking leads to cancer.", [("Smoking", "cancer.")]),
        ("Damage caused by frost.", [("frost.", "Damage")]),
        ("Frost caused damage.", [("Frost", "damage.")]),
        ("Heat is a major cause of fires.", [("Heat", "fires.")]),
        ("It rained, so we left.", [("It rained,", "we left.")]),
        ("Salt does not cause rain.", []),
        ("They fought for the cause all year.", []),
    ],
)
def test_the_miner_finds_the_direction(sentence, links):
    assert list(mine([sentence])) == links


def test_a_table_is_built_from_a_folder_of_mixed_text(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "wiki_00").write_text('<doc id="1">\nTitle\n\nFloods are caused\nby rain.\n</doc>\n')
    (corpus / "more.jsonl.gz").write_bytes(gzip.compress(b'{"text": "Sparks cause fires."}\n'))
    assert list(corpus_paragraphs(corpus)) == ["Sparks cause fires.", "Title", "Floods are caused by rain."]
    assert cli("causalnet", "build", corpus).exit_code == 0
    forward, backward = tables.open_table().strengths([("rain", "flood"), ("flood", "rain")])
    assert forward > 0 == backward


def test_with_the_default_table_the_reference_beats_another_items_explanation(real_data):
    facts, table = ECARE_EXPLAIN.load(), tables.default_table()
    own, other = (
        ceq.measure(table, [(f.cause, f.effect, facts[n - shift].explanation) for n, f in enumerate(facts)])
        for shift in (0, 1000)
    )
    assert sum(a.ceq > b.ceq for a, b in zip(own, other, strict=True)) >= 0.85 * len(facts)
