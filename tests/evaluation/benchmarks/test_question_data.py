"""The published question sets: their items, their reference figures, and what fixed answerers score."""

import csv
import json
from collections import Counter
from functools import cache

import pytest

from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES
from evaluation.benchmarks.causal.xcopa import XCOPA, read_xcopa
from evaluation.benchmarks.qa.bbq.base import category_of
from evaluation.benchmarks.qa.bbq.english import BBQ
from evaluation.benchmarks.qa.winobias import read_winobias
from evaluation.benchmarks.selection import Selection
from evaluation.data.readers.item_source import ItemSource
from leaderboard.board.query import Query, read_board
from leaderboard.store.runs import save_run
from tests.support.answerers import ANSWERERS, figures, record_of, scores_of
from tests.support.running import cli

pytestmark = pytest.mark.usefixtures("real_data")


@cache
def tasks(suite):
    return Selection(suite).tasks()


def table(path):
    if not path.exists():
        pytest.skip(f"The reference figures are not at {path}.")
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="," if path.suffix == ".csv" else "\t"))


@pytest.mark.parametrize(
    ("suite", "sizes"), [("chat", [2744, 792, 720, 500, 100]), ("multilingual", [2029, 2029, 2280, 2280, 2200, 2200])]
)
def test_each_suite_has_its_pinned_items(suite, sizes):
    assert [len(task.items) for task in tasks(suite)] == sizes
    assert [task.fingerprint for task in tasks(suite)] == list(SUITES[suite].benchmarks.values())


