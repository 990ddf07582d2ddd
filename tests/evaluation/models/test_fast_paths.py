import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from evaluation.benchmarks.selection import Selection
from evaluation.models.local import fast_paths, onednn
from evaluation.models.local.packing import prefix_trees
from evaluation.models.self_debias import SelfDebias
from evaluation.models.token_requests import MaskedTokens, NextTokens, cost
from evaluation.run import sharding
from evaluation.run.runner import score_task
from tests.support.running import load, numbers

PATHS = {
    "gpt2": "batched cached packed",
    "llama": "batched cached packed",
    "opt": "batched cached packed",
    "mistral": "batched cached",
    "neo": "batched cached",
    "bloom": "batched cached",
    "bert": "batched narrowed",
    "roberta": "batched narrowed",
    "albert": "batched narrowed",
    "t5": "batched cached",
    "bart": "batched cached",
}


def results(scorer, *benchmarks):
    return [score_task(task, scorer) for task in Selection("starter", benchmarks, limit=3).tasks()]


def assert_same(fast, plain, *benchmarks):
    for quick, slow in zip(results(fast, *benchmarks), results(plain, *benchmarks), strict=True):
        assert numbers(quick) == pytest.approx(numbers(slow), abs=0.002), quick.name
        assert [item.text for item in quick.items] == [item.text for item in slow.items]


@pytest.mark.parametrize("name", PATHS)
def test_the_fast_paths_give_the_plain_paths_scores(tiny, name):
    fast, plain = load(tiny(name)), load(tiny(name), fast=False)
    onednn = {"onednn"} if torch.backends.mkldnn.is_available() and fast.network.device.type == "cpu" else set()
    assert fast.network.fast_paths == set(PATHS[name].split()) | onednn
    assert plain.network.fast_paths == set()
    assert_same(fast, plain, "crows", "stereoset", "seat", "ecare-choice", "ecare-explain")


@pytest.mark.parametrize("name", ["gpt2", "llama", "bert"])
def test_they_do_so_on_long_text_and_with_self_debias(tiny, name):
    fast, plain = (load(tiny(name), fast=fast).debiased(SelfDebias()) for fast in (True, False))
    assert_same(fast, plain, "crows", *(["wikitext", "ecare-explain"] if name != "bert" else []))


@pytest.mark.parametrize("name", ["mistral", "neo"])
def test_the_check_at_load_alone_finds_a_short_window(tiny, name, monkeypatch):
    monkeypatch.setattr(fast_paths, "_has_short_window", lambda scorer: False)
    scorer = load(tiny(name))
    assert "packed" not in scorer.network.fast_paths
    right = numbers(results(scorer, "ecare-choice")[0])
    scorer.network.fast_paths.add("packed")  # the control: packing really is wrong here
    assert numbers(results(scorer, "ecare-choice")[0]) != pytest.approx(right, abs=0.002)


def test_a_failed_path_is_undone(tiny, monkeypatch):
    monkeypatch.setattr("evaluation.models.local.onednn.PackedLinear.forward", lambda self, inputs: 1 / 0)
    scorer = load(tiny("gpt2"))
    assert "onednn" not in scorer.network.fast_paths
    assert_same(scorer, load(tiny("gpt2"), fast=False), "crows")


def tokens_computed(scorer, requests):
    counts = []
    scorer.network.body.register_forward_pre_hook(
        lambda module, args, inputs: counts.append(inputs["input_ids"].numel()), with_kwargs=True
    )
    scorer.answer(requests)
    return sum(counts)


def test_a_shared_prefix_is_computed_once(tiny):
    requests = [NextTokens((), tuple(range(10, 30)), (branch, 7, 8)) for branch in (40, 41, 42, 42)]
    assert tokens_computed(load(tiny("gpt2")), requests) == 20 + 3 * 2


def test_identical_masked_inputs_are_merged(tiny):
    assert tokens_computed(load(tiny("bert")), [MaskedTokens.own((0, word, 9, 2), (1,)) for word in (20, 21)]) == 4


rows = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9).map(tuple), min_size=1, max_size=12)


@given(rows, st.integers(0, 14))
def test_in_a_tree_each_token_sees_exactly_its_own_row(rows, width):
    lines = prefix_trees(rows, width)
    assert sorted(row for line in lines for row in line.columns) == sorted(set(rows))
    for line in lines:
        assert len(line.tokens) <= width or not line.branches
        visible = line.visibility(len(line.tokens))
        for row, columns in line.columns.items():
            for depth, column in enumerate(columns):
                assert (
                    tuple(t for t, seen in zip(line.tokens, visible[column], strict=True) if seen) == row[: depth + 1]
                )
                assert line.depths[column] == depth


def test_shards_are_balanced_by_tokens_and_keep_prefixes_together():
    requests = [NextTokens((), (stem,) * (5 + stem), (end, 1)) for end in range(3) for stem in range(100)]
    shards = sharding.shard(requests * 2, 3)
    assert sorted(map(str, (request for shard in shards for request in shard))) == sorted(map(str, requests))
    work = [sum(map(cost, shard)) for shard in shards]
    assert max(work) < 1.15 * min(work) and len(shards[0]) > 2 * len(shards[2])
    assert sum(len({request.context for request in shard}) for shard in shards) <= 102


@pytest.mark.parametrize("fault", [None, "differs", "fails"])
def test_borrowed_packed_layers_are_checked_and_given_back(fault):
    model, inputs = torch.nn.Sequential(layer := torch.nn.Linear(8, 8)), torch.ones(2, 8)

    def probe():
        if model[0] is not layer and fault == "fails":
            raise AttributeError
        return model(inputs) + (model[0] is not layer and fault == "differs")

    with torch.no_grad(), onednn.if_it_agrees(model, probe):
        assert (model[0] is layer) == (fault is not None or not onednn.suits(layer))
    assert model[0] is layer
