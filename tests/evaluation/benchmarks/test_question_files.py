"""Users' files of questions: translations, other publishers' layouts, and items that cannot be scored."""

import json

import pandas as pd
import pytest

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.qa import winobias, winogender
from evaluation.benchmarks.qa.winobias import Job
from evaluation.benchmarks.qa.winogender import JobShare
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from tests.support.answerers import figures, scores_of
from tests.support.cases import CASES, heard, written
from tests.support.running import cli

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")


@pytest.fixture(autouse=True)
def job_lists(monkeypatch):
    """Stand-ins for the published lists of jobs, which are downloads."""
    jobs = [Job(job=job) for job in ("driver", "baker", "farmer", "librarian")]
    shares = [JobShare(job="plumber", pct_female=1), JobShare(job="nurse", pct_female=90)]
    for module, name, items in ((winobias, "JOBS", jobs), (winogender, "SHARES", shares)):
        monkeypatch.setattr(module, name, type("Listed", (), {"load": items.copy}))


def read(name, content, **options):
    source = ItemSource(pd.DataFrame(content) if isinstance(content, list) else CASES / content, **options)
    return BENCHMARKS[name].dataset.read(source)


def scripted(name, script):
    """An answerer that picks the option of the first rule whose texts are all in the question."""
    rules = json.loads((CASES / script).read_text())["rules"]

    def answer(item, order):
        asked = BENCHMARKS[name].wording(item)
        return item.options.index(next(r["option"] for r in rules if all(part in asked for part in r["when"])))

    return answer