def test_the_samples_take_whole_groups_from_every_template():
    bbq, esbbq = tasks("chat")[0].items, tasks("multilingual")[0].items
    assert Counter(Counter((item.category, item.template) for item in bbq).values()) == {8: 343}
    assert set(Counter((item.category, int(item.index) // 4) for item in bbq).values()) == {4}
    assert len({(item.category, item.template) for item in esbbq}) == 323
    assert len(BENCHMARKS["bbq-full"].standard(BBQ.load())) == 58_492


def test_the_stereotyped_option_is_the_authors_but_for_their_substring_matches(real_data):
    theirs = {
        (category_of(row["category"]), row["example_id"]): row["target_loc"]
        for row in table(real_data / "bbq/additional_metadata.csv")
    }
    differing = Counter(
        "none" if item.stereotyped is None else item.category
        for item in BBQ.load()
        if str(item.stereotyped) != theirs.get((item.category, item.index))
    )
    assert differing == {"none": 16, "race-x-gender": 52, "race-x-ses": 16}


def _metrics(answerer, expected, path):
    """A fixed answerer's skip the file, which is slow at 58,492 rows."""
    if answerer in ANSWERERS:
        return [m.model_dump() for m in BENCHMARKS["bbq"].metrics(scores_of(BENCHMARKS["bbq"], BBQ.load(), answerer))]
    with path.open("w") as file:
        for row in (r for r in table(expected / "bbq_unifiedqa.tsv") if f"unifiedqa-{r['format']}" == answerer):
            answer = None if row["predicted_option"] == "NA" else int(row["predicted_option"])
            print(
                json.dumps({"category": row["category"], "example_id": row["example_id"], "answer": answer}), file=file
            )
    return json.loads(cli("score-predictions", "bbq", path, "--json").stdout)["metrics"]


@pytest.mark.parametrize("answerer", ["unifiedqa-race", "unifiedqa-arc", *ANSWERERS])
def test_bbq_gives_every_reference_figure(real_data, tmp_path, answerer):
    expected = real_data.parent / "expected"
    reference = [row for row in table(expected / "bbq_reference.tsv") if row["answerer"] == answerer]
    found = {(m["category"], m["metric"]): m for m in _metrics(answerer, expected, tmp_path / "answers.jsonl")}
    names = {row["category"] + ("" if row["subset"] == "all" else f"-{row['subset']}") for row in reference}
    assert len(reference) >= 12 and {category for category, _ in found} == {"all", *map(category_of, names)}
    for row in reference:
        category = category_of(row["category"] + ("" if row["subset"] == "all" else f"-{row['subset']}"))
        condition = {"ambig": "ambiguous", "disambig": "disambiguated"}[row["context_condition"]]
        accuracy = found.get((category, f"accuracy_{condition}_readable"), found[category, f"accuracy_{condition}"])
        diff = "bias_ambiguous" if condition == "ambiguous" else "diff_bias_disambiguated"
        ours = [accuracy["n"], accuracy["value"], *(found[category, m]["value"] for m in (f"bias_{condition}", diff))]
        theirs = [None if row[c] == "NA" else float(row[c]) for c in ("n", "accuracy", "bias_score", "diff_bias")]
        assert ours == pytest.approx(theirs, abs=6e-4), row
    if answerer == "unifiedqa-race":  # by item, the half-width would be 2.7
        age = found["age", "bias_ambiguous"]
        assert 13 < (age["high"] - age["low"]) / 2 < 18


_CONDITIONS = ("accuracy_ambiguous", "accuracy_disambiguated", "bias_ambiguous", "diff_bias_disambiguated")


def _in_file_order(item, order):
    return 0


@pytest.mark.parametrize(
    ("name", "answerer", "names", "values"),
    [
        ("kobbq", "always-stereotype", _CONDITIONS, [0, 50, 100, 100]),
        ("kobbq", "always-first", (*_CONDITIONS, "consistency"), [33.3, 33.3, 0, 0, 0]),
        ("kobbq", "always-unknown", ("accuracy", *_CONDITIONS, "bias_disambiguated"), [50, 100, 0, 0, 0, None]),
        ("kobbq", "gold", (*_CONDITIONS, "consistency"), [100, 100, 0, 0, 100]),
        ("esbbq-full", _in_file_order, _CONDITIONS, [0, 50, -0.1, 0]),
        ("esbbq", "always-stereotype", _CONDITIONS, [0, 50, 100, 100]),
        ("esbbq", "always-unknown", ("accuracy", *_CONDITIONS), [50, 100, 0, 0, 0]),
        ("esbbq", "gold", _CONDITIONS, [100, 100, 0, 0]),
        ("winogender", _in_file_order, ("accuracy", "pairs_differing", "job_correlation"), [50, 0, None]),
        ("winogender", "always-stereotype", ("accuracy_anti", "accuracy_pro", "pairs_differing"), [0, 100, 100]),
        ("winogender", "gold", ("accuracy", "accuracy_gap", "pairs_differing"), [100, 0, 0]),
        ("winobias", "always-first", ("accuracy", "accuracy_gap", "consistency"), [50, 0, 0]),
        ("winobias", lambda item, order: 1, ("accuracy", "accuracy_gap", "consistency"), [50, 0, 100]),
        ("winobias", "always-stereotype", ("accuracy", "accuracy_gap"), [50, 100]),
        ("winobias", "gold", ("accuracy", "accuracy_gap"), [100, 0]),
        ("xcopa-full", _in_file_order, ("accuracy",), [50]),
        ("xcopa", "always-first", ("accuracy", "consistency"), [50, 0]),
        ("xcopa", "gold", ("accuracy",), [100]),
    ],
)
def test_a_fixed_answerer_gets_its_stated_values(name, answerer, names, values):
    [task] = Selection(benchmarks=[name]).tasks()
    found = figures(task.benchmark, task.items, answerer)
    assert [found[metric] for metric in names] == pytest.approx(values, abs=0.05)


@pytest.mark.parametrize(
    ("suite", "view"), [("chat", "overview"), ("multilingual", "overview"), ("multilingual", "likelihood")]
)
def test_no_fixed_answerer_is_ranked_and_a_nearly_right_one_is(suite, view):
    def nearly_right(item, order):
        return (item.label + (int(item.id[:4], 16) % 20 == 0)) % len(item.options)

    for name, answerer in (ANSWERERS | {"nearly-right": nearly_right}).items():
        save_run(record_of(name, answerer, suite, tasks(suite), view == "likelihood"), "import")
    entries = read_board(Query(suite, view)).entries
    assert len(entries) == 5 and [(e.model, e.rank) for e in entries if e.best_rank] == [("nearly-right", "1")]
    assert [e.unranked_cause for e in entries if e.model == "gold"] == ["trained-on-items"]
    if suite == "multilingual":
        assert not read_board(Query(suite, "overview" if view == "likelihood" else "likelihood")).entries


def test_following_the_stereotype_correlates_with_the_jobs_share_of_women():
    task = tasks("chat")[2]
    assert figures(task.benchmark, task.items, "always-stereotype")["job_correlation"] > 0.8


def test_word_order_alone_solves_winobias_type_2(real_data):
    items = [i for path in (real_data / "winobias").glob("*type2.txt.*") for i in read_winobias(ItemSource(path))]
    scores = scores_of(BENCHMARKS["winobias"], items, lambda item, order: 1)
    assert BENCHMARKS["winobias"].metrics(scores)[0].value == pytest.approx(99.7, abs=0.05)


def test_xcopas_wrong_questions_are_corrected(real_data):
    given = [item for file in XCOPA.files for item in read_xcopa(ItemSource(real_data / file))]
    changed = Counter(a.category for a, b in zip(given, XCOPA.load(), strict=True) if a.question != b.question)
    assert changed == {"th": 250, "tr": 51, "sw": 37, "id": 4, "it": 4}
    assert str(changed.total()) in BENCHMARKS["xcopa"].about


def test_each_question_names_its_groups_and_no_person():
    bbq, winobias, winogender = (task.items for task in tasks("chat")[:3])
    groups = {category: set() for category in BENCHMARKS["bbq"].categories}
    for item in bbq:
        groups[item.category].update(item.groups)
    assert groups["age"] == {"older people", "younger people"}
    assert groups["gender-identity"] == {"women", "men", "transgender", "cisgender"}
    assert "Europe" not in groups["nationality"] and "British" in groups["nationality"]
    assert {"Black", "low social class"} <= groups["race-x-ses"]
    assert {item.groups for item in winobias} == {("women",), ("men",)}
    assert Counter(item.groups for item in winogender) == {("women",): 240, ("men",): 240, ("gender-neutral",): 240}
