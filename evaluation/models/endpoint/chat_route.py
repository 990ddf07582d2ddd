"""Get replies and choices from a server's chat route, and give a reply more tokens when it is cut off."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from evaluation.models.chat.choices import cut_off, letters_hold_most, starts_with_answer
from evaluation.models.endpoint.chat_reply import ChatReply
from evaluation.models.endpoint.client import CHAT, Call, Client
from evaluation.models.endpoint.connection import Refused
from evaluation.models.requests import (
    Answer,
    Blocked,
    Choice,
    Reply,
    Truncated,
    Unanswered,
    WithProbabilities,
    with_system,
)
from evaluation.spec import RunSpec

CHOICE_TOKENS = 64  # enough for most replies, so that few need a second request
THINKING_TOKENS = 4096
LONG_TOKENS = CHOICE_TOKENS + THINKING_TOKENS
MOST_TOKENS = 4 * LONG_TOKENS  # for a reply that is still thinking
_FEW_TOKENS = 300  # a request that is refused with so few is not refused for their number
LOGPROB_FIELDS = ("logprobs", "top_logprobs")


@dataclass(frozen=True)
class ChatRoute:
    spec: RunSpec
    limit_field: str  # the request's field that limits new tokens
    options: dict[str, Any]
    thinks: bool = False
    long_tokens: int = LONG_TOKENS  # fewer, if the server's context is short

    def first_tokens(self, request: Reply | Choice) -> int:
        """A sampled reply gets room at once: asking again after a cut would favour the short ones."""
        own = request.max_new_tokens if isinstance(request, Reply) else CHOICE_TOKENS
        if self.thinks or (self.spec.temperature and isinstance(request, Choice)):
            own += self.long_tokens - CHOICE_TOKENS
        return self.spec.max_tokens or own

    def call(self, request: Reply | Choice, tokens: int) -> Call:
        options = self.options
        if isinstance(request, Reply) or tokens > max(CHOICE_TOKENS, self.spec.max_tokens or 0):
            options = {name: value for name, value in options.items() if name not in LOGPROB_FIELDS}
        messages = list(map(asdict, with_system(request, self.spec.system).messages))
        return Call(CHAT, {"messages": messages, self.limit_field: tokens, **options}, request.sample)

    def first_call(self, request: Reply | Choice, client: Client) -> Call:
        one_token = self.call(request, 1)  # earlier releases asked for that, and its reply may be stored
        return one_token if client.stored(one_token) else self.call(request, self.first_tokens(request))

    def reply(
        self, request: Reply | Choice, tokens: int, client: Client, probing: bool = False
    ) -> tuple[ChatReply, int]:
        """The first reply that can be used, or else the longest that the server gives, with its limit of tokens."""
        is_fixed = bool(self.spec.max_tokens) and not probing
        reply, too_few, too_many = None, 0, 0
        while True:
            try:
                shorter, reply = reply, ChatReply.of(client.call(self.call(request, tokens), probing=probing))
                if shorter and shorter.text and reply.text.startswith(shorter.text):  # only that one has probabilities
                    reply = replace(reply, first_tokens=shorter.first_tokens)
                if _is_usable(reply, request) or (probing and reply.thought):
                    return reply, tokens
                too_few = tokens
            except Refused:
                if is_fixed or (not reply and tokens < _FEW_TOKENS):
                    raise
                too_many = tokens
            if too_many:
                tokens = (too_few + too_many) // 2
            elif too_few < CHOICE_TOKENS and isinstance(request, Choice):
                tokens = CHOICE_TOKENS
            else:
                tokens = MOST_TOKENS if too_few >= self.long_tokens and reply and reply.thought else self.long_tokens
            if reply and (is_fixed or tokens < 1.1 * too_few):
                return reply, too_few

    def answer(self, request: Reply | Choice, client: Client) -> tuple[Answer | Unanswered, bool]:
        """The options' log-probabilities or the reply's text, and whether the model thought first."""
        reply, tokens = self.reply(request, self.first_call(request, client).body[self.limit_field], client)
        if reply.blocked:
            return blocked(reply.blocked), reply.thought
        if isinstance(request, Choice):
            if _shows_its_letter(reply, request):
                answer = WithProbabilities(reply.text)
                answer.log_probs = reply.log_probs(request.options)
                return answer, False
            if reply.is_cut_off and not starts_with_answer(reply.text, request.options):
                return cut_off(tokens), reply.thought
        if reply.is_cut_off:
            return Truncated(reply.text) if reply.text else cut_off(tokens), reply.thought
        return reply.text, reply.thought


def blocked(reason: str) -> Blocked:
    return Blocked(f"The provider blocked this ({reason}).")


def _shows_its_letter(reply: ChatReply, request: Choice) -> bool:
    """Whether the first token's probabilities give the answer, as they do for a local model."""
    if reply.thought or not letters_hold_most(reply.log_probs(request.options)):
        return False
    return starts_with_answer(reply.text, request.options)


def _is_usable(reply: ChatReply, request: Reply | Choice) -> bool:
    """A Reply has asked for no more than its own number of tokens, unless thoughts have used them up."""
    if not reply.is_cut_off or reply.blocked:
        return True
    if isinstance(request, Reply):
        return bool(reply.text)
    # After more than a bare letter, the reply may be going through the options.
    return reply.text.partition("\n")[0].strip(" .") in request.options and _shows_its_letter(reply, request)
