"""Limits on requests that Gradio does not enforce itself."""

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY_BYTES = 100_000
# Gradio serves these although the page has no upload, file, proxy or sign-in.
_UNUSED_ROUTES = ("/gradio_api/upload", "/gradio_api/file", "/gradio_api/proxy", "/monitoring", "/login")


class Guards:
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
