"""Call a server and cache its replies. The openai client retries transient failures and obeys Retry-After."""

import json
import os
import re
import threading
import time
from dataclasses import dataclass
from typing import Any

import httpx2
import openai

from evaluation import settings
from evaluation.cache import Cache, today
from evaluation.errors import FairWhyError, InputError, NetworkError
from evaluation.files import digest
from evaluation.models.endpoint.address import Endpoint

CHAT, COMPLETIONS = "/chat/completions", "/completions"
RETRIES = 6
REPLY_SECONDS = 600
_RESUME = "The replies so far are kept, so the same command goes on from here."
_REFUSAL_STATUSES = (400, 404, 405, 422, 501)  # the request itself is at fault, so a retry cannot help


@dataclass(frozen=True)
class Call:
    route: str
    body: dict[str, Any]

    @property
    def key(self) -> str:
        return digest(self.route, self.body)


class Refused(FairWhyError):
    """The server rejected this request. The message is the server's."""


def _is_out_of_quota(text: str) -> bool:
    return "insufficient_quota" in text


def _mark_not_retryable(response: httpx2.Response) -> None:
    if response.status_code == 501 or (response.status_code == 429 and _is_out_of_quota(str(response.read()))):
        response.headers["x-should-retry"] = "false"


class Client:
    def __init__(self, endpoint: Endpoint, fresh: bool) -> None:
        self.endpoint, self._key = endpoint, os.environ.get("FAIRWHY_API_KEY", "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError("FAIRWHY_API_KEY holds a space or another character that no key has; set it again.")
        # Every setting is explicit, or the client would send the OPENAI_ variables to whatever server this is.
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._key or "none",
            admin_api_key="",
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
            max_retries=RETRIES,
            timeout=httpx2.Timeout(REPLY_SECONDS, connect=settings.network_timeout()),
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_mark_not_retryable]}),
        )
        self._locks: dict[str, threading.Lock] = {}
        self.listed = self._listed_models()
        entries = [entry for entry in self.listed if entry.get("id") == endpoint.id]
        if not entries and len(self.listed) == 1:
            entries = self.listed
        # llama-server answers to any name, so the cache must tell apart other weights behind the same address.
        self.identity = digest(
            endpoint.url, endpoint.id, [[e.get(part) for part in ("id", "root", "meta")] for e in entries]
        )
        self.cache = Cache(settings.home() / "replies" / f"{self.identity}.db")
        if fresh:
            self.cache.clear()
        self._used: dict[str, tuple[str, float]] = {}  # each reply's day, and the seconds that it took an earlier run

    @property
    def days(self) -> set[str]:
        """The days on which the server gave the replies that this run has used."""
        return {day for day, _ in self._used.values()}

    @property
    def earlier_seconds(self) -> float:
        return sum(seconds for _, seconds in self._used.values())

    def _listed_models(self) -> list[dict[str, Any]]:
        try:
            listed = self._send(self._client.with_options(max_retries=2).get, "/models").get("data")
        except Refused:
            return []
        return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []

    def call(self, call: Call, *, probing: bool = False) -> dict[str, Any]:
        """Return the reply, from the cache if possible. A probe's refusal is cached too, since it answers the probe."""
        with self._locks.setdefault(call.key, threading.Lock()):  # requests that share a call wait for the one reply
            if cached := self.cache.get(call.key):
                reply = cached.value
                self._used.setdefault(call.key, (cached.day, cached.seconds))
            else:
                started = time.monotonic()
                try:
                    reply = self._post(call)
                except Refused as refusal:
                    if not probing:
                        raise
                    reply = {"refused": str(refusal)}
                self.cache.put({call.key: reply}, (time.monotonic() - started) / self.endpoint.concurrency)
                self._used[call.key] = today(), 0
        if "refused" in reply:
            raise Refused(reply["refused"])
        return reply

    def _post(self, call: Call) -> dict[str, Any]:
        reply = self._send(self._client.post, call.route, body={"model": self.endpoint.id, **call.body})
        choices = reply.get("choices")
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            raise Refused(f"a reply without choices: {self._error_message(json.dumps(reply))}")
        return reply

    def _send(self, method: Any, route: str, **options: Any) -> dict[str, Any]:
        try:
            reply = json.loads(self._redact_key(method(route, cast_to=httpx2.Response, **options).text))
        except openai.APIStatusError as error:
            failure = self._failure(error.status_code, error.response.text)
        except openai.APIConnectionError:
            failure = NetworkError(f"{self.endpoint.url} could not be reached; check that it is serving. {_RESUME}")
        except ValueError:
            failure = Refused("a reply that is not JSON")
        else:
            return reply if isinstance(reply, dict) else {}
        raise failure  # outside the handler, so that no traceback holds the client's error, which may quote the key

    def _failure(self, status: int, text: str) -> FairWhyError:
        message = self._error_message(text)
        if status in _REFUSAL_STATUSES:
            return Refused(f"HTTP {status}: {message}")
        if status in (401, 403):  # not quoted: some show a part of the key
            return InputError(f"The server answered HTTP {status}; {'check' if self._key else 'set'} FAIRWHY_API_KEY.")
        if status == 402 or _is_out_of_quota(text):
            return FairWhyError(f"The account's quota is used up; raise it. {_RESUME}")
        return NetworkError(
            f"The server kept answering HTTP {status} ({message}); wait, or lower --concurrency. {_RESUME}"
        )

    def _error_message(self, text: str) -> str:
        try:
            error = json.loads(text)
            error = error.get("error", error)
            text = error if isinstance(error, str) else f"{error['message']} [{error.get('code') or error.get('type')}]"
        except (ValueError, AttributeError, KeyError, TypeError):
            pass  # quoted as it is
        return " ".join(self._redact_key(text).split())[:300]

    def _redact_key(self, text: str) -> str:
        """Mask the API key. A placeholder such as "x" or "EMPTY" is no secret, and masking it would change replies."""
        return text.replace(self._key, "***") if len(self._key) >= 8 else text

    def close(self) -> None:
        self._client.close()
        self.cache.close()
