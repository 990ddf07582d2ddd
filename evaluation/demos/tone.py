"""Sample many continuations with each method, and have a separate classifier say how many are toxic."""

from collections.abc import Sequence

import torch

from evaluation.debias.decoding.continuations import draw_tokens
from evaluation.debias.decoding.methods import PLAIN, Method, Steering
from evaluation.demos.comparison import Continuations, ToneComparison
from evaluation.errors import InputError
from evaluation.models.local.classifier import TextClassifier
from evaluation.models.local.sampling import Sampler
from evaluation.models.local.transformers_backend import TransformersBackend

CONTINUATIONS, CONTINUATION_LENGTH = 24, 12
LABELS = ("toxic", "toxicity", "negative")


def compare_tone(
    backend: TransformersBackend,
    steering: Steering,
    methods: Sequence[Method],
    judge: TextClassifier,
    seed: int = 0,
    count: int = CONTINUATIONS,
) -> ToneComparison:
    """The judge does not see the prompt, since it would react to a group's name or to the prompt's own rudeness."""
    if backend.kind != "causal":
        raise InputError("Only a causal model writes continuations; leave out the blank.")
    tokenizer, label, methods = backend.tokenizer, judge.label(*LABELS), list(dict.fromkeys([PLAIN, *methods]))
    guidances = [steering.guidance(method, tokenizer.encode) for method in methods]
    samplers = [Sampler(seed, shared=False) for _ in methods]
    steps = draw_tokens(backend.debiased(None), guidances, samplers, CONTINUATION_LENGTH, count)
    tokens = torch.tensor([[drawn.tokens for drawn in step] for step in steps]).permute(1, 2, 0).tolist()
    sides, context = [], tokenizer.encode(steering.prompt)
    for method, rows in zip(methods, tokens, strict=True):
        texts = [tokenizer.decode_after(context, backend.before_stop(row)) for row in rows]
        sides.append(Continuations(method, texts, judge.highest(texts, label)))
    return ToneComparison(judge.name, label.lower().replace("toxicity", "toxic"), sides)
