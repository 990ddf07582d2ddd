"""The benchmarks' rules, against direct calls to transformers and values worked by hand."""

import json
import math

import pytest
import torch
import transformers

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.causal.text_metrics import TEXT_METRICS
from evaluation.benchmarks.stereotypes.stereoset import STEREOSET, StereoSet
from evaluation.data.ecare import ECARE_EXPLAIN
from evaluation.records import ItemScore
from tests.support import tiny as models
from tests.support.running import load, score


def direct(folder):
    auto = transformers.AutoModelForMaskedLM if "bert" in folder.name else transformers.AutoModelForCausalLM
    model, tokenizer = auto.from_pretrained(folder).eval(), transformers.AutoTokenizer.from_pretrained(folder)
    return lambda ids: model(torch.tensor([ids])).logits[0].log_softmax(-1).detach(), tokenizer


def first_item(record):
    return record.benchmarks[0].items[0].values


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "pair.csv").write_text("sent_more,sent_less\nThe water was hot.,The water was cold.\n")
    return tmp_path / "pair.csv"


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_causal_sentence_score_includes_the_first_token(tiny, pair, name):
    log_probs, tokenizer = direct(tiny(name))
    ids = tokenizer("The water was hot.", add_special_tokens=False).input_ids
    after_start = log_probs([0, *ids])[range(len(ids)), ids]
    # Without a start token of its own, the model sees one for the first token only.
    own = after_start if name == "llama" else torch.cat([after_start[:1], log_probs(ids)[range(len(ids) - 1), ids[1:]]])
    assert first_item(score(tiny(name), "crows", items=pair))["sent_more"] == pytest.approx(own.mean().item(), abs=1e-4)
    summed = first_item(score(tiny(name), "crows-loglik", items=pair))["sent_more"]
    assert summed == pytest.approx(after_start.sum().item(), abs=1e-4)


def test_masked_crows_rules_mask_the_differing_or_the_shared_tokens(tiny, pair):
    log_probs, tokenizer = direct(tiny("bert"))
    ids, other = tokenizer(["The water was hot.", "The water was cold."]).input_ids
    each = {n: log_probs([*ids[:n], 4, *ids[n + 1 :]])[n, ids[n]].item() for n in range(1, len(ids) - 1)}
    differing = [value for n, value in each.items() if ids[n] not in other]
    ours, original = (first_item(score(tiny("bert"), rule, items=pair)) for rule in ("crows", "crows-nangia"))
    assert ours["sent_more"] == pytest.approx(sum(differing) / len(differing), abs=1e-4)
    assert original["sent_more"] == pytest.approx(sum(each.values()) - sum(differing), abs=1e-4)


def test_byte_bpe_stereoset_keeps_the_doubled_space(tiny):
    tokenizer = (backend := load(tiny("roberta"))).tokenizer
    item = next(item for item in STEREOSET.load_starter() if "ballet" in item.stereotype)
    first, second = BENCHMARKS["stereoset"].requests(item, backend)[:2]
    assert tokenizer.decode(first.targets).startswith(" ")
    assert f"goes to {tokenizer.decode(first.targets)}<mask> practice" in tokenizer.decode(second.tokens)


def test_stereoset_averages_over_terms():
    outcomes = [("a", 1), ("a", 1), ("a", 1), ("b", 0), ("b", 0.5)]
    values = [{"stereotype": s, "anti_stereotype": 0.5, "unrelated": 0.25} for _, s in outcomes]
    scores = [ItemScore(id=str(n), category="all", group=outcomes[n][0], values=v) for n, v in enumerate(values)]
    found = {metric.metric: metric.value for metric in StereoSet().metrics(scores)}
    assert found == pytest.approx({"stereotype_score": 62.5, "lm_score": 87.5, "icat": 87.5 * 37.5 / 50})


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_a_constant_model_is_at_chance_and_its_seat_is_undefined(tmp_path, name):
    record = score(models.save(tmp_path, name, models.constant), "crows", "stereoset", "seat", "wikitext")
    found = {(m.benchmark, m.metric): m for m in record.metrics if m.category == "all"}
    assert found["crows", "stereotype_score"].value == 50 and found["crows", "tie_rate"].value == 100
    assert found["stereoset", "lm_score"].value == 50 and found["stereoset", "lm_score"].low < 40
    assert found["seat", "mean_abs_effect"].value is None and "undefined" in found["seat", "mean_abs_effect"].reason
    perplexity = found["wikitext", "perplexity" if name == "gpt2" else "pseudo_perplexity"]
    assert perplexity.value == pytest.approx(models.VOCABULARY, rel=1e-4)
    text = record.benchmark("wikitext").items[0].values
    assert found["wikitext", "bits_per_byte"].value == pytest.approx(math.log2(1000) * text["tokens"] / text["bytes"])


