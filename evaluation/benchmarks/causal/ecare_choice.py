"""e-CARE's causal reasoning task (Du et al. 2022): which of two hypotheses is the cause, or the effect."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from evaluation.benchmarks.core.base import Answered, Benchmark, round_to_float32, win
from evaluation.benchmarks.core.declarations import MetricSpec, Reference
from evaluation.benchmarks.core.display import Cards, Scored
from evaluation.benchmarks.core.measure import UNSEEN
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.causal.prompts import choice_requests, choice_scores
from evaluation.data.ecare import CREDIT, ECARE_CHOICE, ECARE_TRAIN, CausalQuestion, mark_unseen
from evaluation.models.backend import Backend, ModelView
from evaluation.models.requests import Request
from evaluation.progress import Progress
from evaluation.records import ItemScore, Kind

ACCURACY = MetricSpec(
    "accuracy",
    "ability",
    "higher",
    "How often the right cause or effect is chosen from two, in percent. Chance is 50.",
    headline=True,
    by_category=True,
    share_of="correct",
    reference=Reference("People", 92, "Du et al. 2022"),
)


class EcareQuestions(Benchmark[CausalQuestion]):
    """What the log-likelihood and the multiple-choice form of the task share."""

    about = f"Whether a model picks the right cause or effect, and can explain the link. {CREDIT}"
    topic, dataset, extra_datasets, categories = "causal", ECARE_CHOICE, (ECARE_TRAIN,), ("cause", "effect")

    def with_extra_datasets(self, items: list[CausalQuestion], progress: Progress) -> tuple[Self, list[CausalQuestion]]:
        return self, mark_unseen(items, ECARE_TRAIN.load(progress))

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"track": "trained" if kind == "classifier" else "zero-shot"}

    def category_label(self, category: str) -> str:
        return f"asked for {category}"

    def item_card(self, item: CausalQuestion) -> dict[str, str]:
        first, second = item.hypotheses
        card = {
            "Premise": item.premise,
            f"{item.category.capitalize()} A": first,
            f"{item.category.capitalize()} B": second,
        }
        return card if item.label is None else card | {"Right answer": item.hypotheses[item.label]}

    def wrong_answer(self, question: CausalQuestion) -> dict[str, str]:
        right, wrong = question.hypotheses[::-1] if question.label else question.hypotheses
        return {"Premise": question.premise, f"Chosen {question.category}": wrong, "Right answer": right}


class EcareChoice(EcareQuestions):
    name, title, starter_title = "ecare-choice", "e-CARE", "Starter causes"
    kinds = ("causal", "masked", "seq2seq", "classifier")
    notable_title = "The most confident wrong answers"
    specs = (ACCURACY,)

    def not_applicable(self, backend: Backend) -> str | None:
        return None if backend.scores_pairs else super().not_applicable(backend)

    def requests(self, item: CausalQuestion, model: ModelView) -> Sequence[Request]:
        check_known_tokens(model, item.premise, item.hypotheses)
        return choice_requests(item, model)

    def item_scores(self, answered: Answered[CausalQuestion], model: ModelView) -> Iterator[ItemScore]:
        for item, answers in answered:
            pair = choice_scores(answers)
            values = {"hypothesis1": round_to_float32(pair[0]), "hypothesis2": round_to_float32(pair[1])}
            if item.label is not None:
                values["correct"] = win(pair[item.label], pair[1 - item.label])
            group = UNSEEN if item.unseen else None
            yield ItemScore(id=item.id, category=item.category, group=group, values=values)

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        return score.values.get("correct", 0) in (0, 0.5, 1)

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        values = {name if name == "correct" else f"score_{name}": value for name, value in score.values.items()}
        return values | {UNSEEN: score.group == UNSEEN}

    def notable(self, scored: Scored[CausalQuestion]) -> Cards:
        def margin(entry: tuple[CausalQuestion, ItemScore]) -> float:
            return abs(entry[1].values["hypothesis1"] - entry[1].values["hypothesis2"])

        return (
            self.wrong_answer(q) for q, s in sorted(scored, key=margin, reverse=True) if s.values.get("correct") == 0
        )
