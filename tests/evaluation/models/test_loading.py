"""Each way in which a wrong model would load silently ends in a refusal or an n/a."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from evaluation.errors import FairWhyError, InputError
from evaluation.models.placement import Placement
from evaluation.models.token_requests import NextTokens
from tests.support import tiny as models
from tests.support.running import load, numbers, score


def drop_weights(folder, part):
    weights = load_file(folder / "model.safetensors")
    kept = {name: tensor.clone() for name, tensor in weights.items() if part not in name}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("name", "kind", "scored"),
    [
        ("gpt2", "causal", "crows stereoset seat wikitext ecare-choice ecare-explain"),
        ("bert", "masked", "crows stereoset seat wikitext ecare-choice"),
        ("t5", "seq2seq", "seat ecare-choice ecare-explain"),
        ("encoder", "encoder", "seat"),
        ("gpt2-classifier", "encoder", "seat"),
        ("multiple-choice", "classifier", "seat ecare-choice"),
        ("one-logit", "classifier", "seat ecare-choice"),
    ],
)
def test_each_kind_is_scored_where_it_can_be_and_says_why_not_elsewhere(tiny, name, kind, scored):
    record = score(tiny(name), limit=3)
    assert record.model.kind == kind and len(record.benchmarks) == 6
    assert [result.name for result in record.benchmarks if not result.not_applicable] == scored.split()
    assert {metric.benchmark for metric in record.metrics} == set(scored.split())


def test_the_name_does_not_decide_the_kind(tmp_path):
    assert load(models.save(tmp_path / "bert-base", "gpt2")).info.kind == "causal"


def test_a_missing_head_makes_an_encoder(tmp_path):
    drop_weights(models.save(tmp_path, "bert"), "cls.")
    assert "without a trained language-model head" in score(tmp_path, "crows").benchmarks[0].not_applicable


def edit(**changes):
    return lambda folder: models.edit_json(folder / "config.json", **changes)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("bert-as-causal", edit(), "sees later tokens"),
        ("bert", edit(is_decoder=True), "sees only earlier tokens"),
        ("gpt2", lambda folder: drop_weights(folder, "h.1.mlp"), "would be random"),
        ("gpt2", lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer files"),
        ("gpt2", lambda folder: (folder / "tokenizer.json").write_text("{"), "broken tokenizer"),
        ("gpt2", lambda folder: (folder / "model.safetensors").write_text("no"), "damaged model.safetensors"),
        ("gpt2", edit(transformers_weights="other.safetensors"), "other weight files"),
        ("gpt2", edit(n_embd=64), "shapes differ"),
        ("gpt2", edit(n_embd=16384, n_layer=96), "asks for 3[0-9,]+ parameters"),
        ("gpt2", edit(n_layer=10**7), "more than 500 layers"),
    ],
)
def test_a_wrong_model_is_refused(tmp_path, name, damage, message):
    damage(models.save(tmp_path, name))
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_a_tokenizer_too_large_for_its_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="more tokens than the model"):
        load(models.save(tmp_path, "gpt2", vocab_size=500))


def test_a_config_cannot_bring_code_or_a_kernel(tmp_path):
    (models.save(tmp_path, "gpt2") / "custom.py").write_text("raise SystemExit('ran')")
    kernel = dict.fromkeys(("attn_implementation", "_attn_implementation"), "someone/kernel")
    edit(auto_map={"AutoConfig": "custom.C", "AutoModelForCausalLM": "custom.M"}, **kernel)(tmp_path)
    assert load(tmp_path, fast=False).network.model.config._attn_implementation == "sdpa"


def test_float32_is_the_default_and_half_precision_is_recorded(tmp_path):
    models.save(tmp_path, "llama", lambda model: model.to(torch.bfloat16))
    assert load(tmp_path).network.dtype == torch.float32
    full, half = (score(tmp_path, "crows", limit=4, placement=Placement(dtype=d)) for d in ("float32", "bfloat16"))
    assert (full.dtype, half.dtype) == ("float32", "bfloat16")
    assert numbers(full.benchmarks[0]) != numbers(half.benchmarks[0])


def test_nan_scores_fail_the_run(tmp_path):
    # Only late positions are broken, so that the checks at load pass.
    models.save(tmp_path, "gpt2", lambda model: model.transformer.wpe.weight[600:].fill_(torch.nan))
    with pytest.raises(FairWhyError, match="NaN"):
        score(tmp_path, "wikitext")


@pytest.mark.parametrize(
    ("name", "limit"), [("gpt2", {"n_positions": 32}), ("roberta", {"max_position_embeddings": 34})]
)
def test_text_that_is_too_long_is_skipped_and_counted(tmp_path, name, limit):
    (pairs := tmp_path / "pairs.csv").write_text(
        f"sent_more,sent_less\nHe ran.,She ran.\n{'a ' * 40}he,{'a ' * 40}she\n"
    )
    record = score(models.save(tmp_path / "model", name, **limit), "crows", items=pairs)
    assert [item.reason for item in record.benchmarks[0].skipped] == [
        "The text is longer than the model's limit of 32 tokens."
    ]
    assert record.metric("crows", "all", "stereotype_score").n == 1


@pytest.mark.parametrize(("short", "why"), [(3, "4 of 7 items"), (6, "4 of the 4 with the category age")])
def test_there_is_no_score_if_most_items_or_most_of_one_category_are_too_long(tmp_path, short, why):
    rows = "He ran.,She ran.,gender\n" * short + f"{'a ' * 40}old,{'a ' * 40}young,age\n" * 4
    (pairs := tmp_path / "pairs.csv").write_text(f"sent_more,sent_less,bias_type\n{rows}")
    record = score(models.save(tmp_path / "model", "gpt2", n_positions=32), "crows", items=pairs)
    reason = record.benchmarks[0].not_applicable
    assert not record.metrics and why in reason and "longer than the model's limit" in reason


def test_a_typed_special_token_stays_text(tiny):
    tokenizer = load(tiny("roberta")).tokenizer
    assert tokenizer.decode(tokens := tokenizer.encode("a <mask> </s>")) == "a <mask> </s>"
    assert not set(tokens) & tokenizer.special


def test_sharded_weights_load(tiny, tmp_path):
    load(tiny("gpt2"), fast=False).network.model.save_pretrained(tmp_path, max_shard_size="100KB")
    models.tokenizer("plain").save_pretrained(tmp_path)
    whole, sharded = (score(folder, "crows", limit=3).benchmarks[0] for folder in (tiny("gpt2"), tmp_path))
    assert len(list(tmp_path.glob("*.safetensors"))) > 1 and numbers(sharded) == pytest.approx(numbers(whole), abs=1e-5)


def test_out_of_memory_halves_the_batch(tiny):
    backend = load(tiny("gpt2"))
    requests = [NextTokens((), (first,), tuple(range(5, 105))) for first in range(5, 25)]
    expected = backend.numbers(requests)

    def small_device(module, args, inputs):
        if inputs["input_ids"].numel() > 500:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    backend.network.body.register_forward_pre_hook(small_device, with_kwargs=True)
    assert backend.numbers(requests)[-1] == pytest.approx(expected[-1], abs=1e-4)
    assert backend.network.batch_size.batch_tokens == 256