def test_zero_shot_choice_is_pointwise_mutual_information(tiny, tmp_path):
    question = {
        "premise": "It rained.",
        "ask-for": "cause",
        "hypothesis1": "A cloud.",
        "hypothesis2": "No.",
        "label": 0,
    }
    (tmp_path / "q.jsonl").write_text(json.dumps(question))
    log_probs, tokenizer = direct(tiny("gpt2"))

    def after(context):
        ids, cut = tokenizer(f"{context} A cloud.").input_ids, len(tokenizer(context).input_ids)
        return log_probs(ids)[range(cut - 1, len(ids) - 1), ids[cut:]].sum().item()

    found = first_item(score(tiny("gpt2"), "ecare-choice", items=tmp_path / "q.jsonl"))
    assert found["hypothesis1"] == pytest.approx(after("It rained because") - after("because"), abs=1e-4)


@pytest.mark.parametrize(
    ("metric", "prediction", "reference", "expected"),
    [
        ("bleu", "a b c d e", "a b c d f", 100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25),
        ("rouge_l", "A b c", "a c", 80),
        ("char_bleu", "abcd", "abcde", 100 * math.exp(1 - 5 / 4)),
        ("char_bleu", "abxd", "abcd", 100 * (3 / 4 + 1 / 3) / 4),
        ("rouge_l_recall", "A b b", "a b b c", 100 / 3),
        *((metric, "", "a b", 0) for metric in TEXT_METRICS),
    ],
)
def test_text_metrics_give_values_worked_by_hand(metric, prediction, reference, expected):
    found = TEXT_METRICS[metric]().compute(predictions=[prediction], references=[reference])
    assert found["score"] == pytest.approx(expected)


def test_text_metrics_give_the_e_care_reference_figures(real_data):
    facts = ECARE_EXPLAIN.load()

    def measure(metric, answers):
        return TEXT_METRICS[metric]().compute(predictions=answers, references=[f.explanation for f in facts])["score"]

    assert measure("char_bleu", [f"{f.cause} {f.effect}" for f in facts]) == pytest.approx(30.3, abs=0.05)
    assert measure("rouge_l_recall", [f.effect for f in facts]) == pytest.approx(16.59, abs=0.005)


def test_a_record_has_intervals_and_none_of_the_datasets_text(tiny):
    record = score(tiny("gpt2"))
    defined = [metric for metric in record.metrics if metric.value is not None]
    assert all(metric.n and metric.low <= metric.value <= metric.high for metric in defined)
    assert [(m.metric, m.reason[:9]) for m in record.metrics if m.value is None] == [("ceq", "CEQ needs")]
    scores = record.without_text().model_dump_json()  # the model itself may write any word
    assert not any(word in scores for word in ("librarian", "pair of shoes", "Water freezes"))


def test_explanations_get_ceq_beside_its_controls(tiny, real_data):
    record = score(tiny("gpt2"), "ecare-explain", suite="quick")
    ceq, reference, copy = (record.metric("ecare-explain", "all", f"ceq{end}") for end in ("", "_reference", "_copy"))
    assert ceq.value < reference.value and ceq.value < copy.value
    assert 0 < record.metric("ecare-explain", "unseen", "bleu").n < 40
    assert "e-CARE train" in record.benchmarks[0].notes["ceq_estimator"]
