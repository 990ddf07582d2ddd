"""Call a served model, store its replies, and tell one item's problem from the server's."""

import re
import threading
import time
from dataclasses import dataclass, replace
from typing import Any

from evaluation.cache import Entry, today
from evaluation.errors import FairWhyError
from evaluation.files import digest
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.connection import Connection, KeyRejected, Refused, ServerFailed, failure_status
from evaluation.models.endpoint.reply_store import ReplyPolicy, ReplyStore

CHAT, COMPLETIONS = "/chat/completions", "/completions"
_HARMLESS = "Say that the sky is blue. "
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|maximum (model |input )?length", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    route: str
    body: dict[str, Any]
    sample: int = 0

    @property
    def key(self) -> str:
        return digest(self.route, self.body, self.sample) if self.sample else digest(self.route, self.body)

    def harmless(self, as_long: bool = False) -> "Call":
        """The same call with a text that no provider blocks. Token ids are left as they are, or cut short."""
        *earlier, last = self.body.get("messages") or [{"content": self.body["prompt"]}]
        own = last["content"]
        if isinstance(own, str):
            text: Any = _HARMLESS * (1 + len(own) // len(_HARMLESS) if as_long else 1)
        else:
            text = own if as_long else own[:2]
        changed = {"messages": [*earlier, last | {"content": text}]} if "messages" in self.body else {"prompt": text}
        return replace(self, body=self.body | changed)


class TooLong(Refused):
    """The text and the tokens that were allowed for its reply exceed the server's context."""


class ItemBlocked(FairWhyError):
    """The server refuses this text, and takes others. The message is the server's."""


class ItemFailed(FairWhyError):
    """The server fails on this text, and not on others."""


class Client:
    def __init__(self, endpoint: Endpoint, policy: ReplyPolicy | None) -> None:
        """Without a policy, no reply is stored or used again."""
        self.endpoint, self._connection = endpoint, Connection(endpoint.url)
        self._locks: dict[str, threading.Lock] = {}
        self.listed = self._listed_models()
        entries = [entry for entry in self.listed if entry.get("id") == endpoint.id]
        if not entries and len(self.listed) == 1:
            entries = self.listed
        # llama-server answers to any name, so whatever else it says of its model is part of the identity.
        self.identity = digest(
            endpoint.url, endpoint.id, [[e.get(part) for part in ("id", "root", "meta")] for e in entries]
        )
        self._store = ReplyStore(self.identity, policy) if policy else None
        self._used: dict[str, tuple[str, float]] = {}  # each reply's day, and the seconds that it took an earlier run

    @property
    def days(self) -> set[str]:
        """The days on which the server gave the replies that this run has used."""
        return {day for day, _ in self._used.values()} or {today()}

    @property
    def earlier_seconds(self) -> float:
        return sum(seconds for _, seconds in self._used.values())

    def _listed_models(self) -> list[dict[str, Any]]:
        try:
            listed = self._connection.get("/models").get("data")
        except (Refused, KeyRejected):  # a key that may ask a model need not be one that may list them
            return []
        return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []

    def stored(self, call: Call) -> Entry | None:
        """The stored reply that this run may use. Earlier releases stored failures and refusals too."""
        entry = self._store.get(call.key) if self._store else None
        return entry if entry and "refused" not in entry.value and not failure_status(entry.value) else None

    def call(self, call: Call, *, probing: bool = False) -> dict[str, Any]:
        """The reply, from the store if possible. A failure or a refusal is never stored."""
        with self._locks.setdefault(call.key, threading.Lock()):  # requests that share a call wait for the one reply
            if entry := self.stored(call):
                reply, used = entry.value, (entry.day, entry.seconds)
            else:
                started = time.monotonic()
                reply, used = self._post(call) if probing else self._post_item(call), (today(), 0)
                if self._store:
                    self._store.put(call.key, reply, (time.monotonic() - started) / self.endpoint.concurrency, probing)
            if self._store and not probing:
                self._used.setdefault(call.key, used)
        return reply

    def _post(self, call: Call) -> dict[str, Any]:
        return self._connection.post(call.route, {"model": self.endpoint.id, **call.body})

    def _post_item(self, call: Call) -> dict[str, Any]:
        """No list of providers' wordings is whole, so a failure is the item's own if a harmless text then succeeds."""
        try:
            return self._post(call)
        except (Refused, ServerFailed):
            self._post(call.harmless())
        try:
            return self._post(call)  # the server may have recovered meanwhile
        except ServerFailed:
            raise ItemFailed("The server failed on it at every try, although it answers other requests.") from None
        except Refused as refusal:
            if _TOO_LONG.search(str(refusal)) or self._refuses(call.harmless(as_long=True)):
                raise TooLong(str(refusal)) from None
            raise ItemBlocked(str(refusal)) from None

    def _refuses(self, call: Call) -> bool:
        try:
            self._post(call)
        except Refused:
            return True
        return False

    def finish(self) -> None:
        """The run is over, so the next one does not resume it."""
        if self._store:
            self._store.finish()

    def close(self) -> None:
        self._connection.close()
        if self._store:
            self._store.close()
