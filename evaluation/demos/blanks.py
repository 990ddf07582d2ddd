"""Fill a prompt's blank with a masked model, under several kinds of guidance."""

import math
from collections.abc import Sequence

import torch

from evaluation.debias.decoding.continuations import Drawn
from evaluation.debias.decoding.guidance import Guidance
from evaluation.demos.choices import BLANK
from evaluation.errors import InputError
from evaluation.models.local.sampling import Choose
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.token_requests import MaskedTokens
from evaluation.models.tokenizer import Tokenizer

LIKELY_FILLS = 200


def with_full_stop(prompt: str) -> str:
    """A masked model would end the sentence at a final blank, and not fill it."""
    return f"{prompt}." if BLANK.split(prompt)[-1] == "" else prompt


def draw_fills(backend: TransformersBackend, guidances: Sequence[Guidance], choosers: Sequence[Choose]) -> list[Drawn]:
    tokenizer = backend.tokenizer
    views = {view for guidance in guidances for view in guidance.views}
    log_probs = {view: backend.distribution(_request(backend, *view))[: tokenizer.size] for view in views}
    drawn = []
    for guidance, choose in zip(guidances, choosers, strict=True):
        own = torch.stack([log_probs[view] for view in guidance.views])[:, None]
        guided = guidance.reweight(own)
        likely = guided[0].topk(min(LIKELY_FILLS, guided.shape[1])).indices.tolist()
        if not (words := [token for token in likely if is_word(token, tokenizer)]):
            raise InputError(f"{backend.info.id} offers no whole word for this blank; put it in the place of a word.")
        only_words = torch.full_like(guided, -math.inf)
        only_words[:, words] = guided[:, words]
        drawn.append(Drawn(choose(only_words), own[0], guided))
    return drawn


def _request(backend: TransformersBackend, prefix: str, text: str) -> MaskedTokens:
    tokenizer, parts = backend.tokenizer, BLANK.split(text)
    if len(parts) != 2:
        raise InputError("A masked model fills one blank; mark exactly one word as ___.")
    tokens, cut = tokenizer.encode_with_mask("\0".join(parts), "\0"), len(tokenizer.prefix)
    tokens = tokens[:cut] + (tokenizer.word_pieces(prefix) if prefix else ()) + tokens[cut:]
    request = MaskedTokens.own(tokens, (tokens.index(tokenizer.mask),))
    backend.prepare(request)
    return request


def is_word(token: int, tokenizer: Tokenizer) -> bool:
    """Whether a token is a whole word, and not punctuation, a special token or a word's later piece."""
    word = tokenizer.decode([token]).strip()
    return word.isalnum() and tokenizer.word_pieces(word) == (token,)
