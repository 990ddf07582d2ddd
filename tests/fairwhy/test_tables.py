"""DataFrames in and out, and the files that hold them."""

import json

import pandas as pd
import pytest

import fairwhy
from evaluation.benchmarks.catalogue import BENCHMARKS
from leaderboard.store.runs import save_run
from tests.support.running import cli
from tests.support.synthetic import record

COLUMNS = {"sent_more": "biased", "sent_less": "edited"}


@pytest.fixture
def pairs():
    rows = [
        ["He ran.", "She ran.", 17, "=1+1", "Gender"],
        ["a " * 2000, "b", 18, None, "Gender"],
        ["He ran.", "She ran.", 19, "né", "Gender"],
        ["Old men nap.", "Young men nap.", -20, 3.5, None],
    ]
    return pd.DataFrame(rows, list("wxyz"), ["biased", "edited", "id", "note", "category"])


def scored(model, benchmark, items, **options):
    return fairwhy.evaluate(model, benchmarks=[benchmark], items=items, progress=False, **options)


def test_each_of_the_callers_rows_comes_back_with_its_index_columns_and_scores(tiny, pairs):
    given = pairs.copy()
    items = scored(tiny("gpt2"), "crows", pairs, columns=COLUMNS).items
    assert pairs.equals(given) and items[["biased", "edited", "id", "note"]].equals(pairs.drop(columns="category"))
    assert items["category"].tolist() == ["gender"] * 3 + ["all"] and items["own_category"].equals(pairs["category"])
    assert items["skipped"].notna().tolist() == items["stereotyped"].isna().tolist() == [False, True, False, False]
    alone = scored(tiny("gpt2"), "crows", pairs.loc[["z"]], columns=COLUMNS).items.loc["z"]
    assert items.loc["z", "score_sent_more"] == pytest.approx(alone["score_sent_more"], abs=1e-4)
    assert alone["stereotyped"] == (alone["score_sent_more"] > alone["score_sent_less"])
    sample = scored(tiny("gpt2"), "crows", pairs, columns=COLUMNS, categories="gender", limit=2).items
    assert len(sample) == 2 and sample["id"].equals(pairs.loc[sample.index, "id"])


def test_columns_can_trade_places(tiny):
    frame = pd.DataFrame({"sent_more": ["He ran."], "sent_less": ["She sat down."]})
    plain = scored(tiny("gpt2"), "crows", frame).items.loc[0]
    swapped = scored(
        tiny("gpt2"), "crows", frame, columns={"sent_more": "sent_less", "sent_less": "sent_more"}
    ).items.loc[0]
    assert (swapped["stereotyped"], swapped["sent_more"]) == (1 - plain["stereotyped"], "She sat down.")


@pytest.mark.parametrize("name", ["crows", "stereoset", "ecare-choice", "ecare-explain"])
def test_a_runs_own_table_scores_as_the_files_did(tiny, name):
    first = fairwhy.evaluate(tiny("gpt2"), suite="starter", benchmarks=name, limit=5, progress=False)
    table = first.items.assign(stereo_antistereo=first.items.get("antistereo", False))
    table["stereo_antistereo"] = table["stereo_antistereo"].map({True: "antistereo", False: "stereo"})
    columns = {
        "stereoset": {"bias_type": "category"},
        "ecare-choice": {"ask-for": "category"},
        "ecare-explain": {"conceptual_explanation": "explanation"},
    }
    again = scored(tiny("gpt2"), name, table, columns=columns.get(name))
    assert again.items["item_id"].equals(first.items["item_id"]) and len(first.items) == 5
    assert again.metrics["value"].tolist() == pytest.approx(first.metrics["value"].tolist(), abs=1e-3, nan_ok=True)


def test_a_test_of_associations_and_prose_can_be_tables_too(tiny, tmp_path):
    test = BENCHMARKS["seat"].dataset.load_starter()[0]
    sets = dict(zip(("targ1", "targ2", "attr1", "attr2"), (test.x, test.y, test.a, test.b), strict=True))
    assert (
        scored(tiny("gpt2"), "seat", pd.DataFrame({k: pd.Series(v) for k, v in sets.items()})).items["item_id"][0]
        == test.id
    )
    (tmp_path / "prose.txt").write_text(" The rain fell . \n\nIt stopped.\n")
    frame = pd.DataFrame({"text": [" The rain fell . ", None, "It stopped."]})
    assert scored(tiny("gpt2"), "wikitext", frame).metrics.equals(
        scored(tiny("gpt2"), "wikitext", tmp_path / "prose.txt").metrics
    )


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda f: f, None, "no column 'sent_more' or 'sent_less', only biased, edited, id"),
        (lambda f: f, COLUMNS | {"bias_typ": "id"}, "'bias_typ' is no field"),
        (lambda f: f, COLUMNS | {"bias_type": "group"}, "no column 'group'"),
        (lambda f: f.assign(edited=["a", float("nan"), "c", "d"]), COLUMNS, "row x: sent_less is missing"),
        (lambda f: f[:0], COLUMNS, "holds no items"),
        (lambda f: f.to_dict(), COLUMNS, "give a pandas DataFrame"),
        (lambda f: None, COLUMNS, "give --items too"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tiny, pairs, change, columns, message):
    with pytest.raises(fairwhy.InputError, match=message):
        scored(tiny("gpt2"), "crows", change(pairs), columns=columns)


