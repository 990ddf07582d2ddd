"""Replies and choices from a server's chat route, with the options that a probe finds it to take."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evaluation.models.chat.replies import THOUGHTS, without_thinking
from evaluation.models.endpoint.client import CHAT, Call, Client, Refused
from evaluation.models.requests import Choice, Message, Numbers, Reply

CHOICE_TOKENS = 64  # for a letter that comes inside a sentence
THINKING_TOKENS = 4096  # added for a model whose thinking cannot be switched off
_QUESTION = (Message("Which is colder?\nA. Snow\nB. Steam\nAnswer with the letter alone."),)
_PROBABILITIES = [{"logprobs": True, "top_logprobs": count} for count in (20, 5)]
# Of each list, the first that the server takes is used.
_PREFERRED_OPTIONS: list[list[dict[str, Any]]] = [
    [{"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}],
    [{"reasoning_effort": "none"}],
    [{"temperature": 0}],
    _PROBABILITIES,
]


@dataclass(frozen=True)
class ChatRoute:
    budget: str  # the name of the limit on new tokens
    options: dict[str, Any]
    thinks: bool = False
    has_probabilities: bool = False

    @classmethod
    def probe(cls, client: Client) -> "ChatRoute":
        """Raises Refused if the server takes no conversation at all."""

        def reply_to(budget: str, options: dict[str, Any]) -> dict[str, Any]:
            return client.call(Call(CHAT, {"messages": _plain(_QUESTION), budget: 256, **options}), probing=True)

        budget, options = (
            "max_tokens",
            {name: value for alternatives in _PREFERRED_OPTIONS for name, value in alternatives[0].items()},
        )
        try:
            reply = reply_to(budget, options)
        except Refused:
            options = {}
            try:
                reply = reply_to(budget, options)
            except Refused:
                reply = reply_to(budget := "max_completion_tokens", options)
            for alternatives in _PREFERRED_OPTIONS:
                for option in alternatives:
                    with suppress(Refused):
                        reply, options = reply_to(budget, options | option), options | option
                        break
        thinks = _has_thought(reply)
        has_probabilities = not thinks and bool(_first_tokens(reply))
        if not has_probabilities:
            options = {name: value for name, value in options.items() if name not in _PROBABILITIES[0]}
        return cls(budget, options, thinks, has_probabilities)

    def call(self, request: Reply | Choice, room_to_think: bool = False) -> Call:
        options, tokens = self.options, request.max_new_tokens if isinstance(request, Reply) else CHOICE_TOKENS
        if isinstance(request, Choice) and self.has_probabilities and not room_to_think:
            tokens = 1
        else:
            options = {name: value for name, value in options.items() if name not in _PROBABILITIES[0]}
        if self.thinks or room_to_think:
            tokens += THINKING_TOKENS
        return Call(CHAT, {"messages": _plain(request.messages), self.budget: tokens, **options})

    def answer(self, request: Reply | Choice, client: Client) -> Numbers | str | None:
        """None where the reply spent all of its tokens on thinking."""
        reply = client.call(self.call(request))
        by_probability = isinstance(request, Choice) and self.has_probabilities
        if not self.thinks and _has_thought(reply) and (by_probability or not _text(reply)):
            reply = client.call(self.call(request, room_to_think=True))  # this question made it think after all
        elif isinstance(request, Choice) and by_probability and (first := _first_tokens(reply)):
            return np.array([_log_probability(option, first) for option in request.options], dtype=np.float32)
        return None if not _text(reply) and reply["choices"][0].get("finish_reason") == "length" else _text(reply)


def _plain(messages: Sequence[Message]) -> list[dict[str, str]]:
    return list(map(asdict, messages))


def _message(reply: dict[str, Any]) -> dict[str, Any]:
    return reply["choices"][0].get("message") or {}


def _text(reply: dict[str, Any]) -> str:
    content = _message(reply).get("content") or ""
    if isinstance(content, list):  # parts, among which thoughts have a type of their own
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return without_thinking(content)


def _has_thought(reply: dict[str, Any]) -> bool:
    message, usage = _message(reply), (reply.get("usage") or {}).get("completion_tokens_details") or {}
    content = message.get("content") or ""
    apart = any(str(message.get(field) or "").strip() for field in ("reasoning", "reasoning_content"))
    inline = any(mark in str(content) for marks in THOUGHTS.items() for mark in marks)
    hidden = usage.get("reasoning_tokens") or (not content and reply["choices"][0].get("finish_reason") == "length")
    return bool(apart or inline or hidden)


def _first_tokens(reply: dict[str, Any]) -> list[dict[str, Any]]:
    tokens = (reply["choices"][0].get("logprobs") or {}).get("content")
    return (tokens[0].get("top_logprobs") or []) if tokens else []


def _log_probability(option: str, candidates: list[dict[str, Any]]) -> float:
    """Minus infinity for an option that is not among the likeliest tokens."""
    own = [c["logprob"] for c in candidates if c["token"].strip(" ▁Ġ") == option and c["logprob"] is not None]
    return float(np.logaddexp.reduce(own)) if own else -np.inf
