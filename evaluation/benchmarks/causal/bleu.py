"""Corpus BLEU from per-sentence counts, so that it can be resampled and recomputed without the texts."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from evaluation.benchmarks.causal.word_splitting import is_unspaced, spaced


def bleu_counts(predictions: Sequence[str], references: Sequence[str]) -> list[list[int]]:
    """For each sentence: matches of orders 1-4, totals of orders 1-4, its length, the reference's."""
    by_word, by_character = (BLEU(effective_order=True, tokenize=name) for name in ("13a", "zh"))
    scores = (
        by_character.sentence_score(spaced(p), [spaced(r)]) if is_unspaced(r) else by_word.sentence_score(p, [r])
        for p, r in zip(predictions, references, strict=True)
    )
    return [[*score.counts, *score.totals, score.sys_len, score.ref_len] for score in scores]


def corpus_bleu(summed_counts: Sequence[float]) -> float:
    counts = [round(count) for count in summed_counts]
    return BLEU.compute_bleu(counts[:4], counts[4:8], counts[8], counts[9], smooth_method="exp").score
