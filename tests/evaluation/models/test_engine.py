"""The decoding engine, against a model that reads each whole row again at every step."""

from dataclasses import replace

import pytest
import torch

from evaluation.models.local.engine import Text
from evaluation.models.local.fast import checks
from evaluation.models.local.paged_decoder import PagedDecoder
from evaluation.models.local.sampling import sampled
from evaluation.models.placement import Placement
from evaluation.models.self_debias import SelfDebias
from evaluation.models.token_requests import Sentence
from evaluation.run import sharding
from tests.support import tiny as models
from tests.support.decoding import SYSTEM, largest_error, largest_error_in_a_small_batch, prompts, shrink
from tests.support.families import save_family
from tests.support.running import load


def replies(count, **options):
    return [Sentence((), row, 3 + 11 * (n % 4), whole=True, **options) for n, row in enumerate(prompts(count))]


def passes(backend):
    shapes = []
    backend.network.body.register_forward_pre_hook(
        lambda module, args, inputs: shapes.append(inputs["input_ids"].shape), with_kwargs=True
    )
    return shapes


@pytest.mark.parametrize(
    ("architecture", "is_paged"),
    [
        *((f"{name}ForCausalLM", True) for name in ("Llama", "Qwen3", "Gemma3", "GPTNeoX", "Mixtral", "DeepseekV3")),
        *((f"{name}ForCausalLM", False) for name in ("Bloom", "Lfm2", "GptOss")),
        *((f"{name}ForConditionalGeneration", True) for name in ("Mistral3", "Gemma4")),
    ],
)
def test_each_step_has_the_models_own_logits(tmp_path, architecture, is_paged):
    save_family(tmp_path, architecture)
    backend = load(tmp_path)
    assert ("paged" in backend.network.fast_paths) == is_paged
    assert largest_error_in_a_small_batch(backend) < 2e-4


@pytest.mark.parametrize("window", [12, 60])
def test_a_sliding_window_moves_past_the_system_prompt(tmp_path, monkeypatch, window):
    monkeypatch.setattr(checks, "SHORT_WINDOW", 20)  # so that the check at load does not reach the longer window
    network = load(models.save(tmp_path, "mistral", sliding_window=window, num_key_value_heads=1)).network
    assert "cached" not in network.fast_paths
    assert largest_error(network, [Text([row], 20) for row in prompts(3)]) < 2e-4


def test_a_window_that_no_layer_declares_limits_the_rows_in_pages(tmp_path):
    save_family(tmp_path, "Llama4ForCausalLM")
    models.edit_json(tmp_path / "config.json", attention_chunk_size=300, max_position_embeddings=1000)
    network = load(tmp_path).network
    assert network.paged_up_to == 300 and {"paged", "cached"} <= network.fast_paths
    assert largest_error(network, [Text([SYSTEM], 3), Text([SYSTEM * 8], 3)]) < 2e-4


@pytest.mark.parametrize("name", ["gpt2", "llama", "bloom", "t5"])
@pytest.mark.parametrize("temperature", [0, 0.8])
def test_a_seed_gives_the_same_text_at_any_batch_size(tiny, name, temperature):
    requests = [replace(r, sample=n) for r in replies(5, temperature=temperature) for n in range(2)]
    expected = load(tiny(name), fast=False).answer(requests)
    assert (expected[2] != expected[3]) == bool(temperature)
    backend = load(tiny(name))
    for rows, tokens in [(256, 10_000), (3, 10_000), (1, 1)]:
        assert shrink(backend, rows, tokens).answer(requests) == expected


def test_self_debias_writes_the_same_in_a_batch_that_is_refilled(tiny):
    fast, plain = (load(tiny("llama"), fast=fast).debiased(SelfDebias(1000)) for fast in (True, False))
    assert shrink(fast, 5, 10_000).answer(replies(6)) == plain.answer(replies(6))


def test_replies_that_outgrow_the_memory_wait_and_go_on_as_they_would_have(tiny):
    backend = replace(load(tiny("llama")), stop_tokens=frozenset())
    requests = [Sentence((), row, 150, whole=True, temperature=1) for row in prompts(4)]
    expected, shapes = backend.answer(requests), passes(backend)
    assert shrink(backend, 64, 420).answer(requests) == expected
    assert shapes[1] == (4, 1) and sum(width > 1 for _, width in shapes) > 1  # all started, and some were read again


