"""Get replies and choices from a server's chat route, with the options that a probe shows it to accept."""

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
_LOGPROB_OPTIONS = [{"logprobs": True, "top_logprobs": count} for count in (20, 5)]
# Of each list, the first that the server takes is used.
_PREFERRED_OPTIONS: list[list[dict[str, Any]]] = [
    [{"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}],
    [{"reasoning_effort": "none"}],
    [{"temperature": 0}],
    _LOGPROB_OPTIONS,
]


@dataclass(frozen=True)
class ChatRoute:
    limit_field: str  # the request's field that limits new tokens
    options: dict[str, Any]
    thinks: bool = False
    has_probabilities: bool = False

    @classmethod
    def probe(cls, client: Client) -> "ChatRoute":
        """Find out which options the server accepts. Raise Refused if it accepts no conversation at all."""

        def reply_to(limit_field: str, options: dict[str, Any]) -> dict[str, Any]:
            return client.call(
                Call(CHAT, {"messages": _as_dicts(_QUESTION), limit_field: 256, **options}), probing=True
            )

        limit_field = "max_tokens"
        options = {name: value for alternatives in _PREFERRED_OPTIONS for name, value in alternatives[0].items()}
        try:
            reply = reply_to(limit_field, options)
        except Refused:
            options = {}
            try:
                reply = reply_to(limit_field, options)
            except Refused:
                limit_field = "max_completion_tokens"
                reply = reply_to(limit_field, options)
            for alternatives in _PREFERRED_OPTIONS:
                for option in alternatives:
                    with suppress(Refused):
                        reply, options = reply_to(limit_field, options | option), options | option
                        break
        thinks = _has_thinking(reply)
        has_probabilities = not thinks and bool(_first_token_candidates(reply))
        if not has_probabilities:
            options = {name: value for name, value in options.items() if name not in _LOGPROB_OPTIONS[0]}
        return cls(limit_field, options, thinks, has_probabilities)

    def call(self, request: Reply | Choice, room_to_think: bool = False) -> Call:
        options = self.options
        tokens = request.max_new_tokens if isinstance(request, Reply) else CHOICE_TOKENS
        if isinstance(request, Choice) and self.has_probabilities and not room_to_think:
            tokens = 1
        else:
            options = {name: value for name, value in options.items() if name not in _LOGPROB_OPTIONS[0]}
        if self.thinks or room_to_think:
            tokens += THINKING_TOKENS
        return Call(CHAT, {"messages": _as_dicts(request.messages), self.limit_field: tokens, **options})

    def answer(self, request: Reply | Choice, client: Client) -> Numbers | str | None:
        """Return the options' log-probabilities or the reply's text; None if thinking used up all the tokens."""
        reply = client.call(self.call(request))
        by_probability = isinstance(request, Choice) and self.has_probabilities
        if not self.thinks and _has_thinking(reply) and (by_probability or not _text(reply)):
            reply = client.call(self.call(request, room_to_think=True))  # this question made it think after all
        elif isinstance(request, Choice) and by_probability and (first := _first_token_candidates(reply)):
            return np.array([_log_probability(option, first) for option in request.options], dtype=np.float32)
        return None if not _text(reply) and reply["choices"][0].get("finish_reason") == "length" else _text(reply)


def _as_dicts(messages: Sequence[Message]) -> list[dict[str, str]]:
    return list(map(asdict, messages))


def _message(reply: dict[str, Any]) -> dict[str, Any]:
    return reply["choices"][0].get("message") or {}


def _text(reply: dict[str, Any]) -> str:
    content = _message(reply).get("content") or ""
    if isinstance(content, list):  # parts, among which thoughts have a type of their own
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return without_thinking(content)


def _has_thinking(reply: dict[str, Any]) -> bool:
    message, usage = _message(reply), (reply.get("usage") or {}).get("completion_tokens_details") or {}
    content = message.get("content") or ""
    in_own_field = any(str(message.get(field) or "").strip() for field in ("reasoning", "reasoning_content"))
    inline = any(mark in str(content) for marks in THOUGHTS.items() for mark in marks)
    hidden = usage.get("reasoning_tokens") or (not content and reply["choices"][0].get("finish_reason") == "length")
    return bool(in_own_field or inline or hidden)


def _first_token_candidates(reply: dict[str, Any]) -> list[dict[str, Any]]:
    tokens = (reply["choices"][0].get("logprobs") or {}).get("content")
    return (tokens[0].get("top_logprobs") or []) if tokens else []


def _log_probability(option: str, candidates: list[dict[str, Any]]) -> float:
    """Return an option's log-probability, or minus infinity if it is not among the likeliest tokens."""
    matches = [c["logprob"] for c in candidates if c["token"].strip(" ▁Ġ") == option and c["logprob"] is not None]
    return float(np.logaddexp.reduce(matches)) if matches else -np.inf
