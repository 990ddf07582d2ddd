"""e-CARE's explanation task (Du et al. 2022): write the general truth behind a cause and its effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation import stats
from evaluation.benchmarks.base import NO_LABELS, UNSEEN, Answered, Benchmark, Estimates, single, subsets
from evaluation.benchmarks.wikitext import perplexity
from evaluation.causal import ceq
from evaluation.causal.causalnet import CausalNet
from evaluation.causal.explaining import MAX_NEW_TOKENS, explanation_prompt
from evaluation.data.items import CausalFact
from evaluation.models.codec import Codec
from evaluation.models.requests import Request, total
from evaluation.records import ALL, ItemScore, Kind

_SENTENCE_METRICS = ("rouge_l", "char_bleu", "rouge_l_recall")
_ANSWERS = ("", "_copy")  # the model's answer, and the control that copies the cause and effect
_NO_TABLE = "CEQ needs the count table from e-CARE train, which this run does not use."


@dataclass(frozen=True)
class EcareExplain(Benchmark[CausalFact]):
    table: CausalNet | None = None
    kinds = ("causal", "seq2seq")

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"ceq_estimator": self.table.name} if self.table else {}

    def requests(self, item: CausalFact, codec: Codec) -> Sequence[Request]:
        prompt = explanation_prompt(item.cause, item.effect, codec.formats)
        written = codec.sentence(prompt, MAX_NEW_TOKENS)
        return [written, codec.continuation(prompt, item.explanation)] if item.explanation else [written]

    def item_scores(self, answered: Answered[CausalFact], codec: Codec) -> list[ItemScore]:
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
        from evaluation.benchmarks.text_metrics import TEXT_METRICS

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
        return [
            ItemScore(
                id=fact.id,
                category=ALL,
                group=UNSEEN if fact.unseen else None,
                values={name: single(column[number]) for name, column in columns.items()},
                series={name: column[number] for name, column in counts.items()},
                text=texts[""][number],
            )
            for number, fact in enumerate(facts)
        ]

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        if not scores[0].values:
            yield ALL, "bleu", stats.undefined(NO_LABELS)
            return
        for category, subset in subsets(scores):
            columns = {name: [score.values[name] for score in subset] for name in subset[0].values}
            for answer in _ANSWERS:
                yield category, "bleu" + answer, _bleu([score.series["bleu" + answer] for score in subset])
                for name in _SENTENCE_METRICS:
                    yield category, name + answer, stats.mean(columns[name + answer]).within(0, 100)
            if "loss" in columns:
                yield category, "perplexity", perplexity(columns["loss"], columns["tokens"])
            if "char_bleu_4" in columns:
                yield category, "char_bleu_4", stats.mean(columns["char_bleu_4"]).within(0, 100)
            if "ceq" in columns:
                for name in ("ceq", "ceq_reference", "ceq_copy"):
                    yield category, name, stats.mean(columns[name])
            else:
                yield category, "ceq", stats.undefined(_NO_TABLE)


def _bleu(counts: list[list[float]]) -> stats.Estimate:
    from evaluation.benchmarks.bleu import corpus_bleu

    bleu = stats.bootstrap(counts, lambda means: np.array([corpus_bleu(row) for row in means * len(counts)]))
    return bleu.within(0, 100)