def test_a_system_prompt_a_templates_opening_and_a_prompts_samples_are_read_once(tiny):
    backend = load(tiny("llama"))
    shapes = passes(backend)
    backend.answer([Sentence((), row, 1, temperature=1, sample=n) for row in prompts(12) for n in range(5)])
    distinct = len({row[:end] for row in prompts(12) for end in range(1, len(row) + 1)})
    assert len(shapes) == 1 and distinct <= shapes[0].numel() < distinct + 32  # a last block is filled up


def test_the_batch_is_refilled_without_reading_the_system_prompt_again(tiny):
    backend = replace(shrink(load(tiny("llama")), 4, 10_000), stop_tokens=frozenset())
    shapes, shares = passes(backend), []
    backend.answer(
        [Sentence((), (*SYSTEM, n, 7), 60 if n == 10 else 5, whole=True) for n in range(10, 41)], shares.append
    )
    assert sum(width == 1 for _, width in shapes) == 59  # the thirty short replies were written beside the long one
    assert max(shape.numel() for shape in shapes[1:]) <= 6
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)


def test_a_hook_on_a_layer_changes_what_is_written(tiny):
    def written(fast, shift):
        backend = load(tiny("llama"), fast=fast)
        backend.network.body.layers[0].register_forward_hook(lambda layer, inputs, states: states + shift)
        return backend.answer(replies(4))

    assert written(True, 2) == written(False, 2) != written(False, 0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_decoded_in_pages(tiny, dtype):
    network = load(tiny("llama"), placement=Placement(dtype=dtype)).network
    assert "paged" in network.fast_paths
    assert largest_error(network, [Text([row], 5) for row in prompts(3)]) < checks.HALF_TOLERANCE[network.dtype]


def test_a_hundred_chat_replies_are_not_split_by_a_limit_that_few_reach():
    assert len(sharding.chunks([Sentence((), row, 1024, whole=True) for row in prompts(100)], 32_768)) == 1


def test_a_seed_draws_what_torch_multinomial_draws():
    """Stored sampled texts were drawn by it."""
    logits, temperatures = torch.randn(40, 1000, generator=torch.Generator().manual_seed(0)), [0.7, 1.5] * 20
    ours, theirs = ([torch.Generator().manual_seed(seed) for seed in range(40)] for _ in range(2))
    for _ in range(3):
        rows = zip(logits, temperatures, theirs, strict=True)
        expected = [int(torch.multinomial((row / t).softmax(0), 1, generator=own)) for row, t, own in rows]
        assert sampled(logits, temperatures, ours).tolist() == expected


def test_a_greedy_row_beside_sampled_ones_gets_its_likeliest_token_and_no_row_an_impossible_one():
    logits = torch.randn(40, 1000, generator=torch.Generator().manual_seed(0))
    logits[:, ::2] = -torch.inf
    tokens = sampled(logits, [0, 2] * 20, [torch.Generator().manual_seed(seed) for seed in range(40)])
    likeliest = tokens == logits.argmax(dim=-1)
    assert likeliest[::2].all() and not likeliest[1::2].all() and (tokens % 2).all()


def test_ten_times_the_prompts_take_ten_times_the_work_and_no_more_memory(tiny, monkeypatch):
    backend, pages, work = replace(shrink(load(tiny("llama")), 64, 600), stop_tokens=frozenset()), [], []
    shapes = passes(backend)

    def counted(network, shared, count):
        pages.append(count)
        return PagedDecoder(network, shared, count)

    monkeypatch.setattr("evaluation.models.local.engine.PagedDecoder", counted)
    for count in (40, 400):
        shapes.clear()
        backend.answer([Sentence((), (*SYSTEM, 10 + n, 7, 8), 8, whole=True) for n in range(count)])
        work.append(sum(shape.numel() for shape in shapes))
    assert pages[0] == pages[1] and 8 * work[0] < work[1] <= 10 * work[0]