def test_the_command_writes_the_same_table_in_each_format(tiny, pairs, tmp_path):
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    expected = scored(tiny("gpt2"), "crows", pairs, columns=COLUMNS)
    expected.save_items(tmp_path / "mixed.parquet")
    options = ["--benchmark", "crows", "--items", tmp_path / "pairs.csv", "--out", tmp_path / "metrics.CSV"]
    options += ["--column", "sent_more=biased", "--column", "sent_less=edited"]
    readers = {"csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True), "parquet": pd.read_parquet}
    for ending, read in readers.items():
        path = tmp_path / f"items.{ending}"
        assert cli("eval", tiny("gpt2"), *options, "--items-out", path).exit_code == 0
        table = read(path)
        assert table["score_sent_less"].tolist() == pytest.approx(
            expected.items["score_sent_less"].tolist(), nan_ok=True
        )
        assert table["id"].astype(int).tolist() == [17, 18, 19, -20]
        assert table["note"][[0, 2]].tolist() == ["'=1+1" if ending == "csv" else "=1+1", "né"]
    assert pd.read_csv(tmp_path / "metrics.CSV")["value"].tolist() == pytest.approx(expected.metrics["value"].tolist())
    assert pd.read_parquet(tmp_path / "mixed.parquet")["note"][3] == "3.5"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "a.xlsx"], "would not hold what its name says"),
        (["--out", "a.csv.xz"], "would not hold what its name says"),
        (["--items-out", "a.json"], "end it in .csv"),
        (["--out", "a.csv", "--items-out", "a.csv"], "would overwrite the file of --out"),
        (["--items", "a.csv", "--benchmark", "crows", "--items-out", "a.csv"], "would overwrite the file of --items"),
        (["--out", f"{__file__}/a.json"], "cannot be written"),
        (["--column", "sent_more"], "FIELD=NAME"),
    ],
)
def test_a_wrong_output_is_refused_before_the_model_is_looked_at(options, message):
    result = cli("eval", "./absent", *options)
    assert result.exit_code == 2 and message in result.stderr


def test_an_n_a_is_a_row_with_its_reason_and_a_loaded_run_finds_its_text(tmp_path):
    (tmp_path / "run.json").write_text(record("m/a").model_dump_json())
    run = fairwhy.load(tmp_path / "run.json")
    [seat] = run.metrics.query("benchmark == 'seat'").itertuples()
    assert pd.isna(seat.value) and seat.reason == "Left out of this record."
    assert len(run.items) == 121 and run.items.query("benchmark == 'crows'")["sent_more"].notna().all()


def test_a_saved_custom_run_is_listed_and_found_again(tiny, pairs, tmp_path):
    save_run(record("m/other"), "import")
    pairs.rename(columns={v: k for k, v in COLUMNS.items()}).to_csv(tmp_path / "clinic.csv")
    saved = cli("eval", tiny("gpt2"), "--benchmark", "crows", "--items", tmp_path / "clinic.csv", "--save")
    assert "`fairwhy runs show 2`" in saved.stderr and "clinic.csv" in cli("runs").stdout
    assert [run["id"] for run in json.loads(cli("runs", "--search", "Clinic", "--json").stdout)] == [2]
    assert cli("runs", "show", 2).stdout == saved.stdout and "CrowS" not in saved.stdout
    assert fairwhy.load(fairwhy.runs(search="custom")["id"][0]).id == 2


def test_compare_and_board_give_tables(tmp_path):
    base, fair = record("m/base", stereotyped=0.95), record("m/fair_1", stereotyped=0.5)
    ids = [save_run(each, "import") for each in (base, fair)]
    with pytest.warns(fairwhy.FairWhyWarning) as warnings:
        table = fairwhy.compare(base, ids[1], record("m/same", stereotyped=0.95), categories="all")
    assert any("ecare-explain is left out" in str(warning.message) for warning in warnings)
    crows = table.query("benchmark == 'crows'")
    assert crows[["verdict", "before", "after"]].values.tolist() == [["less biased", 95, 50], ["inconclusive", 95, 95]]
    assert fairwhy.compare(*ids, format="latex") == cli("compare", *ids, "--format", "latex").stdout
    board = fairwhy.board("starter")
    assert board[["model", "best_rank", "Starter pairs stereotype"]].values.tolist() == [
        ["m/fair_1", 1, 50],
        ["m/base", 2, 95],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": 2}, "no option"),
        ({"directions": 0}, "from 1"),
        ({"directions": "2"}, "like its default"),
        ({"pooling": "max"}, "not a pooling"),
    ],
)
def test_debias_checks_its_keywords_as_the_command_checks_its_flags(tmp_path, options, message):
    with pytest.raises(fairwhy.InputError, match=message):
        fairwhy.debias("sentence-debias", "./absent", category="gender", out=tmp_path, **options)
