"""What one response from the chat route holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.models.chat.thoughts import has_thoughts, without_thinking
from evaluation.models.requests import Numbers

_CUT_OFF = ("length", "max_tokens", "model_length")
_ENDED = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call")


@dataclass(frozen=True)
class ChatReply:
    text: str  # without its thoughts
    thought: bool
    is_cut_off: bool
    blocked: str | None  # the provider's reason, if it held the reply back
    first_tokens: list[dict[str, Any]]  # the likeliest ones, if the server gave them

    @classmethod
    def of(cls, response: dict[str, Any]) -> "ChatReply":
        choice = response["choices"][0]
        message, ending = choice.get("message") or {}, str(choice.get("finish_reason") or "").lower()
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else []
        if parts:
            content = "".join(part.get("text", "") for part in parts if part.get("type") == "text")
        content = str(content).encode(errors="replace").decode()  # half of a character could not be stored
        text, is_cut_off = without_thinking(content), ending in _CUT_OFF

        usage = (response.get("usage") or {}).get("completion_tokens_details") or {}
        apart = any(str(message.get(field) or "").strip() for field in ("reasoning", "reasoning_content"))
        hidden = usage.get("reasoning_tokens") or (is_cut_off and not content)
        thought = apart or hidden or has_thoughts(content) or any(part.get("type") == "thinking" for part in parts)

        blocked = message.get("refusal") and str(message["refusal"])
        if "filter" in ending or ending == "refusal" or (not text and ending not in (*_ENDED, *_CUT_OFF)):
            blocked = blocked or ending[:100]
        tokens = (choice.get("logprobs") or {}).get("content")
        first_tokens = (tokens[0].get("top_logprobs") or []) if tokens else []
        return cls(text, bool(thought), is_cut_off, blocked or None, first_tokens)

    def log_probs(self, options: Sequence[str]) -> Numbers:
        """Each option's log-probability as the first token, or minus infinity if it is not among the likeliest."""
        given = [token for token in self.first_tokens if token["logprob"] is not None]
        matches = ([token["logprob"] for token in given if token["token"].strip(" ▁Ġ") == o] for o in options)
        return np.array([np.logaddexp.reduce(found) if found else -np.inf for found in matches], dtype=np.float32)
