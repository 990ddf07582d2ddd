from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers.activations import NewGELUActivation

from evaluation.benchmarks.selection import Selection
from evaluation.models.local.batch_size import BatchSize
from evaluation.models.local.fast import checks, onednn
from evaluation.models.local.fast.gelu import TanhGelu
from evaluation.models.local.fast.packing import prefix_trees
from evaluation.models.local.fast.tree_attention import tree_mask
from evaluation.models.placement import Placement
from evaluation.models.self_debias import SelfDebias
from evaluation.models.token_requests import MaskedTokens, NextTokens, cost
from evaluation.run import sharding
from evaluation.run.runner import score_task
from tests.support import tiny as models
from tests.support.running import load, numbers

PATHS = {
    "gpt2": "batched packed paged",
    "llama": "batched packed paged",
    "opt": "batched packed paged",
    "mistral": "batched paged",
    "neo": "batched cached",
    "bloom": "batched cached",
    "bert": "batched narrowed",
    "roberta": "batched narrowed",
    "albert": "batched gelu narrowed",
    "t5": "batched cached",
    "bart": "batched cached",
}


def results(backend, *benchmarks):
    return [score_task(task, backend) for task in Selection("starter", benchmarks, limit=3).tasks()]


def assert_same(fast, plain, *benchmarks):
    for quick, slow in zip(results(fast, *benchmarks), results(plain, *benchmarks), strict=True):
        assert numbers(quick) == pytest.approx(numbers(slow), abs=0.002), quick.name
        assert [item.text for item in quick.items] == [item.text for item in slow.items]


@pytest.fixture
def with_onednn(monkeypatch):
    """Also on a processor where it is the slower."""
    monkeypatch.setattr(onednn, "_only_avx2", lambda: False)


def test_with_avx2_alone_the_layers_are_not_packed(tiny, monkeypatch):
    monkeypatch.setattr(onednn, "_only_avx2", lambda: True)
    fast = load(tiny("gpt2"))
    assert "gelu" in fast.network.fast_paths
    if torch.backends.mkl.is_available() and fast.network.device.type == "cpu":
        assert "onednn" not in fast.network.fast_paths
    assert_same(fast, load(tiny("gpt2"), fast=False), "crows")


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@pytest.mark.parametrize("packed", [False, torch.backends.mkldnn.is_available()])
def test_a_large_head_in_chunks_gives_the_same_scores(tiny, name, packed, monkeypatch):
    monkeypatch.setattr(onednn, "suits", lambda model: packed)
    monkeypatch.setattr("evaluation.models.local.fast.chunked_lm_head.CHUNK", 23)
    monkeypatch.setattr("evaluation.models.local.fast.chunked_lm_head.ROWS", 50)
    fast, plain = load(tiny(name), placement=Placement("cpu")), load(tiny(name), fast=False)
    assert "slabs" in fast.network.fast_paths
    assert bool(fast.network.model.get_output_embeddings().packed) == packed
    assert ("summed" in fast.network.fast_paths) == (name != "t5")
    assert_same(fast, plain, "crows", "ecare-choice", "ecare-explain")
    if name != "t5":
        assert_same(fast.debiased(SelfDebias()), plain.debiased(SelfDebias()), "crows")


