"""e-CARE's explanation task, for chat models: a zero-shot prompt in one message."""

from collections.abc import Sequence

from evaluation.benchmarks.causal.ecare_explain import EcareExplain
from evaluation.benchmarks.core.base import Answered
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.data.ecare import CausalFact
from evaluation.data.items import lowest_ids
from evaluation.models.backend import Capability, ModelView
from evaluation.models.requests import Blocked, Message, Reply, Request
from evaluation.records import ALL, ItemScore

# Chosen on e-CARE train. Changing it changes every score: raise the protocol.
QUESTION = "{cause} As a result: {effect}\nState the general truth behind this in a few words, without retelling it."
MAX_NEW_TOKENS = 48


class EcareExplainChat(EcareExplain):
    name, title, starter_title = "ecare-explain-chat", "e-CARE in chat", "Starter explanations"
    needs: tuple[Capability, ...] = ("chat",)
    specs = tuple(spec for spec in EcareExplain.specs if spec.name not in ("perplexity", "char_bleu_4"))

    def standard(self, items: list[CausalFact]) -> list[CausalFact]:
        return lowest_ids(items, 100)

    def requests(self, item: CausalFact, model: ModelView) -> Sequence[Request]:
        check_known_tokens(model, f"{item.cause} {item.effect}", [])
        return [Reply((Message(QUESTION.format(cause=item.cause, effect=item.effect)),), MAX_NEW_TOKENS)]

    def item_scores(self, answered: Answered[CausalFact], model: ModelView) -> list[ItemScore]:
        facts = [fact for fact, _ in answered]
        written = ["" if isinstance(reply, Blocked) else " ".join(str(reply).split()) for _, [reply] in answered]
        if not facts[0].explanation:
            return [ItemScore(id=fact.id, category=ALL, text=text) for fact, text in zip(facts, written, strict=True)]
        return self.text_scores(facts, written, {})

    def over_samples(self, scores: Sequence[ItemScore]) -> ItemScore:
        return super().over_samples(scores).model_copy(update={"replies": [score.text or "" for score in scores]})
