"""HTTP to a server. The openai client retries transient failures and obeys Retry-After."""

import json
import os
import re
import time
from contextlib import suppress
from typing import Any

import httpx2
import openai

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, NetworkError

RETRIES = 6
REPLY_SECONDS = 600
RATE_LIMIT_SECONDS = 150  # how long a server may answer only 429, which outlasts a quota per minute
RESUME = "The replies so far are kept, so the same command goes on from here."
_FAILED_GENERATION = ("error", "abort", "insufficient_system_resource")
_OUR_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "fairwhy"}


class Refused(FairWhyError):
    """The server rejected this request, so a retry cannot help. The message is the server's."""


class Forbidden(Refused):
    """HTTP 403, which providers send for a bad key, for an option and for a blocked prompt alike."""


class KeyRejected(InputError):
    def __init__(self, status: int) -> None:
        verb = "check" if os.environ.get("FAIRWHY_API_KEY", "").strip() else "set"
        super().__init__(f"The server answered HTTP {status}; {verb} FAIRWHY_API_KEY.")


class ServerFailed(NetworkError):
    """Every try of a request failed."""


class _RateLimited(NetworkError):
    """HTTP 429 without a Retry-After."""


def failure_status(reply: Any) -> int | None:
    """The HTTP status that a reply should have had, if it reports a failure inside HTTP 200."""
    try:
        choice = (reply.get("choices") or [{}])[0]
        error = choice.get("error") or reply.get("error")
        if not error and choice.get("finish_reason") not in _FAILED_GENERATION:
            return None
    except (AttributeError, KeyError, TypeError):
        return None
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 502


def _is_out_of_quota(text: str) -> bool:
    return "insufficient_quota" in text


def _correct_status(response: httpx2.Response) -> None:
    """Tell the openai client which replies are worth another try."""
    if response.status_code == 200:
        with suppress(ValueError):
            response.status_code = failure_status(json.loads(response.read())) or 200
    if response.status_code == 501 or (response.status_code == 429 and _is_out_of_quota(str(response.read()))):
        response.headers["x-should-retry"] = "false"


class Connection:
    def __init__(self, url: str) -> None:
        self._url, self._key = url, os.environ.get("FAIRWHY_API_KEY", "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError("FAIRWHY_API_KEY holds a space or another character that no key has; set it again.")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",
            admin_api_key="",
            max_retries=RETRIES,
            timeout=httpx2.Timeout(REPLY_SECONDS, connect=settings.network_timeout()),
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [self._replace_headers], "response": [_correct_status]}
            ),
        )
        self._last_success = time.monotonic()

    def _replace_headers(self, request: httpx2.Request) -> None:
        """The openai client adds headers from OPENAI_ variables, which often hold a key for another server."""
        headers = dict(_OUR_HEADERS)
        if "Authorization" in request.headers:  # httpx takes it out when a redirect leads to another host
            headers["Authorization"] = f"Bearer {self._key or 'none'}"
        request.headers = httpx2.Request(request.method, request.url, content=request.read(), headers=headers).headers

    def get(self, route: str) -> dict[str, Any]:
        return self._send(self._client.with_options(max_retries=2).get, route)

    def post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        while True:
            try:
                reply = self._send(self._client.post, route, body=body)
            except _RateLimited:
                if time.monotonic() - self._last_success > RATE_LIMIT_SECONDS:
                    raise
            else:
                self._last_success = time.monotonic()
                break
        choices = reply.get("choices")
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            raise Refused(f"a reply without choices: {self._error_message(json.dumps(reply))}")
        return reply

    def _send(self, method: Any, route: str, **options: Any) -> dict[str, Any]:
        try:
            reply = json.loads(self._redact_key(method(route, cast_to=httpx2.Response, **options).text))
        except openai.APIStatusError as error:
            failure = self._failure(error.response)
        except openai.APIConnectionError:
            failure = ServerFailed(f"{self._url} could not be reached; check that it is serving. {RESUME}")
        except ValueError:
            failure = ServerFailed(f"{self._url} sent a reply that is not JSON; check the address. {RESUME}")
        else:
            return reply if isinstance(reply, dict) else {}
        raise failure  # outside the handler, so that no traceback holds the client's error, which may quote the key

    def _failure(self, response: httpx2.Response) -> FairWhyError:
        status, message = response.status_code, self._error_message(response.text)
        if status in (401, 403):  # not quoted: some show a part of the key
            return KeyRejected(status) if status == 401 else Forbidden("HTTP 403")
        if status == 402 or _is_out_of_quota(response.text):
            return FairWhyError(f"The account's quota is used up; raise it. {RESUME}")
        if status == 501 or (status < 500 and status not in (408, 409, 429)):
            return Refused(f"HTTP {status}: {message}")
        text = f"The server kept answering HTTP {status} ({message}); wait, or lower --concurrency. {RESUME}"
        if status != 429:
            return ServerFailed(text)
        is_open_ended = response.headers.keys().isdisjoint({"retry-after", "retry-after-ms", "x-should-retry"})
        return _RateLimited(text) if is_open_ended else NetworkError(text)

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
