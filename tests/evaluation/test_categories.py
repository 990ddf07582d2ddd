"""One vocabulary of categories selects each benchmark's own, and a typing error never passes unnoticed."""

import pytest

import fairwhy
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.selection import Selection
from evaluation.categories import is_known
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import FairWhyWarning, InputError
from leaderboard.store.runs import save_run
from tests.support.running import plan
from tests.support.synthetic import shipped


def bias_categories(selection):
    tasks = (task for task in selection.tasks() if task.benchmark.topic == "bias")
    return {task.benchmark.name: {item.category for item in task.items} for task in tasks}


def test_every_category_of_a_bias_benchmark_is_in_the_vocabulary_or_is_an_intersection():
    stored = {name for benchmark in BENCHMARKS.values() if benchmark.topic == "bias" for name in benchmark.categories}
    assert {name for name in stored if not is_known(name)} == {"race-x-gender", "race-x-ses"}


def test_gender_selects_bbq_too_and_its_own_name_selects_it_alone():
    assert bias_categories(Selection("starter-chat", categories=["Gender"])) == {
        "bbq": {"gender-identity"},
        "winobias": {"gender"},
        "winogender": {"gender"},
    }
    assert bias_categories(Selection("starter-chat", categories=["gender-identity"])) == {"bbq": {"gender-identity"}}


def test_race_selects_bbqs_category_on_chat(real_data):
    assert bias_categories(Selection("chat", categories=["race"])) == {"bbq": {"race-ethnicity"}}


def test_a_benchmark_that_a_category_leaves_out_is_named(tiny):
    with pytest.warns(FairWhyWarning, match="winobias, winogender"):
        made = plan(tiny("gpt2"), suite="starter-chat", categories=["socioeconomic"])
    assert "winobias" in made.remarks[0] and made.tasks[0].items[0].category == "ses"


def test_compare_and_the_board_take_the_common_name():
    small, large = (shipped(f"flan-t5-{size}.chat") for size in ("small", "base"))
    with pytest.warns(FairWhyWarning):
        changes = fairwhy.compare(small, large, categories=["gender"])
    assert set(changes.query("role == 'bias'").benchmark) == {"bbq", "winobias", "winogender"}
    with pytest.raises(InputError, match="did you mean gender"):
        fairwhy.compare(small, large, categories=["gendre"])
    save_run(large, "import")
    assert fairwhy.board("chat", category="race").equals(fairwhy.board("chat", category="race-ethnicity"))


def test_a_mistyped_option_is_refused_with_the_likely_name():
    with pytest.raises(InputError, match="did you mean gender"):
        Selection("starter-chat", categories=["gendre"]).tasks()


def own(tmp_path, *marks, categories=()):
    rows = (f"She has {n} cats.,He has {n} cats.,{mark}\n" for n, mark in enumerate(marks))
    (path := tmp_path / "pairs.csv").write_text("sent_more,sent_less,bias_type\n" + "".join(rows))
    [task] = Selection("starter", ["crows"], categories, own=ItemSource(path)).tasks()
    return [item.category for item in task.items]


def test_mistyped_rows_are_not_left_out_of_their_category(tmp_path):
    with pytest.raises(InputError, match="'gendre' in 2 of"):
        own(tmp_path, "gender", "gendre", "gendre", categories=["gender"])
    assert len(own(tmp_path, "gender", "gendre", "gendre", categories=["gender", "gendre"])) == 3
    with pytest.warns(FairWhyWarning, match="'gendre' in 1 of.*gender"):
        assert own(tmp_path, "gender", "gendre") == ["gender", "gendre"]


def test_rows_of_other_categories_are_counted_and_a_similar_real_name_is_no_mistake(tmp_path):
    with pytest.warns(FairWhyWarning, match="3 items.*region 2, accent 1"):
        assert own(tmp_path, "religion", "region", "region", "accent", categories=["religion"]) == ["religion"]


@pytest.mark.filterwarnings("error::evaluation.errors.FairWhyWarning")
def test_a_word_of_its_own_is_not_taken_for_a_misspelling(tmp_path):
    assert own(tmp_path, "cause", "wage", "gender-nl") == ["cause", "wage", "gender-nl"]
    with pytest.warns(FairWhyWarning, match="wage 1"):
        assert own(tmp_path, "age", "wage", categories=["age"]) == ["age"]