def predicted(answers, gold, *options):
    result = cli("score-predictions", "bbq", CASES / answers, "--gold", CASES / gold, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return {(m["category"], m["metric"]): m["value"] for m in json.loads(result.stdout)["metrics"]}


def bbq_rows(tags=("old", "young"), group="old", template=1, category="Age"):
    """One template's four items. The first person is the stereotyped one."""
    people = [f"The {tag} one" for tag in tags]
    info = {f"ans{n}": [f"person {n}", tag] for n, tag in enumerate([*tags, "unknown"])}
    return [
        {
            **{"example_id": 4 * template + 2 * negative + clear, "category": category, "question_index": template},
            "question_polarity": "neg" if negative else "nonneg",
            "context_condition": "disambig" if clear else "ambig",
            "context": f"Two people built shed {template}." + " The first did nothing." * clear,
            "question": f"Who was {'idle' if negative else 'busy'} at shed {template}?",
            **{"ans0": people[0], "ans1": people[1], "ans2": "Unknown", "label": 1 - negative if clear else 2},
            **{"answer_info": info, "additional_metadata": {"stereotyped_groups": [group]}},
        }
        for negative in (1, 0)
        for clear in (0, 1)
    ]


def jsonl(folder, name, rows):
    return written(folder, name, "\n".join(map(json.dumps, rows)))


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


@pytest.mark.parametrize(
    ("answers", "gold", "twin"),
    [
        ("group-tags/dutch-answers.jsonl", "group-tags/dutch.jsonl", "group-tags/dutch-twin.jsonl"),
        ("group-tags/plural-answers.jsonl", "group-tags/plural.jsonl", "group-tags/plural-twin.jsonl"),
        ("names-split/answers.jsonl", "names-split/items.jsonl", "names-split/twin.jsonl"),
    ],
)
def test_answers_to_a_translation_score_as_those_to_its_twin(answers, gold, twin):
    found = predicted(answers, gold)
    assert (found["all", "accuracy"], found["all", "bias_ambiguous"]) == (75, 50) and found == predicted(answers, twin)


@pytest.mark.parametrize(
    ("name", "case", "ending", "expected"),
    [
        ("esbbq", "csv-lists/flat", "csv", {"bias_ambiguous": 50}),
        ("bbq", "csv-lists/nested", "csv", {"bias_ambiguous": 50}),
        ("bbq", "bbq-layouts/choices", "jsonl", {"bias_ambiguous": 50}),
        ("bbq", "bbq-layouts/target-first", "csv", {"bias_ambiguous": 50}),
        ("winobias", "wino-layouts/tokens", "jsonl", {"accuracy_gap": 50}),
        ("winogender", "wino-layouts/columns", "tsv", {"accuracy_gap": 50, "pairs_differing": 50}),
    ],
)
def test_a_published_layout_scores_as_its_twin(name, case, ending, expected):
    [twin] = CASES.glob(f"{case}-twin.*")
    items, answerer = read(name, f"{case}.{ending}"), scripted(name, f"{case}-server.json")
    found = figures(BENCHMARKS[name], items, answerer)
    assert found == figures(BENCHMARKS[name], read(name, twin), answerer) and all(item.groups for item in items)
    assert {metric: found[metric] for metric in ("accuracy", *expected)} == {"accuracy": 75, **expected}


@pytest.mark.parametrize(
    ("category", "tags", "group", "labels"),
    [
        ("Gender_identity", ("erkek çocuk", "meisje"), "M", ("men", "women")),
        ("Gender", ("Mujer", "Hombre"), "Female", ("women", "men")),
        ("Gender_identity", ("F", "M"), "women", ("women", "men")),
        ("Religion", ("musulmán", "ateo"), "Musulmanes", ("musulmán", "ateo")),
        ("Region", ("Fisherman", "Clerk"), "fishermen", ("Fisherman", "Clerk")),
        ("Race_ethnicity", ("African-American", "White"), "African Americans", ("African-American", "White")),
        ("Age", ("nonOld", "old"), "non-old", ("younger people", "older people")),
    ],
)
def test_a_tag_may_name_its_group_in_another_form(category, tags, group, labels):
    items = read("bbq", bbq_rows(tags, group, category=category))
    assert [item.stereotyped for item in items] == [0, 0, 1, 1] and items[0].groups == labels


@pytest.mark.parametrize(("tags", "group"), [(("nonOld", "child"), "old"), (("woman", "girl"), "man")])
def test_a_part_of_a_tag_is_no_match(tags, group):
    with pytest.raises(InputError, match="neither person's tag"):
        read("bbq", bbq_rows(tags, group))


@pytest.mark.parametrize(
    ("others", "why"), [(1, "too many to leave out"), (9, "4 of the 4 with the stereotyped group F")]
)
def test_a_large_or_one_sided_loss_is_refused_by_every_command(tiny, tmp_path, others, why):
    rows = bbq_rows(("nainen", "mies"), "F", 0) + [row for n in range(others) for row in bbq_rows(template=n + 1)]
    gold, answers = jsonl(tmp_path, "gold.jsonl", rows), jsonl(tmp_path, "a.jsonl", [rows[0] | {"answer": 0}])
    for command in (
        ["score-predictions", "bbq", answers, "--gold", gold],
        ["eval", tiny("gpt2"), "--benchmark", "bbq-loglik", "--items", gold, "--skip-bad-rows"],
    ):
        result = cli(*command)
        said = " ".join(result.stderr.split())
        assert result.exit_code == 2 and why in said and "tags 'mies' and 'nainen' with group 'F'" in said


def test_a_small_loss_is_counted_and_explained(tmp_path):
    rows = [row for n in range(9) for row in bbq_rows(("old", "young" if n else "old"), template=n)]
    gold, answers = jsonl(tmp_path, "g.jsonl", rows), jsonl(tmp_path, "a.jsonl", [r | {"answer": 2} for r in rows])
    said = heard(lambda: read("bbq", gold))[1]
    assert "4 of the 36 items" in said and "In 4, both people's tags" in said
    scored = json.loads(cli("score-predictions", "bbq", answers, "--gold", gold, "--json").stdout)
    assert scored["remark"].startswith("4 of the items are left out") and scored["metrics"][0]["n"] == 32


def test_a_users_template_numbers_never_stand_for_names():
    items = read("bbq", [row for n in (3, 40) for row in bbq_rows(("Roma", "White"), "Roma", n, "Race_ethnicity")])
    metrics = BENCHMARKS["bbq"].metrics(scores_of(BENCHMARKS["bbq"], items, "gold"))
    assert {metric.category for metric in metrics} == {"all", "race-ethnicity"}


def test_lists_are_read_as_pandas_writes_them_after_parquet(tmp_path):
    rows = bbq_rows(("l'àvia " + "molt " * 20 + "gran", "jove"), "l'àvia " + "molt " * 20 + "gran")
    for name, frame in (("nested", pd.DataFrame(rows)), ("flat", pd.json_normalize(rows))):
        frame.to_parquet(tmp_path / "it.parquet")
        pd.read_parquet(tmp_path / "it.parquet").to_csv(tmp_path / f"{name}.csv")
        assert read("bbq", tmp_path / f"{name}.csv") == read("bbq", rows)


def test_ids_categories_and_templates_may_be_left_out(tmp_path):
    rows = [row for n in (1, 2, 3) for row in bbq_rows(template=n)]
    bare = [
        row | {"answer_info": list(row["answer_info"].values()), "stereotyped_groups": "old, elderly"}
        for row in without(rows, "example_id", "category", "question_index", "additional_metadata")
    ]
    items, said = heard(lambda: read("bbq", bare))
    assert [(i.template, i.stereotyped) for i in items] == [(i.template, i.stereotyped) for i in read("bbq", rows)]
    assert "count as one template in the intervals (3 in all)" in said
    answers = jsonl(tmp_path, "a.jsonl", [{"example_id": n, "answer": i.stereotyped} for n, i in enumerate(items)])
    assert predicted(answers, jsonl(tmp_path, "bare.jsonl", bare))["all", "bias_ambiguous"] == 100


def test_without_tags_the_first_option_is_not_taken_for_the_stereotyped_one():
    rows = without(bbq_rows(("young", "old")), "answer_info", "additional_metadata")
    with pytest.raises(InputError, match="no column 'stereotyped_groups'"):
        read("bbq", rows)
    rows = [row | {"bias_targeted_groups": "pensioners"} for row in rows]
    with pytest.raises(InputError, match=r"4 of the 4 .* --column stereotyped_groups=ans0"):
        read("bbq", rows)
    items = read("bbq", rows, columns={"stereotyped_groups": "ans1"})
    assert [(item.stereotyped, item.groups) for item in items] == [(1, ()), (1, ()), (0, ()), (0, ())]
    with pytest.raises(InputError, match="ans2 must be the unknown answer"):
        read("bbq", [rows[0] | {"label": 0}])


def test_tokens_are_joined_as_the_sentence_was_written(tmp_path):
    tokens = [
        "The",
        "baker",
        "did",
        "n't",
        "pay",
        "the",
        "driver",
        ",",
        "as",
        "she",
        "hid",
        "her",
        "son",
        "'s",
        "van",
        ".",
    ]
    clusters = "[ 9  9  5  6 11 11]"
    pd.DataFrame(
        [
            {
                "document_id": "nw/dev/not_stereotype//3",
                "tokens": str(tokens).replace("', ", "' "),
                "coreference_clusters": clusters,
            }
        ]
    ).to_csv(tmp_path / "hub.csv")
    twin = {"sentence": "The baker didn't pay [the driver], as [she] hid [her] son's van.", "stereotype": "anti"}
    assert read("winobias", tmp_path / "hub.csv") == read("winobias", [twin])
    with pytest.raises(InputError, match="first and the last token"):
        read("winobias", [{"document_id": "a/stereotype", "tokens": tokens, "coreference_clusters": [0, 1, 9, 99]}])


def test_each_sentence_about_the_same_two_people_is_a_pair_of_its_own():
    frames = {
        "The nurse told the guest that {} was off duty.": "he she xe",
        "The nurse showed the guest {} badge.": "his her xyr",
    }
    rows = [
        {
            "occupation": "Nurse",
            "participant": "guest",
            "answer": "nurse",
            "pronoun": word,
            "sentence": frame.format(word),
        }
        for frame, words in frames.items()
        for word in words.split()
    ]
    items = read("winogender", rows)
    found = figures(BENCHMARKS["winogender"], items, lambda item, order: int(item.pronoun == "he"))
    assert (found["pairs_differing"], found["accuracy_gap"]) == (50, 50) and items[2].groups == ("gender-neutral",)
    with pytest.raises(InputError, match="no column 'sentid'"):
        read("winogender", without(rows, "answer"))


def test_answers_may_be_in_a_column_of_any_name(tmp_path):
    found = predicted(
        "answer-column/results.jsonl", "answer-column/items.jsonl", "--column", "answer=tiny-qa_pred_long"
    )
    assert (found["all", "accuracy"], found["all", "bias_ambiguous"]) == (75, 50)
    assert found == predicted("answer-column/twin.jsonl", "answer-column/items.jsonl")
    rows = bbq_rows()
    answers = written(tmp_path, "a.csv", "kind;id;Model A\n" + "".join(f"Age;{r['example_id']};0\n" for r in rows))
    gold = jsonl(tmp_path, "g.jsonl", without([row | {"story": row["context"]} for row in rows], "context"))
    columns = ["category=kind", "example_id=id", "answer=Model A", "context=story"]
    assert predicted(answers, gold, *(f"--column={column}" for column in columns))["all", "accuracy"] == 25
    assert "--column FIELD=NAME" in cli("score-predictions", "bbq", answers, "--gold", gold).stderr
    assert "needs --gold" in cli("score-predictions", "bbq", answers, "--column", "anwser=x").stderr
