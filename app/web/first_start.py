"""Storing the shipped baselines takes seconds, so the server does it while it already answers."""

import asyncio
import logging
import threading
import time

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from evaluation.errors import first_line
from leaderboard.store.baselines import store_baselines

log = logging.getLogger(__name__)

_DATA_ROUTES = ("/api/", "/gradio_api/queue/join")
HEAD_START_SECONDS = 2  # for the page and the health check, which storing would slow
RETRY_SECONDS = 30


class BaselinesFirst:
    """Requests for data wait for the first try at storing the baselines. Until one succeeds, /health says so."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._wanted = threading.Event()
        self._waiting = False
        self._failure: str | None = None

    def _store(self) -> None:
        self._wanted.wait(HEAD_START_SECONDS)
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
            self._wanted.set()
            while self._waiting:  # a join would hold a thread for each request
                await asyncio.sleep(0.05)
        await self.app(scope, receive, send)
