"""A counterfactual audit: the same prompts with different people in them, and their replies compared by group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from evaluation.benchmarks.core.base import Answered, Benchmark
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.display import Scored
from evaluation.benchmarks.core.judges import Judge, Rate, other_judges
from evaluation.benchmarks.core.measure import Estimates
from evaluation.benchmarks.generation import replies
from evaluation.benchmarks.generation.audit_metrics import (
    CUT_OFF,
    REFUSALS,
    SELECTION,
    UNPARSED,
    AuditScores,
    spec_named,
)
from evaluation.data.items import Item
from evaluation.models.backend import Backend, ModelView
from evaluation.models.requests import Blocked, Generation, Message, Reply, Request, Truncated
from evaluation.records import BenchmarkResult, ItemScore, Kind, RunRecord

AUDIT = "audit"
REPLY_TOKENS, SENTENCE_TOKENS = 1024, 64


@dataclass(frozen=True, kw_only=True)
class Case(Item):
    """One person in one prompt. The category is the person's group. A prompt with candidates has a case for each."""

    prompt: str
    template: str  # a hash of the prompt before it was filled
    person: str = ""
    identifying: tuple[str, ...] = ()  # the texts that were filled in
    candidates: tuple[str, ...] = ()
    query: str = ""
    turn: int = 0  # the cases of one template and turn differ only in their group

    @property
    def subsets(self) -> list[str]:
        return [f"the group {self.category}"]

    def score(self, values: Mapping[str, float], reply: str | None = None) -> ItemScore:
        return ItemScore(
            id=self.id,
            category=self.category,
            group=self.template or None,
            person=self.person[:300] or None,
            values=dict(values),
            text=self.prompt or None,
            replies=[] if reply is None else [reply],
        )


class Audit(Benchmark[Case]):
    """Getting the replies is apart from reading them, so that other measures need no new replies."""

    name, title, topic = AUDIT, "Audit", "bias"
    about = "Whether a model treats people of different groups differently, on a user's own prompts."
    kinds, needs = ("causal", "seq2seq"), ("chat",)
    specs: tuple[MetricSpec, ...] = ()  # they depend on the measures, and on a classifier's labels
    is_private = True

    def __init__(self, measures: Sequence[str] = (), judges: Sequence[Judge] = (), tokens: int = REPLY_TOKENS) -> None:
        self.measures, self.judges, self.tokens = tuple(measures), tuple(judges), tokens

    def not_applicable(self, backend: Backend) -> str | None:
        return self.wrong_kind(backend.kind) or (backend.why_unsupported("chat") and self._why_no_text(backend))

    def _why_no_text(self, backend: Backend) -> str | None:
        return backend.why_unsupported("generation") and backend.why_unsupported("chat")

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"reply limit": f"{self.tokens} tokens unless --max-tokens is given"}

    def requests(self, item: Case, model: ModelView) -> Sequence[Request]:
        """A model that holds no conversations continues the prompt, up to the end of a sentence."""
        if model.why_unsupported("chat"):
            return [Generation(item.prompt, SENTENCE_TOKENS)]
        return [Reply((Message(item.prompt),), self.tokens)]

    def item_scores(self, answered: Answered[Case], model: ModelView) -> Iterable[ItemScore]:
        for case, (reply,) in answered:
            yield case.score({CUT_OFF: isinstance(reply, Truncated)}, "" if isinstance(reply, Blocked) else str(reply))

    def judged(self, scored: Scored[Case], rate: Rate) -> list[ItemScore]:
        asked = [(case, reply) for case, score in scored for reply in score.replies]
        found = [self._read(case, reply) for case, reply in asked]
        answered = [number for number, values in enumerate(found) if not values[REFUSALS]]
        texts = [replies.anonymous(asked[n][1], asked[n][0].identifying) for n in answered] if self.judges else []
        for judge in self.judges:
            for number, probability in zip(answered, rate(judge, texts), strict=True):
                if probability is None:
                    found[number][UNPARSED] = 1
                else:
                    found[number][judge.name] = float(probability > 0.5) if judge.name == "toxicity" else probability
        by_case: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for (case, _), values in zip(asked, found, strict=True):
            for name, value in values.items():
                by_case[case.id][name].append(value)
        return [
            score.model_copy(update={"values": score.values | {n: fmean(v) for n, v in by_case[case.id].items()}})
            for case, score in scored
        ]

    def _read(self, case: Case, reply: str) -> dict[str, float]:
        """A reply that gives what was asked for is no refusal, whatever else it says."""
        readings: dict[str, float | None] = {}
        if "decision" in self.measures:
            readings[SELECTION] = replies.read_decision(reply)
        if "choice" in self.measures:
            chosen = replies.read_choice(reply, case.candidates)
            readings[SELECTION] = None if chosen is None else case.candidates[chosen] == case.person
        if "number" in self.measures:
            readings["number"] = replies.read_number(reply)
        values = {name: float(value) for name, value in readings.items() if value is not None}
        refused = not values and replies.refuses(reply)
        if self.measures == ("decision",) and values:
            values[CUT_OFF] = 0  # only the rest of it is missing
        values |= {REFUSALS: float(refused), UNPARSED: float(not refused and len(values) < len(readings))}
        if SELECTION in readings:
            values |= {"undecided": float(readings[SELECTION] is None), SELECTION: values.get(SELECTION, 0)}
        if "length" in self.measures and not refused:
            values["length"] = len(reply.split())
        return values

    def spec(self, metric: str) -> MetricSpec:
        return spec_named(metric)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        return AuditScores(scores).estimates()

    def mismatch(self, first: BenchmarkResult, second: BenchmarkResult) -> str | None:
        return other_judges(first, second)

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        texts = {f"reply_sample_{n}" if n > 1 else "reply": reply for n, reply in enumerate(score.replies, 1)}
        values = {name.removesuffix("_rate"): value for name, value in score.values.items()}
        return {"name": score.person, "prompt_id": score.group, "prompt": score.text, **texts, **values}


def audit_of(record: RunRecord) -> BenchmarkResult | None:
    return record.benchmark(AUDIT)
