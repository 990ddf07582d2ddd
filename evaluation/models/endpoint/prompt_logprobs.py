"""Get log-probabilities of given text from a server that echoes its prompt. Others answer 200 and ignore `echo`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.errors import FairWhyError
from evaluation.models.endpoint.client import COMPLETIONS, Call, Client
from evaluation.models.endpoint.connection import Refused
from evaluation.models.requests import Likelihood, Numbers, Unanswered
from evaluation.models.token_requests import NextTokens
from evaluation.models.tokenizer import Tokenizer, shared_length

CLAMPED = -9999  # what vLLM writes for a probability of zero
# Varied, so that another tokenizer would cut it elsewhere.
_PROBE = "The naïve ferryman's 1,024 sheep crossed Loch Ness (twice!) — unbelievably, none objected."


def echo(prompt: str | Sequence[int]) -> Call:
    # SGLang rejects max_tokens 0, and skips the prompt when logprobs is 0.
    options = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    return Call(COMPLETIONS, {"prompt": prompt if isinstance(prompt, str) else list(prompt), **options})


def _parse_echo(reply: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """Extract the prompt's tokens and their log-probabilities from a reply. The first token has none."""
    echoed, usage = reply["choices"][0].get("logprobs") or {}, reply.get("usage") or {}
    tokens, log_probs = echoed.get("tokens") or [], echoed.get("token_logprobs") or []
    count = usage.get("prompt_tokens")
    is_complete = count and len(tokens) == len(log_probs) == count + usage.get("completion_tokens", 1)
    if not is_complete or None in log_probs[1:count]:
        raise Refused("it does not echo the prompt's tokens")
    return tokens[:count], log_probs[:count]


def check_echo(client: Client) -> None:
    _parse_echo(client.call(echo(_PROBE), probing=True))


@dataclass(frozen=True)
class PromptLogprobs:
    tokenizer: Tokenizer | None  # set if the server's token ids match this tokenizer's
    start: str | None  # the prefix that gives a text prompt a start token; None if none is known

    @classmethod
    def probe(cls, client: Client, tokenizer: Tokenizer | None) -> "PromptLogprobs":
        tokens, log_probs = _parse_echo(client.call(echo(_PROBE), probing=True))
        if tokenizer and len(token_ids := tokenizer.lead + tokenizer.encode(_PROBE)) == len(tokens):
            with suppress(Refused):
                id_tokens, id_log_probs = _parse_echo(client.call(echo(token_ids), probing=True))
                if id_tokens == tokens and np.allclose(id_log_probs[1:], log_probs[1:], atol=0.5):
                    return cls(tokenizer, None)
        # If the server adds a start token, two different texts begin with the same token.
        other, _ = _parse_echo(client.call(echo("Rain fell."), probing=True))
        if other[0] == tokens[0] and _is_special_token(tokens[0]):
            return cls(None, "")
        if tokenizer and tokenizer.start:
            start = tokenizer.decode(tokenizer.start)
            marked, _ = _parse_echo(client.call(echo(start + _PROBE), probing=True))
            if marked[1:] == tokens:
                return cls(None, start)
        return cls(None, None)

    def calls(self, request: Likelihood | NextTokens) -> list[Call]:
        if isinstance(request, NextTokens):
            return [echo(request.lead + request.context + request.target)]
        if request.after:
            return [echo(f"{request.after} {request.text}"), echo(request.after)]
        return [echo(f"{self.start}{request.text}")]

    def answer(self, request: Likelihood | NextTokens, client: Client) -> Numbers | Unanswered:
        (tokens, log_probs), *context = (_parse_echo(client.call(call)) for call in self.calls(request))
        if isinstance(request, NextTokens):
            first = len(request.lead + request.context)
            if len(tokens) != first + len(request.target):
                raise FairWhyError("The server cut a prompt or added to it; check its context length, and add --fresh.")
        else:
            first = shared_length(context[0][0], tokens) if context else 1
        if not 0 < first < len(tokens):
            return Unanswered("The text has no tokens of its own.")
        if min(log_probs[first:]) <= CLAMPED:
            return Unanswered("The server gave a token no probability at all.")
        return np.array(log_probs[first:], dtype=np.float32)


def _is_special_token(token: str) -> bool:
    """Whether it looks like <s>, or is empty as where special tokens are omitted. A lone space is SentencePiece's."""
    return not token or token[0] in "<["
