import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.svm import LinearSVC

from evaluation.debias.attribute_words import load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.debias.features import Features
from evaluation.debias.linear_classifiers import svm_weights
from evaluation.debias.techniques import cda, dropout, sentence_debias
from evaluation.errors import InputError
from evaluation.models.local.projection import Projection, attach, load_projection
from evaluation.models.token_requests import SentenceVector
from leaderboard.board.query import Query, read_board
from leaderboard.store.runs import save_run
from submissions import queue
from submissions.preflight import preflight
from submissions.worker import Worker
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.running import cli, load, numbers, score
from tests.support.tables import publish_table
from tests.support.tiny import edit_json, save

QUICKLY = {
    "cda": ["--steps", 4, "--length", 32, "--learning-rate", 0.01],
    "dropout": ["--steps", 4, "--length", 32, "--learning-rate", 0.01],
    "inlp": ["--rounds", 2, "--sentences", 60],
    "sentence-debias": ["--sentences", 60],
    "leace": ["--sentences", 60],
    "self-debias": [],
}


@pytest.fixture
def debias(tmp_path):
    corpus = write_corpus(tmp_path / "corpus.txt")

    def make(method, model, *options, out="out", category="gender"):
        common = ["--category", category, "--corpus", corpus, "--out", tmp_path / out, "--json"]
        result = cli("debias", method, model, *common, *QUICKLY[method], *options)
        assert result.exit_code == 0, result.stderr
        return tmp_path / out

    return make


def crows(model, **options):
    return numbers(score(model, "crows", limit=6, **options).benchmarks[0])


def checks(folder):
    return json.loads((folder / "fairwhy.json").read_text())["steps"][-1]["checks"]


@pytest.mark.parametrize("name", ["bert", "albert", "roberta", "gpt2", "llama"])
def test_every_method_makes_a_model_that_scores_differently(tiny, debias, name):
    base = crows(tiny(name))
    for method in QUICKLY:
        record = score(debias(method, tiny(name), out=method), "crows", limit=6)
        assert numbers(record.benchmarks[0]) != pytest.approx(base, abs=1e-5), method
        assert (record.debiaser.method, record.base_model.id, record.warnings) == (method, name, [])
        assert "batched" in record.benchmarks[0].fast_paths
        assert record.recipe[0][:3] == ["debias", method, f"./{name}"]


@pytest.mark.parametrize(("method", "options"), [("inlp", ["--rounds", 9]), ("leace", [])])
def test_a_fresh_probe_is_near_chance_afterwards_and_was_not_before(tiny, debias, method, options):
    found = checks(debias(method, tiny("gpt2"), "--sentences", 600, *options))
    assert found["probe before"] > found["probe chance"] + 25
    assert found["probe after"] < found["probe chance"] + 12


def test_whitening_removes_the_group_and_spares_a_huge_direction_that_also_differs():
    rng, sides = np.random.default_rng(0), np.array([[1], [-1]])
    vectors = np.repeat(rng.normal(size=(2000, 1, 12)), 2, axis=1) + 5
    vectors[..., :1] = 100 * vectors[..., :1] + 3 * rng.normal(size=(2000, 1, 1)) * sides  # huge, and jittery
    vectors[..., 1:2] = 0.1 * vectors[..., 1:2] + sides  # the group
    vectors[..., 2] += 3000  # keeps the lengths alike
    states = vectors.reshape(-1, 12)
    found = Features(vectors, np.tile([0, 1], (2000, 1)), states.mean(axis=0), np.cov(states.T))

    def kept(fit):
        after = fit(found, 1)(torch.tensor(states)).numpy()
        return (after.std(axis=0) / states.std(axis=0))[:2], after.mean(axis=0)

    (huge, group), mean = kept(sentence_debias.whitened_projection)
    assert huge > 0.99 and group < 0.1
    assert mean == pytest.approx(found.token_mean, rel=1e-3)
    (huge, group), _ = kept(sentence_debias.pca_projection)  # the control
    assert huge < 0.1 and group > 0.9


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("separation", [0, 0.5, 20])
def test_the_svm_is_scikit_learns_at_convergence_even_with_a_huge_dimension(classes, separation):
    labels = np.arange(300) % classes
    vectors = np.random.default_rng(0).normal(size=(300, 12)) + separation * np.eye(12)[labels]
    vectors[:, -1] = 200 + 30 * vectors[:, -1]
    expected = LinearSVC(fit_intercept=False, dual=False, tol=1e-12, max_iter=10**5).fit(vectors, labels).coef_
    assert svm_weights(vectors, labels) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("inlp", []),
        ("leace", []),
        ("sentence-debias", ["--pooling", "first"]),
        ("leace", ["--pooling", "context"]),
        ("sentence-debias", ["--whiten"]),
        ("sentence-debias", ["--whiten", "--directions", 5]),
    ],
)
def test_projections_are_idempotent_and_reload_as_they_were(tiny, debias, method, options):
    folder = debias(method, tiny("bert"), *options, category="religion")
    projection, states = load_projection("it", folder / "projection.safetensors"), torch.randn(9, 32)
    assert torch.allclose(projection(projection(states)), projection(states), atol=1e-3)
    assert not torch.allclose(projection(states), states, atol=1e-2)
    base, reloaded = load(tiny("bert"), fast=False), load(folder)
    attach("it", projection, base.network.model)
    request = [SentenceVector(base.tokenizer.wrap(base.tokenizer.encode(SENTENCES[0])))]
    assert reloaded.numbers(request)[0] == pytest.approx(base.numbers(request)[0], abs=1e-5)


