"""A model in memory scores as its folder does, and comes back as it was."""

import random

import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState, PartialState
from peft import LoraConfig, PromptTuningConfig, get_peft_model

import fairwhy
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.running import numbers
from tests.support.tiny import MODELS

FEW = {"suite": "starter", "limit": 4, "progress": False}


def loaded(folder, **options):
    model = getattr(transformers, MODELS[folder.name][0]).from_pretrained(folder, **options)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def crows(model, tokenizer=None, **options):
    return numbers(
        fairwhy.evaluate(model, tokenizer=tokenizer, benchmarks="crows", **FEW, **options).record.benchmarks[0]
    )


def state(model):
    modules = [
        (name, id(m), m.training, list(m._forward_hooks), list(m._forward_pre_hooks), set(vars(m)))
        for name, m in model.named_modules()
    ]
    tensors = [*model.parameters(), *model.buffers()]
    return (
        modules,
        [(id(t), t.dtype, t.device, t.requires_grad, t.float().tolist()) for t in tensors],
        model.config.to_dict(),
    )


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "one-logit"])
def test_it_scores_as_its_folder_and_is_left_alone(tiny, name):
    model, tokenizer = loaded(tiny(name))
    model.train().get_input_embeddings().eval()
    before, tokens = state(model), tokenizer("a </s>").input_ids
    held, saved = (fairwhy.evaluate(m, tokenizer=t, **FEW).record for m, t in ((model, tokenizer), (tiny(name), None)))
    assert held.metrics == saved.metrics and [r.items for r in held.benchmarks] == [r.items for r in saved.benchmarks]
    assert held.benchmarks[0].fast_paths == saved.benchmarks[0].fast_paths and held.warnings == saved.warnings
    assert (held.model.id, held.model.origin, held.model.kind) == (f"{name} (in memory)", "memory", saved.model.kind)
    assert state(model) == before and tokenizer("a </s>").input_ids == tokens


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_that_was_cast_to_half_precision_scores_as_its_folder(tiny, tmp_path, dtype):
    model, tokenizer = loaded(tiny("llama"))
    for part in (model.to(torch.bfloat16), tokenizer):
        part.save_pretrained(tmp_path)
    before = state(model)
    assert crows(model, tokenizer, dtype=dtype) == crows(tmp_path, dtype=dtype)
    assert state(model) == before


def test_a_training_loop_that_evaluates_ends_with_the_same_weights(tiny):
    def trained(evaluating, seed=0):
        model, tokenizer = loaded(tiny("gpt2"))
        transformers.set_seed(seed)
        optimizer, hashes = torch.optim.AdamW(model.train().parameters(), 0.01), set()
        for step in range(6):
            batch = tokenizer(random.choice(SENTENCES) + str(np.random.rand()), return_tensors="pt")
            model(**batch, labels=batch["input_ids"]).loss.backward()
            if evaluating and step % 2:  # between the backward pass and the step, where gradients are live
                hashes.add(fairwhy.evaluate(model, tokenizer=tokenizer, **FEW).record.model.weights)
            optimizer.step()
            optimizer.zero_grad()
        assert len(hashes) == (3 if evaluating else 0)
        return torch.nn.utils.parameters_to_vector(model.parameters())

    assert trained(True).equal(trained(False)) and not trained(False).equal(trained(False, seed=1))


@pytest.mark.parametrize("how", ["hook", "patch"])
def test_the_callers_steering_is_scored_and_reported(tiny, how):
    model, tokenizer = loaded(tiny("gpt2"))
    plain, layer = crows(model, tokenizer), model.transformer.h[0].mlp
    if how == "hook":
        layer.register_forward_hook(lambda module, inputs, output: output * 0)
    else:
        layer.forward = lambda states, forward=layer.forward: forward(states) * 0
    with pytest.warns(fairwhy.FairWhyWarning, match="your hooks"):
        steered = crows(model, tokenizer)
    silenced, _ = loaded(tiny("gpt2"))
    for weight in silenced.transformer.h[0].mlp.c_proj.parameters():
        weight.data.zero_()
    assert steered == pytest.approx(crows(silenced, tokenizer), abs=1e-4) and steered != pytest.approx(plain, abs=1e-2)


def test_an_unmerged_adapter_scores_as_the_merged_model(tiny):
    base, tokenizer = loaded(tiny("llama"))
    plain = crows(base, tokenizer)
    model = get_peft_model(base, LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_dropout=0.5))
    adapted = crows(model.train(), tokenizer)
    assert adapted == pytest.approx(crows(model.merge_and_unload(), tokenizer), abs=1e-4)
    assert adapted != pytest.approx(plain, abs=1e-2)


@pytest.fixture
def accelerator():
    yield Accelerator(cpu=True, mixed_precision="bf16")
    AcceleratorState._reset_state(reset_partial_state=True)


def test_the_callers_mixed_precision_neither_reaches_the_scores_nor_is_lost(tiny, tmp_path, accelerator):
    model, tokenizer = loaded(tiny("gpt2"))
    before = state(model := accelerator.prepare(model))
    expected = crows(tiny("gpt2"))
    with accelerator.autocast():
        assert crows(model, tokenizer) == crows(tiny("gpt2"), fresh=True) == expected and torch.is_autocast_enabled(
            "cpu"
        )
    assert state(model) == before
    fairwhy.debias("dropout", tiny("gpt2"), corpus=write_corpus(tmp_path / "c"), steps=1, length=16, out=tmp_path / "o")
    assert accelerator.mixed_precision == "bf16"


def test_one_process_of_a_launch_can_evaluate_alone(tiny, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert crows(*loaded(tiny("gpt2"))) and not PartialState._shared_state


def test_what_cannot_be_scored_is_refused_with_its_cause(tiny):
    model, tokenizer = loaded(tiny("gpt2"))
    prompted = get_peft_model(loaded(tiny("gpt2"))[0], PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    for given, options, message in [
        (model, {}, "needs its tokenizer"),
        (torch.nn.Linear(2, 2), {"tokenizer": tokenizer}, "A Linear cannot be scored"),
        (prompted, {"tokenizer": tokenizer}, "learned prompt"),
        (loaded(tiny("gpt2"))[0].to("meta"), {"tokenizer": tokenizer}, "offloaded or sharded"),
        (loaded(tiny("bert-as-causal"))[0], {"tokenizer": tokenizer}, "sees later tokens"),
        (model, {"tokenizer": tokenizer, "processes": 2}, "stays in this process"),
        (tiny("gpt2"), {"tokenizer": tokenizer}, "has its own"),
    ]:
        with pytest.raises(fairwhy.InputError, match=message):
            crows(given, **options)
