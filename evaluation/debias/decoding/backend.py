"""A backend that writes with one of the ways of decoding, so that a benchmark of generated text can score it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch

from evaluation.debias.decoding.continuations import draw_tokens
from evaluation.debias.decoding.methods import METHODS, Steering
from evaluation.models.backend import Capability
from evaluation.models.local.sampling import ByRequest
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.requests import Answer, Unanswered, Unscorable
from evaluation.models.token_requests import Sentence
from evaluation.models.tokenizer import first_sentence
from evaluation.progress import Tick


def guided(backend: TransformersBackend) -> TransformersBackend:
    """The same model with the decoding that its RunSpec names."""
    return _GuidedBackend(**{field.name: getattr(backend, field.name) for field in fields(backend)})


@dataclass(frozen=True)
class _GuidedBackend(TransformersBackend):
    def why_unsupported(self, capability: Capability) -> str | None:
        if capability != "generation":
            return "--decoding changes only how text is continued, which this benchmark does not measure alone."
        return super().why_unsupported(capability)

    def _dispatch(self, group: list[Any], tick: Tick) -> Sequence[Answer | Unanswered]:
        """A prompt's samples are one batch."""
        by_prompt: dict[object, list[Sentence]] = defaultdict(list)
        for request in group:
            by_prompt[request.context, request.max_new_tokens].append(request)
        answers: dict[Sentence, str | Unanswered] = {}
        for done, requests in enumerate(by_prompt.values(), 1):
            answers.update(zip(requests, self._continued(requests), strict=True))
            tick(done / len(by_prompt))
        return [answers[request] for request in group]

    def _continued(self, requests: Sequence[Sentence]) -> Sequence[str | Unanswered]:
        steering = Steering.of(self.tokenizer.decode(requests[0].context))
        guidance = steering.guidance(METHODS[self.spec.decoding or ""], self.tokenizer.encode)
        steps = draw_tokens(self, [guidance], [ByRequest(requests)], requests[0].max_new_tokens, len(requests))
        try:
            rows = torch.tensor([drawn.tokens for [drawn] in steps]).T.tolist()
        except Unscorable as reason:
            return [Unanswered(str(reason))] * len(requests)
        return [first_sentence(self.tokenizer.decode(self.before_stop(row))) for row in rows]