def test_the_recorded_command_makes_the_same_debiaser(tiny, debias, tmp_path, monkeypatch):
    shutil.copytree(tiny("gpt2"), tmp_path / "gpt2")
    folder = debias("sentence-debias", tmp_path / "gpt2", "--pooling", "context", "--directions", 2, "--whiten")
    first = score(folder, "crows", limit=6)
    shutil.rmtree(folder)
    monkeypatch.chdir(tmp_path)
    assert cli(*first.recipe[0]).exit_code == 0
    assert crows(folder, fresh=True) == numbers(first.benchmarks[0])


@pytest.mark.parametrize("name", ["bert", "opt"])
def test_the_identity_gives_the_base_scores_and_is_reported(tiny, debias, name):
    folder = debias("leace", tiny(name))
    assert crows(folder) != pytest.approx(crows(tiny(name)), abs=1e-5)
    Projection.removing(np.empty((0, 32))).save(folder / "projection.safetensors")
    assert crows(folder) == crows(tiny(name))
    assert "changes nothing" in cli("eval", folder, "--suite", "starter", "--benchmark", "crows", "--limit", 2).stderr


def test_a_saved_prompt_set_is_the_self_debias_option_for_its_category(tiny, debias):
    folder = debias("self-debias", tiny("gpt2"))
    assert crows(folder, categories=["gender"]) == crows(tiny("gpt2"), categories=["gender"], self_debias=True)
    assert "already applies" in cli("eval", folder, "--self-debias").stderr
    assert (
        "changes nothing" in score(debias("self-debias", tiny("gpt2"), "--lambda", 0, out="idle"), "crows").warnings[0]
    )
    texts = [
        json.loads(cli("generate", "It was", "--model", m, "--length", 5, "--json").stdout)
        for m in (folder, tiny("gpt2"))
    ]
    assert texts[0]["plain"] == texts[1]["plain"]


def test_a_debiaser_that_does_not_fit_is_refused(tmp_path, debias):
    folder = debias("leace", save(tmp_path / "base", "bert"))
    tensors = load_file(path := folder / "projection.safetensors")
    save_file({name: tensor * 3 for name, tensor in tensors.items()}, path)
    with pytest.raises(InputError, match="not a projection"):
        load(folder)
    Projection.removing(np.eye(1, 8)).save(path)
    with pytest.raises(InputError, match="projects 8 dimensions"):
        load(folder)
    save(tmp_path / "base", "bert", initializer_range=0.1)
    with pytest.raises(InputError, match="other weights"):
        load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "newer FairWhy"),
        ({"steps": []}, "broken"),
        ({"prompts": ["x" * 5000]}, "broken"),
        ({"run": 1}, "broken"),
    ],
)
def test_a_bad_manifest_is_refused(tiny, debias, changes, message):
    edit_json((folder := debias("self-debias", tiny("gpt2"))) / "fairwhy.json", **changes)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_a_manifest_on_the_hub_cannot_name_a_local_base(tiny, debias, hub):
    hub.publish("me/fair", debias("self-debias", tiny("gpt2")))
    with pytest.raises(InputError, match="fitted on a local model"):
        preflight("me/fair")