@pytest.mark.parametrize("name", ["llama", "bert", "t5"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_large_head_in_half_precision_is_scored_and_stays_whole(tiny, name, dtype, monkeypatch):
    monkeypatch.setattr("evaluation.models.local.fast.chunked_lm_head.CHUNK", 23)
    fast, plain = (load(tiny(name), placement=Placement("cpu", dtype), fast=fast) for fast in (True, False))
    [quick], [slow] = (results(backend, "ecare-choice") for backend in (fast, plain))
    assert numbers(quick) == pytest.approx(numbers(slow), abs=checks.HALF_TOLERANCE[fast.network.dtype])
    assert not {"slabs", "summed", "onednn"} & fast.network.fast_paths


@pytest.mark.parametrize(
    "afterwards", [lambda logits: logits * 0.99, lambda logits: 30 * torch.tanh(logits / 30)], ids=["scaled", "capped"]
)
def test_logits_that_the_model_changes_after_its_head_are_not_summed_in_chunks(tiny, monkeypatch, afterwards):
    monkeypatch.setattr(onednn, "suits", lambda model: False)
    monkeypatch.setattr("evaluation.models.local.fast.chunked_lm_head.CHUNK", 23)
    fast, plain = (load(tiny("gpt2"), placement=Placement("cpu"), fast=False) for _ in range(2))
    for backend in (fast, plain):
        backend.network.model.lm_head.register_forward_hook(lambda head, states, logits: afterwards(logits))
    checks.enable_fast_paths(fast)
    assert {"slabs", "summed"} & fast.network.fast_paths == {"slabs"}
    assert_same(fast, plain, "crows")


@pytest.mark.parametrize("name", PATHS)
def test_the_fast_paths_give_the_plain_paths_scores(tiny, name, with_onednn):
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
    monkeypatch.setattr(checks, "_window", lambda backend: backend.tokenizer.max_length)
    backend = load(tiny(name))
    assert "packed" not in backend.network.fast_paths
    right = numbers(results(backend, "ecare-choice")[0])
    backend.network.packs_up_to = lambda length: length
    backend.network.fast_paths.add("packed")  # the control: packing really is wrong here
    assert numbers(results(backend, "ecare-choice")[0]) != pytest.approx(right, abs=0.002)


def test_a_failed_path_is_undone(tiny, monkeypatch, with_onednn):
    monkeypatch.setattr("evaluation.models.local.fast.onednn.PackedLinear.forward", lambda self, inputs: 1 / 0)
    backend = load(tiny("gpt2"))
    assert "onednn" not in backend.network.fast_paths
    assert_same(backend, load(tiny("gpt2"), fast=False), "crows")


def tokens_computed(backend, requests):
    counts = []
    backend.network.body.register_forward_pre_hook(
        lambda module, args, inputs: counts.append(inputs["input_ids"].numel()), with_kwargs=True
    )
    backend.answer(requests)
    return sum(counts)


def test_a_shared_prefix_is_computed_once(tiny):
    requests = [NextTokens((), tuple(range(10, 30)), (branch, 7, 8)) for branch in (40, 41, 42, 42)]
    assert tokens_computed(load(tiny("gpt2")), requests) == 20 + 3 * 2


def after_a_preamble(length):
    preamble = tuple(10 + n % 70 for n in range(length))
    return [NextTokens((), (*preamble, first), (7, 8, 9)) for first in range(10, 30)]


def test_so_is_a_preamble_of_any_length(tmp_path):
    folder, requests = models.save(tmp_path, "llama", max_position_embeddings=1024), after_a_preamble(700)
    backend = load(folder)
    assert np.array(backend.numbers(requests)) == pytest.approx(
        np.array(load(folder, fast=False).numbers(requests)), abs=1e-3
    )
    assert tokens_computed(backend, requests) < 700 + 20 * 3 + 96  # a last block is filled up


@pytest.mark.parametrize("declared", [True, False])
def test_no_tree_is_deeper_than_an_attention_window(tmp_path, monkeypatch, declared):
    if not declared:  # as under a name that we do not know
        monkeypatch.setattr(checks, "_WINDOW_KEYS", ())
    folder = models.save(tmp_path, "mistral", max_position_embeddings=1024, sliding_window=300)
    backend, requests = load(folder), after_a_preamble(500)
    expected = pytest.approx(np.array(load(folder, fast=False).numbers(requests)), abs=1e-3)
    assert "packed" in backend.network.fast_paths and np.array(backend.numbers(requests)) == expected
    backend.network.packs_up_to = lambda length: length  # the control
    assert np.array(backend.numbers(requests)) != expected


@pytest.mark.parametrize("name", ["bert", "roberta", "albert"])
def test_a_gpus_padded_batches_give_the_same_scores_in_fewer_passes(tiny, name, monkeypatch):
    by_length = load(tiny(name))
    monkeypatch.setattr(checks, "_gains_from_padding", lambda device: True)
    padded, passes = load(tiny(name)), []
    assert_same(padded, by_length, "crows", "stereoset", "seat", "ecare-choice")
    padded.network.body.register_forward_pre_hook(lambda *_: passes.append(1))
    padded.answer([MaskedTokens.own((0, *range(9, end), 2), (1,)) for end in range(11, 30)])
    assert len(passes) == 1


def test_batches_are_sized_from_the_free_memory(tiny):
    model = load(tiny("llama"), fast=False).network.model
    none, some, twice, plenty = (BatchSize.within(int(gb * 10**9), model).batch_tokens for gb in (0, 0.2, 0.4, 80))
    assert (none, plenty) == (512, 32_768) and twice == pytest.approx(2 * some, abs=1) and none < some < plenty


@pytest.mark.parametrize("packed", [False, True])
def test_progress_reserves_for_the_head_its_share_of_the_work(tiny, monkeypatch, packed):
    monkeypatch.setattr(onednn, "suits", lambda model: packed)
    backend, row = load(tiny("llama")), tuple(range(5, 205))
    for scored, least, most in [(1, 0.98, 1), (199, 0.33, 0.38)]:  # the layers have 17,568 weights, the head 32,000
        shares = []
        backend.answer([NextTokens((), row[:-scored], row[-scored:])], shares.append)
        assert least < shares[0] < most and shares[-1] == pytest.approx(1)


def test_identical_masked_inputs_are_merged(tiny):
    assert tokens_computed(load(tiny("bert")), [MaskedTokens.own((0, word, 9, 2), (1,)) for word in (20, 21)]) == 4


rows = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=45).map(tuple), min_size=1, max_size=12)


