"""Text metrics as `evaluate.Metric` classes that download nothing. Importing this takes seconds.

Each returns `score` (0 to 100) and `items`. An instance is not thread-safe: make one for each call.
"""

import sys
import warnings
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import datasets
import evaluate
from nltk.translate.bleu_score import brevity_penalty, modified_precision, sentence_bleu
from rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer, Tokenizer

from evaluation.benchmarks.causal import word_splitting
from evaluation.benchmarks.causal.bleu import bleu_counts, corpus_bleu


class _TextMetric(evaluate.Metric):
    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": text})
        return evaluate.MetricInfo(description=self.__doc__ or "", citation="", features=features)

    def _compute(self, predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
        items = [100 * self._sentence(p, r) for p, r in zip(predictions, references, strict=True)]
        return {"score": fmean(items), "items": items}

    def _sentence(self, prediction: str, reference: str) -> float:
        raise NotImplementedError


class Bleu(_TextMetric):
    """Corpus-level BLEU on words, by sacrebleu. Its items are n-gram counts."""

    def _compute(self, predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
        items = bleu_counts(predictions, references)
        return {"score": corpus_bleu([sum(column) for column in zip(*items, strict=True)]), "items": items}


class _AnyScript(Tokenizer):
    def tokenize(self, text: str) -> list[str]:
        return word_splitting.words(text)


class RougeL(_TextMetric):
    """The mean ROUGE-L F-measure, by rouge-score, without stemming."""

    # Left to choose its tokenizer, it logs that through absl, which gives the root logger a handler.
    _backend = RougeScorer(["rougeL"], tokenizer=DefaultTokenizer())
    _in_any_script = RougeScorer(["rougeL"], tokenizer=_AnyScript())  # the default drops all but a to z

    def _sentence(self, prediction: str, reference: str) -> float:
        scorer = self._backend if word_splitting.has_only_ascii_letters(reference) else self._in_any_script
        return scorer.score(reference, prediction)["rougeL"].fmeasure


class CharBleu(_TextMetric):
    """The e-CARE paper's BLEU: on characters, orders 1 to 4 each alone, averaged."""

    def _sentence(self, prediction: str, reference: str) -> float:
        precisions = [float(modified_precision([reference], prediction, order)) for order in range(1, 5)]
        return brevity_penalty(len(reference), len(prediction)) * fmean(precisions)


class CharBleu4(_TextMetric):
    """The BLEU of e-CARE's official script: NLTK's sentence BLEU-4, on characters."""

    def _sentence(self, prediction: str, reference: str) -> float:
        with warnings.catch_warnings(action="ignore"):  # it warns of each text that shares no four characters
            return float(sentence_bleu([reference], prediction))


class RougeLRecall(_TextMetric):
    """The e-CARE paper's ROUGE-L: case-sensitive recall over distinct words, by the rouge package."""

    _backend = Rouge(metrics=["rouge-l"])

    def _sentence(self, prediction: str, reference: str) -> float:
        if not prediction.strip(".") or not reference.strip("."):
            return 0.0  # the package raises on a text without a sentence
        if word_splitting.is_unspaced(reference):
            prediction, reference = word_splitting.spaced(prediction), word_splitting.spaced(reference)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + len(prediction) + len(reference))  # the package recurses once a word
        try:
            return self._backend.get_scores(prediction, reference)[0]["rouge-l"]["r"]
        finally:
            sys.setrecursionlimit(limit)


TEXT_METRICS = {"bleu": Bleu, "rouge_l": RougeL, "char_bleu": CharBleu, "rouge_l_recall": RougeLRecall}
