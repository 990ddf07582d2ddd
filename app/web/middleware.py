"""ASGI middleware: limits on requests, and storing the shipped baselines at startup."""

import asyncio
import logging
import threading
import time

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from evaluation.errors import first_line
from leaderboard.store.baselines import store_baselines

log = logging.getLogger(__name__)

_DATA_ROUTES = ("/api/", "/gradio_api/queue/join")
START_DELAY_SECONDS = 2  # lets the page and the health check answer first, since storing would slow them
RETRY_SECONDS = 30
MAX_BODY_BYTES = 100_000
# Gradio serves these although the page has no upload, file, proxy or sign-in.
_UNUSED_ROUTES = ("/gradio_api/upload", "/gradio_api/file", "/gradio_api/proxy", "/monitoring", "/login")


class Guards:
    """Enforce the limits on requests that Gradio does not enforce itself."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)


def _refusal(scope: Scope) -> PlainTextResponse | None:
    headers = Headers(scope=scope)
    if scope["path"].removeprefix(scope.get("root_path", "")).startswith(_UNUSED_ROUTES):
        return PlainTextResponse("Not found.", 404)
    if "transfer-encoding" in headers:
        return PlainTextResponse("A request must state its length.", 411)
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return PlainTextResponse(f"A request may hold {MAX_BODY_BYTES:,} bytes at most.", 413)
    return None


class BaselinesFirst:
    """Store the shipped baselines in a background thread, because that takes seconds.

    Requests for data wait for the first attempt. If it fails, /health reports that until a retry succeeds.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._data_requested = threading.Event()
        self._waiting = False
        self._failure: str | None = None

    def _store(self) -> None:
        self._data_requested.wait(START_DELAY_SECONDS)
        while True:
            try:
                store_baselines()
                self._failure = None
                return
            except Exception as error:
                self._failure = f"The baselines or their ranks could not be stored ({first_line(error)})."
                log.error("%s Trying again in %g s.", self._failure, RETRY_SECONDS)
            finally:
                self._waiting = False
            time.sleep(RETRY_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] == "lifespan":
            self._waiting = True
            threading.Thread(target=self._store, daemon=True).start()
        elif path == "/health" and self._failure:
            return await JSONResponse({"status": "failing", "reason": self._failure}, 503)(scope, receive, send)
        elif path.startswith(_DATA_ROUTES):
            self._data_requested.set()
            while self._waiting:  # a join would hold a thread for each request
                await asyncio.sleep(0.05)
        await self.app(scope, receive, send)
