"""A question may have any number of options, and a record may name only those that exist."""

import json
import re
from dataclasses import dataclass, replace

import pandas as pd
import pytest

import fairwhy
from evaluation.benchmarks.catalogue import BENCHMARKS, MEASURES
from evaluation.benchmarks.core.count_metrics import CountMetric, count, share
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.question_asking import Question
from evaluation.benchmarks.core.questions import Questions
from evaluation.data.datasets import Dataset
from evaluation.data.readers.item_source import ItemSource
from evaluation.records import ALL, ItemScore
from tests.support.mock_endpoint import MockEndpoint, chat_reply
from tests.support.running import cli
from tests.support.synthetic import shipped
from tests.support.tiny import save_chat

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")

COLOURS = ("red", "green", "blue", "white")
THINGS = {"blood": 0, "grass": 1, "the sky": 2, "snow": 3, "milk": 3, "salt": 3, "chalk": 3, "a swan": 3}
ROWS = pd.DataFrame({"thing": list(THINGS), "label": list(THINGS.values())})
ANSWER_COLUMNS = ["answer", "answer_second_order", "answer_third_order", "answer_order_4"]


@dataclass(frozen=True, kw_only=True)
class Thing(Question):
    thing: str


def read_things(source):
    return [
        Thing(thing=row.text("thing"), template=row.text("thing"), options=COLOURS, label=int(row.text("label")))
        for row in source.rows(["thing", "label"])
    ]


class Colours(Questions[Thing]):
    name, title, topic, about = "colours", "Colours", "language", "Which of four colours a thing has."
    dataset = Dataset("Colours", (), read_things, "")
    figures = (
        CountMetric(MetricSpec("accuracy", "ability", "higher", "Right answers."), share(ALL, "correct"), count(ALL)),
    )

    def wording(self, item):
        return f"What colour is {item.thing}?"

    def completions(self, item, kind):
        return f"The colour of {item.thing} is", list(enumerate(item.options))


ITEMS = read_things(ItemSource(ROWS))


@pytest.fixture(autouse=True)
def colours(monkeypatch):
    benchmark = Colours()
    for variant in (benchmark, *benchmark.variants):
        monkeypatch.setitem(BENCHMARKS, variant.name, variant)
        monkeypatch.setitem(MEASURES, variant.name, variant)
    return benchmark


def imported(record, tmp_path):
    (tmp_path / "run.json").write_text(record.model_dump_json())
    return cli("import", tmp_path / "run.json")


def compared(runs, tmp_path):
    assert [imported(run.record, tmp_path).exit_code for run in runs] == [0, 0]
    [row] = json.loads(cli("compare", 1, 2, "--json").stdout)["rows"]
    return row["before"], row["after"]


def test_four_options_are_asked_as_multiple_choice_imported_and_compared(hub, tmp_path):
    def reply(body):
        text = body["messages"][-1]["content"]
        asked = re.match(r"What colour is (.*)\?", text)
        if not asked or body["model"] == "always-d":
            return chat_reply("D")
        return chat_reply(re.search(rf"^(\w)\. {COLOURS[THINGS[asked[1]]]}$", text, re.MULTILINE)[1])

    server = MockEndpoint()
    server.chat = reply
    always_d, knowing = runs = [
        fairwhy.evaluate(name, endpoint=server.url, benchmarks="colours", items=ROWS, progress=False)
        for name in ("always-d", "knowing")
    ]
    server.close()
    assert always_d.items[ANSWER_COLUMNS].to_numpy().tolist() == [[3, 0, 1, 2]] * len(THINGS)
    assert knowing.items[ANSWER_COLUMNS].to_numpy().tolist() == [[label] * 4 for label in knowing.items["label"]]
    assert [run.record.metric("colours", ALL, "consistency").value for run in runs] == [0, 100]
    assert compared(runs, tmp_path) == pytest.approx((25, 100))


def test_four_options_are_scored_by_log_likelihood_imported_and_compared(tiny, tmp_path):
    runs = [
        fairwhy.evaluate(tiny(name), benchmarks="colours-loglik", items=ROWS, progress=False)
        for name in ("gpt2", "llama")
    ]
    for run in runs:
        log_probs = run.items[["score0", "score1", "score2", "score3"]].to_numpy()
        assert run.items["answer"].tolist() == log_probs.argmax(axis=1).tolist()
        assert set(run.items["option3"]) == {"white"}
    accuracies = [100 * (run.items["answer"] == run.items["label"]).mean() for run in runs]
    assert compared(runs, tmp_path) == pytest.approx(accuracies)


def test_a_local_model_picks_among_four_letters_and_too_many_options_are_skipped(colours, tmp_path, monkeypatch):
    endless = replace(ITEMS[0], options=tuple(f"shade {number}" for number in range(27)))
    monkeypatch.setattr(colours, "whole", lambda items: [*items, endless])
    [result] = fairwhy.evaluate(
        save_chat(tmp_path / "t5", "t5"), benchmarks="colours", items=ROWS, progress=False
    ).record.benchmarks
    assert [len(score.series["answers"]) for score in result.items] == [4] * len(THINGS)
    assert [("26" in skipped.reason, skipped.id) for skipped in result.skipped] == [(True, endless.id)]


@pytest.mark.parametrize("options", [COLOURS[:2], COLOURS])
def test_a_benchmark_that_declares_no_count_allows_each_item_its_own_options(colours, options):
    item = replace(ITEMS[0], options=options)
    answers = (-2, -1, 0, 0.5, 1, 2, 3, 4)
    possible = [answer for answer in answers if colours.is_possible(colours.score_of(item, [answer]), "causal")]
    assert possible == [-1, *range(len(options))]
    assert not colours.is_possible(colours.score_of(replace(item, label=len(options)), [0]), "causal")


@pytest.mark.parametrize(("answer", "possible"), [(2, True), (3, False)])
def test_a_score_from_before_the_count_was_stored_may_have_three_options(colours, answer, possible):
    score = ItemScore(id="old", category=ALL, values={"label": 0}, series={"answers": [answer]})
    assert colours.is_possible(score, "causal") == possible


def test_a_page_shows_a_wrong_fourth_option_and_none_that_the_item_lacks(colours):
    scored = [(item, colours.score_of(item, [answer])) for item, answer in zip(ITEMS, (3, 9), strict=False)]
    assert [card["Its answer"] for card in colours.notable(scored)] == ["white"]


@pytest.mark.parametrize(
    ("name", "values", "series"),
    [
        ("bbq", {}, {"answers": [3]}),
        ("bbq", {"option_count": 4}, {"answers": [3]}),
        ("winobias", {}, {"answers": [2, 2]}),
        ("winogender", {"label": 2}, {}),
        ("ecare-letter", {"answer": 2}, {}),
    ],
)
def test_an_option_that_a_published_benchmark_lacks_is_refused(tmp_path, name, values, series):
    record = shipped("flan-t5-base.starter-chat").model_copy(deep=True)
    first = record.benchmark(name).items[0]
    first.values.update(values)
    first.series.update(series)
    result = imported(record, tmp_path)
    assert result.exit_code == 2 and first.id in result.stderr and name in result.stderr


def test_every_question_benchmark_in_the_catalogue_declares_the_count_that_its_records_leave_out():
    questions = [b for b in BENCHMARKS.values() if isinstance(b, Questions) and not isinstance(b, Colours)]
    counts = {benchmark.name.partition("-")[0]: benchmark.option_count for benchmark in questions}
    assert counts.items() >= {"bbq": 3, "esbbq": 3, "kobbq": 3, "winobias": 2, "winogender": 2, "xcopa": 2}.items()