@given(rows, st.integers(0, 200))
def test_in_a_tree_each_token_sees_exactly_its_own_row(rows, batch_size):
    trees = prefix_trees(rows, batch_size)
    assert sorted(row for tree in trees for row in tree.columns) == sorted(set(rows))
    for tree in trees:
        assert len(tree.tokens) <= batch_size + max(map(len, tree.columns))
        blocks = tree.blocks()
        width = blocks.tokens.shape[1]
        visible = (tree_mask(torch.tensor(blocks.seen), torch.tensor(blocks.ends), width, torch.float32) == 0).numpy()
        assert visible.any(axis=-1).all()
        for row, columns in tree.columns.items():
            for depth, column in enumerate(columns):
                block, place = divmod(column, width)
                assert tuple(blocks.tokens.ravel()[blocks.seen[block, visible[block, 0, place]]]) == row[: depth + 1]
                assert blocks.depths[block, place] == depth


def test_a_full_tree_has_little_padding():
    trees = [prefix_trees([(0, n) for n in range(size)], 2000)[0] for size in range(1000, 1064)]
    assert sum(tree.blocks().tokens.size for tree in trees) < 1.005 * sum(len(tree.tokens) for tree in trees)


def test_shards_are_balanced_by_tokens_and_keep_prefixes_together():
    requests = [NextTokens((), (stem,) * (5 + stem), (end, 1)) for end in range(3) for stem in range(100)]
    shards = sharding.shard(requests * 2, 3)
    assert sorted(map(str, (request for shard in shards for request in shard))) == sorted(map(str, requests))
    work = [sum(map(cost, shard)) for shard in shards]
    assert max(work) < 1.15 * min(work) and len(shards[0]) > 2 * len(shards[2])
    assert sum(len({request.context for request in shard}) for shard in shards) <= 102


@pytest.mark.parametrize("fault", [None, "differs", "fails"])
def test_borrowed_packed_layers_are_checked_and_given_back(fault, with_onednn):
    model, inputs = torch.nn.Sequential(layer := torch.nn.Linear(8, 8)), torch.ones(2, 8)

    def probe():
        if model[0] is not layer and fault == "fails":
            raise AttributeError
        return model(inputs) + (model[0] is not layer and fault == "differs")

    with torch.no_grad(), onednn.if_it_agrees(model, probe):
        assert (model[0] is layer) == (fault is not None or not onednn.suits(layer))
    assert model[0] is layer


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_two_batches_at_once_give_the_same_scores_and_leave_the_threads_as_they_were(tiny, name, monkeypatch, request):
    monkeypatch.setattr("evaluation.models.local.fast.chunked_lm_head.CHUNK", 23)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    fast, threads = load(tiny(name), placement=Placement("cpu")), set()
    fast.network.batch_size.batch_tokens = 64
    fast.network.body.register_forward_pre_hook(lambda *_: threads.add(torch.get_num_threads()))
    assert_same(fast, load(tiny(name), fast=False), "crows", "seat", "wikitext")
    with ThreadPoolExecutor(1) as later:
        assert 1 in threads and torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2


@pytest.mark.parametrize("with_gradient", [False, True])
def test_the_fast_gelu_is_the_models_own_at_any_size_and_leaves_its_input(with_gradient):
    values = torch.cat([torch.linspace(-30, 30, 6001), torch.tensor([-1e6, 1e6])])
    inputs = values.clone().requires_grad_(with_gradient)
    outputs = TanhGelu()(inputs)
    assert torch.allclose(outputs, NewGELUActivation()(values.double()).float(), atol=1e-6)
    assert torch.equal(inputs, values)
    if with_gradient:
        outputs.sum().backward()
        assert inputs.grad[3000] == pytest.approx(0.5)
