"""Trial requests that find out which options a server's chat route accepts, and whether its model thinks."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from evaluation.errors import InputError
from evaluation.models.chat.template import thinking_switches
from evaluation.models.endpoint.chat_reply import ChatReply
from evaluation.models.endpoint.chat_route import LOGPROB_FIELDS, LONG_TOKENS, ChatRoute
from evaluation.models.endpoint.client import CHAT, Call, Client
from evaluation.models.endpoint.connection import Refused
from evaluation.models.requests import Choice, Message, with_system
from evaluation.spec import RunSpec

Options = dict[str, Any]

PROBE_TOKENS = 256
_EASY = Choice((Message("Which is colder?\nA. Snow\nB. Steam\nAnswer with the letter alone."),), ("A", "B"))
# Some models think only when a question calls for it.
_HARDER = Choice((Message("Is 17 * 23 more than 19 * 21?\nA. Yes\nB. No\nAnswer with the letter alone."),), ("A", "B"))
_THINKING_OFF: list[list[Options]] = [
    [{"chat_template_kwargs": thinking_switches(False)}],
    [{"reasoning_effort": "none"}],
]
_THINKING_ON: list[Options] = [{}, {"chat_template_kwargs": thinking_switches(True)}, {"reasoning_effort": "medium"}]
_LOGPROBS: list[Options] = [{"logprobs": True, "top_logprobs": count} for count in (20, 5)]


def probe_chat(client: Client, spec: RunSpec) -> ChatRoute:
    """Raises Refused if the server accepts no conversation at all."""
    own = client.endpoint.own_settings
    temperature: list[Options] = [{} if "temperature" in own else {"temperature": spec.temperature or 0}]
    route = ChatRoute(spec, "max_tokens", {})
    if spec.thinking == "on":
        route, _ = _with_accepted(client, route, [])
        if (switch := thinking_switch(client, route)) is None:
            raise InputError("The server shows no thinking, however it is asked; leave out --thinking.")
        route, _ = _with_accepted(client, replace(route, options=switch), [temperature])
        route = replace(route, thinks=True)
    else:
        wanted = [*([] if "thinking" in own else _THINKING_OFF), temperature]
        wanted += [] if spec.temperature or own else [_LOGPROBS]
        route, reply = _with_accepted(client, route, wanted)
        if reply.is_cut_off and not reply.thought:  # thoughts that the prompt opened show only by their closing mark
            reply = route.reply(_EASY, LONG_TOKENS, client, probing=True)[0]
        if reply.thought and spec.thinking == "off":
            raise InputError("The server cannot turn this model's thinking off; leave out --thinking.")
        unused = LOGPROB_FIELDS if reply.thought or not reply.first_tokens else ()
        route = replace(
            route, thinks=reply.thought, options={k: v for k, v in route.options.items() if k not in unused}
        )
    if spec.temperature and "temperature" not in route.options:
        raise InputError(f"The server does not take a temperature of {spec.temperature:g}; leave out --temperature.")
    if spec.max_tokens:
        try:
            client.call(route.call(_EASY, spec.max_tokens), probing=True)
        except Refused as refusal:
            raise InputError(f"The server does not take --max-tokens {spec.max_tokens} ({refusal}).") from None
    elif route.thinks or spec.temperature:
        route = replace(route, long_tokens=route.reply(_EASY, LONG_TOKENS, client, probing=True)[1])
    return route


def thinking_switch(client: Client, route: ChatRoute) -> Options | None:
    """The options with which the model thinks, the server's defaults first. None if it never does."""
    for options in _THINKING_ON:
        with suppress(Refused):
            if replace(route, options=options).reply(_HARDER, PROBE_TOKENS, client, probing=True)[0].thought:
                return options
    return None


def _with_accepted(client: Client, route: ChatRoute, wanted: list[list[Options]]) -> tuple[ChatRoute, ChatReply]:
    """Add the first of each list of alternatives that the server accepts."""
    messages = list(map(asdict, with_system(_EASY, route.spec.system).messages))

    def tried(route: ChatRoute, more: Options) -> tuple[ChatRoute, ChatReply]:
        route = replace(route, options=route.options | more)
        call = Call(CHAT, {"messages": messages, route.limit_field: PROBE_TOKENS, **route.options})
        return route, ChatReply.of(client.call(call, probing=True))

    with suppress(Refused):
        return tried(route, {name: value for alternatives in wanted for name, value in alternatives[0].items()})
    try:
        route, reply = tried(route, {})
    except Refused:
        route, reply = tried(replace(route, limit_field="max_completion_tokens"), {})
    for alternatives in wanted:
        for option in alternatives:
            with suppress(Refused):
                route, reply = tried(route, option)
                break
    return route, reply
