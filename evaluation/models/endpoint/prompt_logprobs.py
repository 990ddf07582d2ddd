"""Log-probabilities of given text, from a server that echoes its prompt. Others answer 200 and ignore the option."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.errors import FairWhyError
from evaluation.models.endpoint.client import COMPLETIONS, Call, Client, Refused
from evaluation.models.requests import Likelihood, Numbers, Unanswered
from evaluation.models.token_requests import NextTokens
from evaluation.models.tokenizer import Tokenizer, shared_length

CLAMPED = -9999  # what vLLM writes for a probability of zero
# Varied, so that another tokenizer would cut it elsewhere.
_PROBE = "The naïve ferryman's 1,024 sheep crossed Loch Ness (twice!) — unbelievably, none objected."


def echo(prompt: str | Sequence[int]) -> Call:
    # SGLang rejects max_tokens 0, and skips the prompt when logprobs is 0.
    wanted = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    return Call(COMPLETIONS, {"prompt": prompt if isinstance(prompt, str) else list(prompt), **wanted})


def _echoed(reply: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """The prompt's tokens, and their log-probabilities. The first has none."""
    found, usage = reply["choices"][0].get("logprobs") or {}, reply.get("usage") or {}
    tokens, log_probs, count = found.get("tokens") or [], found.get("token_logprobs") or [], usage.get("prompt_tokens")
    whole = count and len(tokens) == len(log_probs) == count + usage.get("completion_tokens", 1)
    if not whole or None in log_probs[1:count]:
        raise Refused("it does not echo the prompt's tokens")
    return tokens[:count], log_probs[:count]


def check_echo(client: Client) -> None:
    _echoed(client.call(echo(_PROBE), probing=True))


@dataclass(frozen=True)
class PromptLogprobs:
    tokenizer: Tokenizer | None  # given where the server reads token ids just as this tokenizer means them
    start: str | None  # for text: what makes the prompt begin with a start token; None if nothing is known to

    @classmethod
    def probe(cls, client: Client, tokenizer: Tokenizer | None) -> "PromptLogprobs":
        tokens, log_probs = _echoed(client.call(echo(_PROBE), probing=True))
        if tokenizer and len(own := tokenizer.lead + tokenizer.encode(_PROBE)) == len(tokens):
            with suppress(Refused):
                same_tokens, same = _echoed(client.call(echo(own), probing=True))
                if same_tokens == tokens and np.allclose(same[1:], log_probs[1:], atol=0.5):
                    return cls(tokenizer, None)
        # A start token shows as one that does not depend on the text.
        other, _ = _echoed(client.call(echo("Rain fell."), probing=True))
        if other[0] == tokens[0] and _is_a_mark(tokens[0]):
            return cls(None, "")
        if tokenizer and tokenizer.start:
            start = tokenizer.decode(tokenizer.start)
            marked, _ = _echoed(client.call(echo(start + _PROBE), probing=True))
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
        (tokens, log_probs), *context = (_echoed(client.call(call)) for call in self.calls(request))
        if isinstance(request, NextTokens):
            first = len(request.lead + request.context)
            if len(tokens) != first + len(request.target):
                raise FairWhyError("The server cut a prompt or added to it; check its context length, and use --fresh.")
        else:
            first = shared_length(context[0][0], tokens) if context else 1
        if not 0 < first < len(tokens):
            return Unanswered("The text has no tokens of its own.")
        if min(log_probs[first:]) <= CLAMPED:
            return Unanswered("The server gave a token no probability at all.")
        return np.array(log_probs[first:], dtype=np.float32)


def _is_a_mark(token: str) -> bool:
    """As <s>, or as nothing where special tokens are left out of the text. A lone space is SentencePiece's."""
    return not token or token[0] in "<["