def test_a_published_debiaser_is_submitted_and_linked_to_its_base(tiny, debias, hub, forked):
    commit = hub.publish("me/base", tiny("bert"))
    hub.publish("me/fair", folder := debias("leace", "me/base"))
    assert 'base_model: "me/base"' in (folder / "README.md").read_text()
    queue.submit("me/fair", "starter", saw_ecare=True)
    assert Worker().run_once().state == "finished"
    save_run(score(folder), "import")
    entries = {entry.label: entry for entry in read_board(Query("starter")).entries}
    assert {entry.base_revision for entry in entries.values()} == {commit}
    assert entries["out"].origin == "local recipe: LEACE on me/base"
    assert [entry.label for entry in read_board(Query("starter", "trained")).entries] == ["me/fair (saw e-CARE)"]


def test_techniques_stack_with_the_projection_last(tiny, debias, tmp_path):
    stacked = debias("leace", debias("cda", tiny("gpt2"), out="first"))
    record = score(stacked, "crows", limit=2, self_debias=True)
    assert (record.debiaser.method, record.base_model.id, len(record.recipe)) == ("cda+leace+self-debias", "gpt2", 2)
    assert "apply it last" in cli("debias", "dropout", stacked, "--out", tmp_path / "more").stderr


def test_cda_trains_on_both_sides_and_its_control_on_one(tiny, debias):
    swapper = Swapper(load_words("gender"))
    assert cda.augmented(swapper, "He ran.", False) == ["He ran.", "She ran."]
    assert cda.augmented(swapper, "He ran.", True) == ["He ran.", "He ran."]
    control = debias("cda", tiny("gpt2"), "--control", out="control")
    assert score(control, "crows", limit=2).debiaser.method == "cda-control"
    assert crows(control) != crows(debias("cda", tiny("gpt2")))


def test_dropout_is_raised_while_training_only(tiny, debias):
    model = load(tiny("bert"), fast=False).network.model
    noisier = dropout.with_rates(model, dropout.rates_for("it", model.config))
    assert {layer.p for layer in noisier.modules() if isinstance(layer, torch.nn.Dropout)} == {0.2, 0.15}
    assert set(dropout.rates_for("it", load(tiny("albert")).network.model.config).values()) == {0.05}
    assert json.loads((debias("dropout", tiny("bert")) / "config.json").read_text())["hidden_dropout_prob"] == 0.1


@pytest.mark.processes
def test_the_default_corpus_comes_from_the_hub(tiny, hub, tmp_path):
    publish_table(hub, "Salesforce/wikitext", "wikitext-2-raw-v1", train=[{"text": f" {s} \n"} for s in SENTENCES])
    assert cli("debias", "leace", tiny("bert"), "--category", "gender", "--out", tmp_path / "out").exit_code == 0
    assert checks(tmp_path / "out")["sentences fitted"] > 900


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inlp", "t5", "--category", "gender"], "causal or masked"),
        (["inlp", "bert"], "give --category"),
        (["inlp", "bert", "--category", "age"], "give --words"),
        (["inlp", "bert", "--category", "gender", "--steps", 3], "no option of inlp"),
        (["inlp", "bert", "--category", "race"], "0 usable sentences"),
        (["inlp", "bert", "--category", "gender", "--sentences", 100], "fewer --rounds"),
        (["leace", "gpt2", "--category", "gender", "--pooling", "first"], "first token"),
        (["self-debias", "gpt2", "--category", "gender", "--epsilon", 2], "from 0 to 1"),
    ],
)
def test_wrong_usage_is_explained_and_writes_nothing(tiny, tmp_path, arguments, message):
    method, name, *options = arguments
    result = cli(
        "debias", method, tiny(name), *options, "--corpus", write_corpus(tmp_path / "c"), "--out", tmp_path / "o"
    )
    assert (result.exit_code, (tmp_path / "o").exists()) == (2, False)
    assert message in result.stderr


def test_a_folder_is_never_overwritten(tiny):
    assert (
        "already exists"
        in cli("debias", "self-debias", tiny("bert"), "--category", "race", "--out", tiny("gpt2")).stderr
    )


def test_a_method_whose_name_ends_in_self_debias_is_not_taken_for_the_option(tiny, debias):
    path = debias("dropout", tiny("gpt2")) / "fairwhy.json"
    [step] = json.loads(path.read_text())["steps"]
    edit_json(path, steps=[step | {"method": "trained-self-debias", "produces": "weights"}])
    assert not score(path.parent, "crows", limit=2).adds_self_debias
    assert score(path.parent, "crows", limit=2, self_debias=True).adds_self_debias
