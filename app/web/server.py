"""The HTTP server, with the worker beside it."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

import click
import gradio as gr
import uvicorn
from fastapi import FastAPI

from app.web import api
from app.web.markup import stylesheet
from app.web.middleware import BaselinesFirst, Guards
from app.web.page import build_page
from app.web.previews import replace_link_previews
from evaluation import settings
from evaluation.errors import FairWhyError
from evaluation.run.process_tree import GRACE_SECONDS
from leaderboard.store.database import reading
from leaderboard.store.mirror import Mirror
from submissions.worker import Worker


def create_app(worker: Worker | None = None, mirror: Mirror | None = None) -> FastAPI:
    @asynccontextmanager
    async def with_worker(app: FastAPI) -> AsyncIterator[None]:
        if worker:
            app.state.worker_thread = threading.Thread(target=worker.run_forever, name="worker", daemon=True)
            app.state.worker_thread.start()
        with mirror.following() if mirror else nullcontext():
            yield
            if worker:
                worker.stop.set()  # its job goes back to the queue
                app.state.worker_thread.join(timeout=GRACE_SECONDS + 5)

    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    # The documentation pages are off because they load scripts from another host.
    app = FastAPI(
        title="FairWhy",
        version=version("fairwhy"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=with_worker,
    )
    app.state.worker_thread = None
    app.add_middleware(BaselinesFirst)
    app.add_middleware(Guards)
    app.include_router(api.router)  # first, since a mount at / hides the routes added after it
    theme = gr.themes.Default(
        primary_hue="teal",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        body_text_color_subdued="*neutral_500",  # the default's contrast is too low
        color_accent="*primary_600",
    )
    replace_link_previews()
    return gr.mount_gradio_app(
        app,
        build_page(),
        path="/",
        theme=theme,
        css=stylesheet(),
        footer_links=["api"],
        show_error=False,
        enable_monitoring=False,
        run_history=False,
        max_file_size=1,
        ssr_mode=False,
        blocked_paths=[str(settings.home())],
    )


def _is_worth_logging(entry: logging.LogRecord) -> bool:
    """Drop the errors that uvicorn logs when it cuts an open tab's event stream at shutdown."""
    cancelled = entry.exc_info and isinstance(entry.exc_info[1], asyncio.CancelledError)
    return not cancelled and "graceful shutdown" not in entry.getMessage()


def run_server(host: str, port: int, worker: Worker | None, mirror: Mirror | None = None) -> None:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise FairWhyError(f"{host}:{port} cannot be used ({cause}); choose another --host or --port.") from error
    if mirror:
        mirror.recover()
    with reading():
        pass  # a database that cannot be opened stops the start
    app = create_app(worker, mirror)
    click.echo(f"FairWhy is at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # No access log: private links carry their secret in the query.
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    uvicorn.Server(config).run([listener])
