"""Storing the shipped baselines takes seconds, so the server does it while it already answers."""

import asyncio
import threading

from starlette.types import ASGIApp, Receive, Scope, Send

from leaderboard.baselines import load_baselines

_DATA_ROUTES = ("/api/", "/gradio_api/queue/join")
HEAD_START_SECONDS = 2  # for the page and the health check, which storing would slow


class BaselinesFirst:
    """Requests for data wait for the baselines: half a board would show believable wrong ranks."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._wanted = threading.Event()
        self._storing = threading.Thread(target=self._store, daemon=True)

    def _store(self) -> None:
        self._wanted.wait(HEAD_START_SECONDS)
        load_baselines()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            self._storing.start()
        elif scope["path"].removeprefix(scope.get("root_path", "")).startswith(_DATA_ROUTES):
            self._wanted.set()
            while self._storing.is_alive():  # a join would hold a thread for each request
                await asyncio.sleep(0.05)
        await self.app(scope, receive, send)
