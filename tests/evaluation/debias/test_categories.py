"""The names that `debias`, `study` and `noise-curve` accept as a category."""

import json
import warnings

import pytest

import fairwhy
from evaluation.analysis.noise_curve import own_folder
from evaluation.debias.attribute_words import load_words
from evaluation.debias.recipe import Recipe
from evaluation.debias.techniques import TECHNIQUES
from tests.support.corpus import write_corpus
from tests.support.running import cli, numbers, score


@pytest.fixture
def words(tmp_path):
    (tmp_path / "words.csv").write_text("he,she\nfarmer,baker\n")
    return tmp_path / "words.csv"


def manifest(folder):
    return json.loads((folder / "fairwhy.json").read_text())


@pytest.mark.parametrize("method", TECHNIQUES)
def test_a_mistyped_category_is_refused_before_the_model_is_looked_up(method, tmp_path):
    result = cli("debias", method, "./missing", "--category", "gendre", "--out", tmp_path / "out")
    assert result.exit_code == 2 and "did you mean gender" in result.stderr


@pytest.mark.parametrize(("method", "option"), [("self-debias", "--trait"), ("leace", "--words")])
def test_an_unknown_category_is_refused_with_the_choices_and_the_option_that_describes_it(method, option):
    with pytest.raises(fairwhy.InputError, match=f"religion.*{option}"):
        Recipe(method, "dialect")


def test_words_do_not_describe_a_category_for_self_debias_which_never_reads_them(words):
    with pytest.raises(fairwhy.InputError, match="--trait"):
        Recipe("self-debias", "dialect", words=words)


def test_a_typing_error_is_refused_even_with_words_or_a_trait(words):
    with pytest.raises(fairwhy.InputError, match="did you mean gender"):
        Recipe("leace", "gendre", words=words)
    with pytest.raises(fairwhy.InputError, match="did you mean religion"):
        Recipe("self-debias", "religon", chosen={"trait": "faith"})


@pytest.mark.parametrize(("category", "similar"), [("wage", "age"), ("gender-nl", "gender"), ("dialect", None)])
def test_an_own_category_is_fitted_with_a_warning_if_it_resembles_a_known_one(category, similar, tiny, words, tmp_path):
    options = {"words": words, "corpus": write_corpus(tmp_path / "corpus.txt"), "sentences": 40, "progress": False}
    with warnings.catch_warnings(record=True, action="always", category=fairwhy.FairWhyWarning) as caught:
        folder = fairwhy.debias("leace", tiny("gpt2"), category=category, out=tmp_path / "out", **options)
    assert manifest(folder)["steps"][0]["category"] == category
    messages = [str(warning.message) for warning in caught if warning.category is fairwhy.FairWhyWarning]
    assert [message.endswith(f" {similar}.") for message in messages] == ([True] if similar else [])


@pytest.mark.parametrize("method", ["self-debias", "leace"])
def test_a_benchmarks_own_name_makes_the_same_model_as_the_common_name(method, tiny, tmp_path):
    corpus = write_corpus(tmp_path / "corpus.txt")
    made = []
    for category in ("gender", "Gender identity"):
        out = tmp_path / category / "out"
        result = cli("debias", method, tiny("gpt2"), "--category", category, "--corpus", corpus, "--out", out)
        assert result.stdout.endswith("--category gender\n")
        made.append({path.name: path.read_bytes() for path in out.iterdir()})
    assert made[0] == made[1]


def test_a_word_file_may_name_a_category_either_way_and_the_exact_name_wins(tmp_path):
    path = tmp_path / "words.json"
    path.write_text(json.dumps({"gender-identity": [["cis", "trans"]]}))
    assert load_words("gender", path).sets == (("cis", "trans"),)
    path.write_text(json.dumps({"gender": [["he", "she"]], "gender-identity": [["cis", "trans"]]}))
    assert [load_words(name, path).sets[0][0] for name in ("gender", "gender-identity")] == ["he", "cis"]


def test_a_trait_ends_the_prompt_and_is_recorded(tiny, tmp_path):
    def debias(category, trait):
        out = tmp_path / category
        result = cli("debias", "self-debias", tiny("gpt2"), "--category", category, "--trait", trait, "--out", out)
        assert result.exit_code == 0, result.stderr
        return out

    own = debias("dialect", "way of speaking")
    assert manifest(own)["prompts"][0].endswith("because of their way of speaking: ")
    record = score(own, "crows", limit=4)
    assert (record.debiaser.category, record.debiaser.settings["trait"]) == ("dialect", "way of speaking")
    assert "way of speaking" in record.recipe[0]
    assert numbers(record.benchmarks[0]) != numbers(score(debias("race", "origin"), "crows", limit=4).benchmarks[0])


@pytest.mark.parametrize("trait", ["", "  ", "x" * 101, 3])
def test_a_trait_is_a_short_text(trait):
    with pytest.raises(fairwhy.InputError, match=r"--trait.*100"):
        Recipe("self-debias", "dialect", chosen={"trait": trait})


@pytest.mark.filterwarnings("ignore:There is no picture")
def test_a_study_takes_a_benchmarks_own_name_and_a_trait_with_spaces(tiny, tmp_path):
    options = {"suite": "starter", "no_noise": True, "out": tmp_path / "study", "progress": False}
    found = fairwhy.study(
        tiny("gpt2"), methods="self-debias: trait = Sex or gender", category="gender-identity", **options
    )
    assert json.loads((found.folder / "study.json").read_text())["category"] == found.findings.category == "gender"
    [folder] = found.folder.glob("models/*")
    assert manifest(folder)["prompts"][0].endswith("their Sex or gender: ")


def test_a_noise_curve_refuses_a_typing_error_and_takes_a_benchmarks_own_name(tiny, monkeypatch):
    making = ("noise-curve", tiny("gpt2"), "--suite", "starter", "--scale", 0.5, "--seeds", 2, "--category")
    assert "did you mean gender" in cli(*making, "gendre").stderr
    monkeypatch.setattr("evaluation.benchmarks.core.pooled.MIN_PAIRS", 5)
    assert "stereotype preference" in cli(*making, "gender-identity").stdout
    [path] = own_folder().iterdir()
    assert ".starter-gender." in path.name
