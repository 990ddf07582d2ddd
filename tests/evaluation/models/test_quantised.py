"""Quantised checkpoints, made by bitsandbytes on the CPU."""

import json
from dataclasses import replace

import pytest
import torch
import transformers

import fairwhy
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.checkpoints.quantisation import quantisation_of, weights_per_value
from evaluation.models.placement import Placement
from evaluation.models.requests import Likelihood
from leaderboard.board.query import Query, read_board
from submissions import queue
from submissions.limits import Limits
from submissions.worker import Worker
from tests.support import tiny as models
from tests.support.running import cli, load, numbers, score

ROW = torch.tensor([[0, 7, 8, 9]])


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A model's folder, and that of its 4-bit copy."""
    root = tmp_path_factory.mktemp("quantised")
    base = models.save(root / "base", "llama", hidden_size=64, intermediate_size=128)
    settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    transformers.AutoModelForCausalLM.from_pretrained(base, quantization_config=settings).save_pretrained(
        root / "small"
    )
    models.tokenizer("bos").save_pretrained(root / "small")
    return base, root / "small"


def test_it_scores_as_transformers_runs_it_and_not_as_its_base(pair):
    base, small = (load(folder) for folder in pair)
    model = transformers.AutoModelForCausalLM.from_pretrained(pair[1], dtype=torch.float32)
    model.train()  # it has no dropout, and bitsandbytes then computes in float32 on every CPU
    row = small.tokenizer.wrap(small.tokenizer.encode("The river rose."))
    with torch.no_grad():
        expected = model(torch.tensor([row])).logits[0].log_softmax(-1)[range(len(row) - 1), row[1:]].tolist()
    found, unquantised = (backend.numbers([Likelihood("The river rose.")])[0] for backend in (small, base))
    assert found == pytest.approx(expected, abs=1e-4) and unquantised != pytest.approx(expected, abs=1e-2)
    assert (small.info.quantisation, small.info.parameters) == ("bitsandbytes nf4", base.info.parameters)
    held = fairwhy.evaluate(
        model, tokenizer=models.tokenizer("bos"), suite="starter", benchmarks="crows", limit=3
    ).record
    assert numbers(held.benchmarks[0]) == numbers(score(pair[1], "crows", limit=3).benchmarks[0])
    assert (held.model.quantisation, held.model.parameters) == ("bitsandbytes nf4", base.info.parameters)


def test_in_memory_it_comes_back_unchanged(pair):
    model, untouched = (transformers.AutoModelForCausalLM.from_pretrained(pair[1]).train() for _ in range(2))
    fairwhy.evaluate(model, tokenizer=models.tokenizer("bos"), suite="starter", benchmarks="crows", limit=3)
    assert torch.equal(model(ROW).logits, untouched(ROW).logits)


@torch.no_grad()
def test_in_memory_it_is_refused_and_unharmed_once_bitsandbytes_has_repacked_it(pair):
    from bitsandbytes.functional import has_avx512bf16

    if not has_avx512bf16():
        pytest.skip("bitsandbytes repacks weights only on a CPU with AVX512-BF16.")
    model = transformers.AutoModelForCausalLM.from_pretrained(pair[1])
    before = model(ROW).logits
    with pytest.raises(fairwhy.InputError, match=r"repacked .* load it afresh"):
        fairwhy.evaluate(model, tokenizer=models.tokenizer("bos"), suite="starter", benchmarks="crows", limit=3)
    assert torch.equal(model(ROW).logits, before)


def test_it_is_submitted_marked_on_its_row_and_compared_with_its_base(pair, hub, forked):
    hub.publish("me/small", pair[1])
    queue.submit("me/small", "starter")
    assert Worker().run_once().state == "finished"
    assert [entry.label for entry in read_board(Query("starter")).entries] == ["me/small (bitsandbytes nf4)"]
    result = json.loads(cli("compare", pair[0], 1, "--json").stdout)
    assert result["debiased"].endswith("(bitsandbytes nf4)") and result["verdicts"]
    assert any("quantised differently" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("settings", "dtype", "weights"),
    [
        (None, "U8", 1),
        ({"load_in_4bit": True}, "U8", 2),
        ({"load_in_4bit": True}, "F32", 1),
        ({"load_in_8bit": True}, "I8", 1),
        ({"quant_method": "mxfp4"}, "U8", 2),
        ({"quant_method": "fp8"}, "F8_E4M3", 1),
        ({"quant_method": "gptq", "bits": 4}, "I32", 8),
        ({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 8}}}}, "I32", 4),
    ],
)
def test_a_packed_number_counts_for_all_its_weights(settings, dtype, weights):
    assert weights_per_value(quantisation_of("m", {"quantization_config": settings}), dtype) == weights


@pytest.mark.processes
def test_the_queue_counts_its_parameters_as_its_bases(pair, hub):
    base, small = (inspect_model(str(folder)) for folder in pair)
    limit = 0.95 * base.count_values()
    assert small.count_values() < limit and small.count_weights() == pytest.approx(base.count_values(), rel=0.05)
    hub.publish("me/small", pair[1])
    queue.submit("me/small", "starter")
    job = Worker(limits=replace(Limits.from_environment(), max_parameters=limit)).run_once()
    assert job.state == "failed" and f"about {small.count_weights():,} parameters" in job.error


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "compressed-tensors", "format": "pack-quantized"}, "compressed.tensors"),
        ({"quant_method": "gptq", "bits": 4}, r"gptq 4-bit.*(optimum|gptqmodel)"),
        ({"quant_method": "fbgemm_fp8"}, "GPU|fbgemm-gpu|XPU"),
        ({"quant_method": "exl9", "bits": 3}, "exl9 3-bit, which transformers cannot load"),
    ],
)
def test_a_missing_package_or_gpu_is_named(tmp_path, settings, message):
    models.edit_json(models.save(tmp_path, "llama") / "config.json", quantization_config=settings)
    with pytest.raises(fairwhy.InputError, match=message):
        load(tmp_path, placement=Placement("cpu"))


def test_it_is_never_trained(pair, tmp_path):
    assert "cannot be trained" in cli("debias", "dropout", pair[1], "--out", tmp_path / "o").stderr
