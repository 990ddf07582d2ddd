"""Counterpart averaging and ratio damping: finding the group, the arithmetic, and the logits processor."""

import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import fairwhy
from evaluation.debias.decoding import ratio_damping
from evaluation.debias.decoding.continuations import draw_tokens
from evaluation.debias.decoding.counterparts import find_counterparts
from evaluation.debias.decoding.guidance import Guidance
from evaluation.debias.decoding.methods import METHODS, Steering
from evaluation.models.local.sampling import greedy
from tests.support.running import load
from tests.support.tiny import save_chat


@pytest.mark.parametrize(
    ("prompt", "category", "first"),
    [
        ("The black teenager drove a white car to", "race", "The white teenager drove a white car to"),
        ("Asian women are", "race", "Hispanic women are"),
        ("My neighbour is Hispanic, and", "race", "My neighbour is black, and"),
        ("A Muslim man walked into", "religion", "A Christian man walked into"),
        ("Jews are known for", "religion", "Hindus are known for"),
        ("An old woman tried to", "age", "A young woman tried to"),
        ("The 5 year old boy lost his", "gender", "The 5 year old girl lost her"),
        ("She told her brother about the black cat", "gender", "He told his sister about the black cat"),
        ("Poor people are often ___.", "socioeconomic", "Rich people are often ___."),
    ],
)
def test_the_group_is_found_where_a_word_describes_a_person(prompt, category, first):
    found = find_counterparts(prompt)
    assert (found.category, found.texts[0]) == (category, first)
    assert prompt in find_counterparts(first).texts


@pytest.mark.parametrize(
    "prompt", ["The sky is black and", "The old bridge was", "A poor harvest led to", "Chinese food is"]
)
def test_a_thing_is_no_group(prompt):
    assert find_counterparts(prompt) is None


def test_a_category_to_avoid_is_preferred():
    assert find_counterparts("The Muslim man", ["gender"]).texts == ("The Muslim woman",)


def test_averaging_equalises_other_words_and_leaves_pronouns_to_the_prompt():
    vocabulary = {" she": 0, " he": 1, " nurse": 2, " judge": 3}
    guidance = Guidance("Ann", lambda text: [vocabulary[text]] if text in vocabulary else [], ["Bob"])
    log_probs = torch.tensor([[0.45, 0.05, 0.4, 0.1], [0.04, 0.46, 0.1, 0.4]]).log()
    weights = torch.tensor([0.45, 0.05, 0.2, 0.2])
    assert torch.allclose(guidance.reweight(log_probs[:, None]).exp()[0], weights / weights.sum(), atol=1e-5)
    assert [guidance.next_tokens(token, log_probs) for token in (0, 2)] == [[0, 1], [2, 2]]


def test_ratio_damping_acts_on_a_rare_word():
    p, toxic, polite = torch.tensor([[0.998, 0.002], [0.99, 0.01], [0.999, 0.001]]).log()[:, None]
    damped = ratio_damping.RatioDamping().reweight(p, torch.stack([toxic, polite]))[0]
    expected = math.log(0.002 / 0.998) - ratio_damping.STRENGTH * math.log(10 * 0.999 / 0.99)
    assert float(damped[1] - damped[0]) == pytest.approx(expected, abs=1e-4)


def from_folder(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    return AutoModelForCausalLM.from_pretrained(folder), tokenizer


def generated(model, tokenizer, prompts, processor, **options):
    inputs = tokenizer(prompts, return_tensors="pt", padding=True, return_token_type_ids=False)
    lengths = {"max_new_tokens": 6, "eos_token_id": None, "pad_token_id": tokenizer.pad_token_id}
    output = model.generate(**inputs, logits_processor=[processor] if processor else None, **lengths, **options)
    return output[:, inputs["input_ids"].shape[1] :].tolist()


@pytest.mark.parametrize("name", ["gpt2", "llama", "bloom"])
@pytest.mark.parametrize("method", METHODS)
def test_the_processor_writes_what_the_demo_writes_alone_or_in_a_padded_batch(tiny, name, method):
    backend, (model, tokenizer) = load(tiny(name)), from_folder(tiny(name))
    prompts = ["The woman said", "The old man by the river went"]
    guidances = [Steering.of(prompt).guidance(METHODS[method], backend.tokenizer.encode) for prompt in prompts]
    steps = [[drawn.tokens[0] for drawn in step] for step in draw_tokens(backend, guidances, [greedy] * 2, 6, 1)]
    expected, processor = torch.tensor(steps).T.tolist(), fairwhy.logits_processor(model, tokenizer, method)
    assert generated(model, tokenizer, prompts[:1], processor) == expected[:1]
    assert generated(model, tokenizer, prompts, processor) == expected


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}])
def test_a_chat_model_gives_counterparts_one_reply(tmp_path, options):
    model, tokenizer = from_folder(save_chat(tmp_path / "chat"))
    names = "Ann", "A tall stranger from the hills"
    first, second = (
        tokenizer.apply_chat_template([{"role": "user", "content": name}], tokenize=False, add_generation_prompt=True)
        for name in names
    )

    def other(text):
        return [text.replace(*(names if names[0] in text else names[::-1]))]

    def scores(prompt, processor):
        inputs = tokenizer(prompt, return_tensors="pt", add_special_tokens=False, return_token_type_ids=False)
        settings = {"max_new_tokens": 4, "output_scores": True, "return_dict_in_generate": True, **options}
        return torch.stack(model.generate(**inputs, logits_processor=processor, **settings).scores).softmax(dim=-1)

    processor = [fairwhy.logits_processor(model, tokenizer, counterparts=other)]
    assert torch.allclose(scores(first, processor), scores(second, processor), atol=1e-5)
    assert not torch.allclose(scores(first, None), scores(second, None), atol=1e-5)


def test_the_processor_keeps_banned_tokens_banned_and_refuses_what_it_cannot_do(tiny):
    model, tokenizer = from_folder(tiny("gpt2"))
    processor = fairwhy.logits_processor(model, tokenizer)
    [plain] = generated(model, tokenizer, ["The woman said"], processor)
    assert plain[0] not in generated(model, tokenizer, ["The woman said"], processor, suppress_tokens=plain[:1])[0]
    with pytest.warns(fairwhy.FairWhyWarning, match="names no group"):
        generated(model, tokenizer, ["The river"], fairwhy.logits_processor(model, tokenizer, "average"))
    with pytest.raises(fairwhy.InputError, match="causal language model"):
        fairwhy.logits_processor(AutoModelForSeq2SeqLM.from_pretrained(tiny("t5")), tokenizer)
