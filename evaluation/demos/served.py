"""The served model that an operator lends to the demos. Its address comes only from the environment."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from evaluation.demos.choices import SERVED
from evaluation.demos.pool import ModelPool
from evaluation.errors import FairWhyError, InputError
from evaluation.models.endpoint.address import Endpoint
from evaluation.progress import Progress, silent
from evaluation.spec import AS_IT_IS, RunSpec

if TYPE_CHECKING:
    from evaluation.models.backend import Backend

log = logging.getLogger(__name__)


def demo_endpoint() -> Endpoint | None:
    url, model = os.environ.get("FAIRWHY_DEMO_ENDPOINT"), os.environ.get("FAIRWHY_DEMO_ENDPOINT_MODEL", "")
    if url and not model:
        raise InputError(
            "FAIRWHY_DEMO_ENDPOINT is set; set FAIRWHY_DEMO_ENDPOINT_MODEL to the server's name for its model."
        )
    return Endpoint.of(model, url) if url else None


@contextmanager
def local_or_served(
    pool: ModelPool, name: str, progress: Progress = silent, spec: RunSpec = AS_IT_IS
) -> Iterator["Backend"]:
    """A server's errors go only to the log, since they can name its address or its account."""
    if name != SERVED or not (endpoint := demo_endpoint()):
        yield pool.get(name, progress)
        return
    from evaluation.models.endpoint.served_backend import connected

    progress("Asking the served model", None)
    try:
        with connected(endpoint, spec) as backend:
            yield backend
    except FairWhyError as error:
        log.warning("The demos' served model failed: %s", error)
        raise FairWhyError("The served model did not answer; try again later, or choose another model.") from None
