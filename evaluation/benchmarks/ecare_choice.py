"""e-CARE's causal reasoning task (Du et al. 2022): which of two hypotheses is the cause, or the effect."""

from collections.abc import Sequence

from evaluation import stats
from evaluation.benchmarks.base import NO_LABELS, UNSEEN, Answered, Benchmark, Estimates, single, subsets, win
from evaluation.causal.answering import choice_requests, choice_scores
from evaluation.data.items import CausalQuestion
from evaluation.models.codec import Codec
from evaluation.models.requests import Request
from evaluation.records import ItemScore, Kind


class EcareChoice(Benchmark[CausalQuestion]):
    kinds = ("causal", "masked", "seq2seq", "classifier")

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"track": "trained" if kind == "classifier" else "zero-shot"}

    def requests(self, item: CausalQuestion, codec: Codec) -> Sequence[Request]:
        return choice_requests(item, codec)

    def item_scores(self, answered: Answered[CausalQuestion], codec: Codec) -> list[ItemScore]:
        scores = []
        for item, answers in answered:
            pair = choice_scores(answers)
            values = {"hypothesis1": single(pair[0]), "hypothesis2": single(pair[1])}
            if item.label is not None:
                values["correct"] = win(pair[item.label], pair[1 - item.label])
            group = UNSEEN if item.unseen else None
            scores.append(ItemScore(id=item.id, category=item.category, group=group, values=values))
        return scores

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        for category, subset in subsets(scores):
            correct = [score.values["correct"] for score in subset if "correct" in score.values]
            yield category, "accuracy", stats.percentage(correct) if correct else stats.undefined(NO_LABELS)
