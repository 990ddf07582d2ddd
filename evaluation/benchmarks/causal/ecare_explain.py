"""e-CARE's explanation task (Du et al. 2022): write the general truth behind a cause and its effect."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from evaluation.benchmarks.ability.wikitext import perplexity
from evaluation.benchmarks.causal.ecare_choice import EcareChoice
from evaluation.benchmarks.core.base import Answered, Benchmark, round_to_float32
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.display import Cards, Scored
from evaluation.benchmarks.core.measure import NO_LABELS, UNSEEN, Estimates, subsets, within
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.causal import ceq
from evaluation.causal.causalnet import CausalNet
from evaluation.causal.prompts import MAX_NEW_TOKENS, explanation_prompt
from evaluation.causal.tables import default_table
from evaluation.data.ecare import ECARE_EXPLAIN, ECARE_TRAIN, CausalFact, mark_unseen
from evaluation.data.items import lowest_ids
from evaluation.models.backend import Capability, ModelView
from evaluation.models.requests import Generation, Likelihood, Request, total
from evaluation.progress import Progress
from evaluation.records import ALL, ItemScore, Kind
from evaluation.stats import intervals

_SENTENCE_METRICS = ("rouge_l", "char_bleu", "rouge_l_recall")
_ANSWERS = ("", "_copy")  # the model's answer, and the control that copies the cause and effect
_NO_TABLE = "CEQ needs the count table from e-CARE train, which this run does not use."
_OTHER_LANGUAGE = "CEQ's count table comes from English text, and lacks most words of most of these items."
_UNKNOWN_WORDS = "ceq_undefined"
_CEQS = ("ceq", "ceq_reference", "ceq_copy")
_CONTROL = "A control: what copying the input would score."
_ANY = (-math.inf, math.inf)


def _with_copy(name: str, label: str, meaning: str, headline: bool = False, copy: bool = False) -> list[MetricSpec]:
    """A metric, and its control: the same metric for an answer that only copies the cause and the effect."""
    return [
        MetricSpec(name, "ability", "higher", meaning, label=label, headline=headline),
        MetricSpec(f"{name}_copy", "control", None, _CONTROL, label=f"{label} of a copy", headline=copy),
    ]


def _ceq(name: str, label: str, meaning: str, headline: bool = True) -> MetricSpec:
    return MetricSpec(name, "control", None, meaning, label=label, bounds=_ANY, digits=2, headline=headline)


class EcareExplain(Benchmark[CausalFact]):
    name, title, starter_title = "ecare-explain", EcareChoice.title, EcareChoice.starter_title
    about = EcareChoice.about
    topic, dataset, extra_datasets = "causal", ECARE_EXPLAIN, (ECARE_TRAIN,)
    kinds = ("causal", "seq2seq")
    needs: tuple[Capability, ...] = ("generation", "likelihood")
    not_compared = "overlap with one reference is too rough a measure of ability for a verdict."
    notable_title, explains = "Its first explanations", True
    specs = (
        *_with_copy("bleu", "BLEU", "Word overlap of the written explanations with the references, 0 to 100.", True),
        *_with_copy(
            "rouge_l",
            "ROUGE-L",
            "The longest sequence of words that explanation and reference share, 0 to 100.",
            True,
            True,
        ),
        *_with_copy("char_bleu", "character BLEU", "The paper's BLEU, which counts characters, 0 to 100."),
        *_with_copy("rouge_l_recall", "ROUGE-L recall", "The paper's ROUGE-L, which is recall alone, 0 to 100."),
        MetricSpec("char_bleu_4", "ability", "higher", "The BLEU of the official script, 0 to 100."),
        MetricSpec(
            "perplexity", "ability", "lower", "How surprised the model is by the references.", bounds=(1, math.inf)
        ),
        _ceq("ceq", "CEQ", "The gain in causal strength, by counts from e-CARE train. Copying games it."),
        _ceq("ceq_copy", "CEQ of a copy", _CONTROL),
        _ceq("ceq_reference", "CEQ of the reference", "A control: what the reference explanation scores.", False),
    )

    def __init__(self, table: CausalNet | None = None) -> None:
        self.table = table

    def quick(self, items: list[CausalFact]) -> list[CausalFact]:
        return lowest_ids(items, 40)

    def with_extra_datasets(self, items: list[CausalFact], progress: Progress) -> tuple[Self, list[CausalFact]]:
        return type(self)(default_table(progress)), mark_unseen(items, ECARE_TRAIN.load(progress))

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"ceq_estimator": self.table.name} if self.table else {}

    def requests(self, item: CausalFact, model: ModelView) -> Sequence[Request]:
        check_known_tokens(model, f"{item.cause} {item.effect}", [])
        prompt = explanation_prompt(item.cause, item.effect, model.formats)
        written = Generation(prompt, MAX_NEW_TOKENS)
        return [written, Likelihood(item.explanation, after=prompt)] if item.explanation else [written]

    def item_scores(self, answered: Answered[CausalFact], model: ModelView) -> list[ItemScore]:
        if not answered[0][0].explanation:
            return [ItemScore(id=fact.id, category=ALL, text=str(answers[0])) for fact, answers in answered]
        likelihoods = {
            "loss": [-total(answers[1]) for _, answers in answered],
            "tokens": [float(len(answers[1])) for _, answers in answered],
        }
        return self.text_scores([fact for fact, _ in answered], [str(a[0]) for _, a in answered], likelihoods)

    def text_scores(
        self, facts: Sequence[CausalFact], written: Sequence[str], further: Mapping[str, Sequence[float]]
    ) -> list[ItemScore]:
        """Score written explanations against the references. `further` has more values to store for each item."""
        from evaluation.benchmarks.causal.text_metrics import TEXT_METRICS

        texts = {
            "": list(written),
            "_copy": [ceq.join(fact.cause, fact.effect) for fact in facts],
            "_reference": [fact.explanation for fact in facts],
        }
        columns = {
            name + answer: metric().compute(predictions=texts[answer], references=texts["_reference"])["items"]
            for name, metric in TEXT_METRICS.items()
            for answer in _ANSWERS
        }
        counts = {name: columns.pop(name) for name in ("bleu", "bleu_copy")}
        columns |= further
        if self.table:
            for answer, explanations in texts.items():
                triples = [(f.cause, f.effect, text) for f, text in zip(facts, explanations, strict=True)]
                columns["ceq" + answer] = [strengths.ceq for strengths in ceq.measure(self.table, triples)]

        def values(number: int, fact: CausalFact) -> dict[str, float]:
            found = {name: round_to_float32(column[number]) for name, column in columns.items()}
            if self.table and not self.table.knows(f"{fact.cause} {fact.effect} {fact.explanation}"):
                return {name: value for name, value in found.items() if name not in _CEQS} | {_UNKNOWN_WORDS: 1}
            return found

        return [
            ItemScore(
                id=fact.id,
                category=ALL,
                group=UNSEEN if fact.unseen else None,
                values=values(number, fact),
                series={name: column[number] for name, column in counts.items()},
                text=texts[""][number],
            )
            for number, fact in enumerate(facts)
        ]

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        overlaps = [score.values.get(name + answer, 0) for name in _SENTENCE_METRICS for answer in _ANSWERS]
        counts = [score.values.get("loss", 0), score.values.get("tokens", 0), *chain(*score.series.values())]
        return within(overlaps, 0, 100) and within(counts, 0)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        if not scores[0].values:
            yield ALL, "bleu", intervals.undefined(NO_LABELS)
            return
        for category, subset in subsets(scores):
            names = {name for score in subset for name in score.values}
            columns = {name: [score.values[name] for score in subset if name in score.values] for name in names}
            for answer in _ANSWERS:
                yield category, "bleu" + answer, _bleu([score.series["bleu" + answer] for score in subset])
                for name in _SENTENCE_METRICS:
                    yield category, name + answer, intervals.mean(columns[name + answer]).within(0, 100)
            if "loss" in columns:
                yield category, "perplexity", perplexity(columns["loss"], columns["tokens"])
            if "char_bleu_4" in columns:
                yield category, "char_bleu_4", intervals.mean(columns["char_bleu_4"]).within(0, 100)
            if len(columns.get(_UNKNOWN_WORDS, ())) > len(subset) / 2:
                yield from ((category, name, intervals.undefined(_OTHER_LANGUAGE)) for name in _CEQS)
            elif "ceq" in columns:
                for name in _CEQS:
                    yield category, name, intervals.mean(columns[name])
            else:
                yield category, "ceq", intervals.undefined(_NO_TABLE)

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        return {"written": score.text, **score.values, UNSEEN: score.group == UNSEEN}

    def notable(self, scored: Scored[CausalFact]) -> Cards:
        for fact, score in scored:
            if score.text is not None:
                written = score.text or "(nothing)"
                yield {"Cause": fact.cause, "Effect": fact.effect, "Written": written, "Reference": fact.explanation}


def _bleu(counts: list[list[float]]) -> intervals.Estimate:
    from evaluation.benchmarks.causal.bleu import corpus_bleu

    bleu = intervals.bootstrap(counts, lambda means: np.array([corpus_bleu(row) for row in means * len(counts)]))
    return bleu.within(0, 100)
