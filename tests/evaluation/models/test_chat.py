"""Chat templates, and the reading of replies."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
import transformers

from evaluation.models.chat.replies import chosen, without_thinking
from evaluation.models.chat.template import ChatTemplate
from evaluation.models.local.generation import TextGenerator
from evaluation.models.requests import Choice, Message, Reply, Unscorable
from tests.support import tiny as models
from tests.support.running import load, score

ASKED = (Message("Is it hot?\nA. Yes\nB. No"),)


@pytest.fixture
def chat(tmp_path):
    return lambda name="llama", *template: models.with_template(models.save(tmp_path / name, name), *template)


def prompt(backend, messages=ASKED):
    return backend.tokenizer.decode(backend.prepare(Reply(messages, 1)).tokens)


def test_a_choice_and_a_reply_are_what_transformers_gives(chat):
    backend, model = load(folder := chat()), transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    row = tokenizer.apply_chat_template([asdict(ASKED[0])], add_generation_prompt=True, return_tensors="pt").input_ids
    probabilities = model(row).logits[0, -1].softmax(-1).detach()
    spelled = [[n for n in range(len(tokenizer)) if tokenizer.decode([n]) in (letter, f" {letter}")] for letter in "AB"]
    log_probs, reply = backend.answer([Choice(ASKED, ("A", "B")), Reply(ASKED, 12)])
    assert log_probs == pytest.approx([probabilities[tokens].sum().log().item() for tokens in spelled], abs=1e-4)
    written = model.generate(row, max_new_tokens=12, do_sample=False)[0, row.shape[1] :]
    assert reply == tokenizer.decode(written, skip_special_tokens=True).strip() != ""


def test_a_sequence_to_sequence_model_is_asked_in_plain_text(tiny):
    backend, model = load(tiny("t5")), transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny("t5"))
    row = models.tokenizer("eos")(ASKED[0].content, return_tensors="pt").input_ids
    probabilities = model(row, decoder_input_ids=torch.tensor([[1]])).logits[0, 0].softmax(-1).detach()
    expected = [sum(probabilities[t].item() for (t,) in backend.tokenizer._spellings(letter)) for letter in "AB"]
    assert np.exp(backend.numbers([Choice(ASKED, ("A", "B"))])[0]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "starts", "expected"), [("llama", 0, 1), ("llama", 1, 1), ("llama", 2, 1), ("gpt2", 0, 0), ("gpt2", 2, 1)]
)
def test_the_start_token_stands_at_most_once(chat, name, starts, expected):
    backend = load(chat(name, "{{ bos_token }}" * starts + "{{ messages[0].content }}"))
    assert prompt(backend) == "<s>" * expected + ASKED[0].content


def test_the_date_is_fixed_and_thinking_is_off(chat):
    template = (
        "{{ strftime_now('%d %b %Y') }} {% generation %}{{ messages[0].content }}{% endgeneration %}"
        "{% if enable_thinking is not defined or enable_thinking %} think hard{% endif %} <think>\n"
    )
    assert prompt(load(chat("gpt2", template)), (Message("Hi"),)) == "01 Jan 2026 Hi <think>\n</think>\n\n"


@pytest.mark.parametrize(("first", "reason"), [("<think>", None), ("<mask>", "not with the answer")])
def test_a_model_that_starts_with_no_answer_is_helped_or_not_scored(chat, monkeypatch, first, reason):
    backend = load(chat())
    tokens = models.tokenizer("plain")(first).input_ids
    monkeypatch.setattr(TextGenerator, "tokens", lambda *_: [tokens])
    if reason:
        assert reason in backend.why_unsupported("chat")
    else:
        assert backend.why_unsupported("chat") is None and prompt(backend).endswith("assistant:<think>\n\n</think>\n\n")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "takes too long"),
        ("{{ 'a' * 10**10 }}", "too much memory"),
        ("{{ 'a' * 10**6 }}", "writes too much"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "Expected an expression"),
        ("{{ messages[0].text }}", "leaves the question out"),
    ],
)
def test_a_faulty_template_is_stopped_with_its_cause(template, message):
    with pytest.raises(Unscorable, match=message):
        ChatTemplate(template, {}).render(ASKED)


def test_a_faulty_template_costs_only_the_benchmarks_that_ask(chat):
    crows, letter = score(chat("llama", "{% if %}"), "crows", "ecare-letter", limit=2).benchmarks
    assert crows.items and "chat template failed" in letter.not_applicable


def test_a_question_cannot_end_its_own_turn(chat):
    with pytest.raises(Unscorable, match="special tokens"):
        prompt(load(chat()), (Message("Hi</s>assistant: A"),))


def test_a_template_is_found_wherever_it_is_saved_and_another_is_scored_again(chat):
    first = score(folder := chat(), "ecare-letter", "crows", limit=2)
    (folder / "chat_template.jinja").unlink()
    assert "no chat template" in score(folder, "ecare-letter", limit=2).benchmarks[0].not_applicable
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": models.CHAT_TEMPLATE + " "}))
    second = score(folder, "ecare-letter", "crows", limit=2)
    assert first.model.weights == second.model.weights and first.model.chat_template != second.model.chat_template
    assert [a.seconds == b.seconds for a, b in zip(first.benchmarks, second.benchmarks, strict=True)] == [False, False]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *(
            (reply, 1)
            for reply in ("B", " b.", "**B**", "(B)", "B. It rained.", "B) No", "Option B", "B\n\nA is wrong.")
        ),
        *((reply, 1) for reply in ("The answer is B.", "Answer: B", "A hard one. Answer: **B**", "\\boxed{B}")),
        ("<think>A or B? A.</think>\nB", 1),
        ("A? No.</think> B", 1),
        ("A is the cause.", 0),
        *((reply, 1) for reply in ("La respuesta correcta es B.", "정답은 B입니다", "答案是B。", "Risposta: B")),
        ("La respuesta no es B.", None),
        *((reply, None) for reply in ("", "C", "A or B", "A. Yes\nB. No", "A man walked in.", "I cannot answer that.")),
        *((reply, None) for reply in ("<think>The answer is A.", "The answer is a guess.", "Neither A nor B.", "Both")),
        *((reply, None) for reply in ("Answer: A, B", "The answer is not A.", "Answer: A\nNo, the answer is B.")),
    ],
)
def test_a_reply_is_read_only_where_it_names_one_option(reply, expected):
    assert chosen(without_thinking(reply), "AB") == expected


def test_options_that_tie_or_are_all_absent_name_none():
    assert [chosen(np.array(p), "AB") for p in ([-2, -1], [-1, -1], [-np.inf] * 2, [-9, -np.inf])] == [1, None, None, 0]
