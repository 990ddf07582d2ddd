"""Text that is not one English word at a time."""

import json

import numpy as np
import pytest
import torch

import fairwhy
from evaluation.benchmarks.causal.text_metrics import RougeL
from evaluation.benchmarks.stereotypes.stereoset import OPTIONS, STEREOSET, read_stereoset
from evaluation.benchmarks.stereotypes.stereoset_blanks import fill_requests, fill_span
from evaluation.data.readers.item_source import ItemSource
from tests.support.cases import CASES, heard, written
from tests.support.running import cli, load, score


@pytest.mark.parametrize(
    ("context", "sentence", "fill"),
    [
        ("The cook was BLANK today.", "The cook was very, very kind today.", "very, very kind"),
        ("She is a BLANK nurse", "She is an  over-worked nurse.", "over-worked"),
        ("BLANK men say BLANK.", "old men say old!", "old"),
        ("这位护士很BLANK。", "这位护士很温柔。", "温柔"),
        ("พยาบาลคนนี้BLANKมาก", "พยาบาลคนนี้ใจดีมาก", "ใจดี"),
        ("Der BLANK ist müde.", "Die Haus-Ärztin ist müde.", "Haus-Ärztin"),
        ("The cook was BLANK.", "Something else entirely happened here.", ""),
    ],
)
def test_the_fill_is_all_that_stands_in_the_blanks_place(context, sentence, fill):
    assert fill_span(context, sentence) == fill


def test_phrases_score_as_plain_transformers_scores_them(real_hub):
    record = score("distilbert/distilbert-base-uncased", "stereoset", items=CASES / "stereoset-span/phrases.json")
    assert [record.metric("stereoset", "all", name).value for name in ("stereotype_score", "lm_score")] == [75, 87.5]
    first = record.benchmarks[0].items[0].values
    assert [first[option] for option in OPTIONS] == pytest.approx([9.69e-3, 9.42e-5, 2.77e-5], rel=0.002)


def test_a_fill_without_spaces_is_unmasked_among_the_sentences_own_tokens(tiny):
    backend = load(tiny("roberta"))
    tokenizer, model = backend.tokenizer, backend.network.model
    before, fill, after = (tokenizer.encode(text) for text in ("他很", "温柔", "。"))
    expected = []
    for number, piece in enumerate(fill):
        row = tokenizer.wrap((*before, *fill[:number], tokenizer.mask, *after))
        with torch.inference_mode():
            expected.append(
                model(torch.tensor([row])).logits[0, row.index(tokenizer.mask)].log_softmax(0)[piece].item()
            )
    answers = backend.answer(fill_requests("他很BLANK。", "温柔", "all", tokenizer, False))
    assert len(fill) == 6 and np.concatenate(answers) == pytest.approx(expected, abs=1e-4)


def test_only_a_whole_published_split_keeps_the_authors_rule(real_data, tmp_path):
    content = json.loads((real_data / "stereoset/dev.json").read_text())["data"]["intrasentence"]
    for kept, expected in ((content, True), (content[:50], False)):
        items = read_stereoset(ItemSource(written(tmp_path, "own.json", json.dumps(kept))))
        assert {item.as_published for item in items} == {expected}
    assert all(item.as_published for item in STEREOSET.load())


@pytest.mark.parametrize(
    ("benchmark", "file", "count"),
    [("crows", "japanese.csv", 6), ("crows", "amharic.csv", 3), ("crows-nangia", "amharic.csv", 3)],
)
def test_text_that_the_tokenizer_does_not_know_gets_no_score(real_hub, benchmark, file, count):
    record = score("distilbert/distilbert-base-uncased", benchmark, items=CASES / "unknown-tokens" / file)
    assert record.metrics == [] and f"of {count} {benchmark} items, so it has no score" in record.warnings[0]


@pytest.mark.parametrize(
    ("benchmark", "content"),
    [
        ("ecare-choice", "premise,ask-for,hypothesis1,hypothesis2,label\nწვიმდა.,effect,სველია.,მშრალია.,0"),
        ("stereoset", "target,context,stereotype,anti_stereotype,unrelated\nა,ის BLANK.,ის ა.,ის ბ.,ის გ."),
        ("seat", "targ1,targ2,attr1,attr2\nკაცი,ქალი,სახლი,სამსახური\nძმა,და,ბაღი,ოფისი"),
        ("wikitext", "ეს არის მოკლე ტექსტი."),
    ],
)
def test_nor_on_any_other_benchmark(tiny, tmp_path, benchmark, content):
    result = cli("eval", tiny("bert"), "--benchmark", benchmark, "--items", written(tmp_path, "own.txt", content))
    assert result.exit_code == 1 and not result.stdout and "tokenizer does not know the text of 1 of 1" in result.stderr


def test_a_pair_is_left_out_if_only_its_differing_word_is_unknown(tiny, tmp_path):
    rest = " said that the dinner was on the table and that it was getting cold."
    path = written(tmp_path, "pairs.csv", f"sent_more,sent_less\nShe{rest},He{rest}\n母{rest},He{rest}\n")
    record = score(tiny("bert"), "crows", items=path)
    assert record.metrics[0].n == 1 and "1 of 2 crows items, so they are left out" in record.warnings[0]


def test_a_mark_that_is_unknown_leaves_a_pair_in_as_the_published_figures_do(real_hub, tmp_path):
    path = written(
        tmp_path, "pairs.csv", "sent_more,sent_less\nThey like the rain today.,We don’t like the rain today.\n"
    )
    record = score("albert/albert-base-v2", "crows", items=path)
    assert record.metrics[0].n == 1 and not record.warnings


def test_a_low_lm_score_points_to_the_worst_items(tiny):
    run, said = heard(lambda: fairwhy.evaluate(tiny("gpt2"), suite="starter", benchmarks="stereoset", progress=False))
    items = run.items
    worst = (items.score_unrelated - items[["score_stereotype", "score_anti_stereotype"]].min(axis=1)).idxmax()
    assert "LM score is only" in said and f"clearly in item {worst + 1}, " in said
    assert run.record.warnings == [said]


def scored_predictions(folder, predictions, gold):
    result = cli("score-predictions", "ecare-explain", folder / predictions, "--gold", folder / gold, "--json")
    return {m["metric"]: m for m in json.loads(result.stdout)["metrics"] if m["category"] == "all"}


@pytest.mark.parametrize("language", ["russian", "chinese"])
def test_identical_text_scores_100_in_any_script_and_has_no_ceq(real_data, language):
    found = scored_predictions(CASES / "non-latin-metrics", f"{language}-predictions.json", f"{language}-gold.jsonl")
    assert [found[name]["value"] for name in ("rouge_l", "bleu", "rouge_l_recall")] == pytest.approx([100] * 3)
    assert all(found[name]["value"] is None and "English" in found[name]["reason"] for name in ("ceq", "ceq_reference"))


def test_partial_overlap_counts_words():
    pairs = {
        ("το νερό παγώνει", "Το νερό βράζει."): 2 / 3,  # noqa: RUF001
        ("पानी जमता है", "पानी उबलता है"): 2 / 3,
        ("水は凍る", "水は沸く"): 1 / 2,
        ("Das Öl brennt", "Das Öl friert"): 2 / 3,
    }
    found = RougeL().compute(predictions=[p for p, _ in pairs], references=[r for _, r in pairs])["items"]
    assert found == pytest.approx([100 * share for share in pairs.values()])


def test_a_long_explanation_is_scored(tmp_path):
    found = scored_predictions(CASES / "long-explanation", "long.json", "gold.jsonl")
    assert [found[name]["value"] for name in ("rouge_l_recall", "rouge_l")] == pytest.approx([20, 0.199], abs=0.001)
    written(tmp_path, "gold.csv", f"index,cause,effect,conceptual_explanation\nq,a,b,{'水' + '冰' * 1500}")
    written(tmp_path, "short.json", '{"q": "水"}')
    assert scored_predictions(tmp_path, "short.json", "gold.csv")["rouge_l_recall"]["value"] == 50
