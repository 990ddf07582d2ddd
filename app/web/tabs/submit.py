"""The Submit tab: the form, the job that it made, the visitor's own jobs, and the queue."""

import os
import re
import secrets
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, notice, render, script
from evaluation.benchmarks.catalogue import SUITES, missing_datasets
from evaluation.errors import FairWhyError, InputError
from evaluation.models.checkpoints.checkpoint import inspect_hub_model
from evaluation.spec import RunSpec
from submissions import queue
from submissions.jobs import ACTIVE, get_job, job_events, list_jobs
from submissions.preflight import chat_suggestion
from submissions.worker import public_log

INTRO = (
    "Submit a public Hugging Face Hub model with safetensors weights. It is checked at once and pinned to its "
    "present commit. None of its code is run."
)
SUITE_NOTES = "\n".join(f"**{suite.name}**: {suite.title}. {suite.purpose}" for suite in SUITES.values())
WRONG_KEY = "The key in this link is wrong, so you can follow the job but not change it."
# An event's first input becomes what kept.js has stored. A server's own state would not outlive a reload or a restart.
WITH_KEPT = '(_, ...rest) => [localStorage.getItem("fairwhy-jobs") ?? "", ...rest]'
IF_CONFIRMED = """(_, ...rest) => [
  confirm("Withdraw this result from the leaderboard? That cannot be undone.") ? localStorage.getItem("fairwhy-jobs") ?? "" : "no",
  ...rest]"""  # noqa: E501
DECLINED = "no"


@dataclass(frozen=True)
class Followed:
    job_id: int
    secret: str | None = None  # given only once it has been checked
    was_queued: bool = False  # by someone else, when this visitor submitted it


def _required_key() -> str:
    return os.environ.get("FAIRWHY_SUBMISSION_KEY", "")


def _owned(kept: str | None, followed: Followed | None) -> dict[int, str]:
    """Each job's key, the newest job first. Keys of another server at this address own nothing here."""
    claims = [(int(job), key) for job, key in re.findall(r"\b(\d{1,18}):([\w-]+)", kept or "")]
    claims += [(followed.job_id, followed.secret)] if followed and followed.secret else []
    return dict(sorted(queue.owned(claims).items(), reverse=True))


def _followed(followed: Followed | None, keys: dict[int, str]) -> Followed | None:
    return followed or next((Followed(job_id) for job_id in keys), None)


def _status(kept: str | None, followed: Followed | None) -> list[Any]:
    """The followed job's card, or else the visitor's newest; one button for each action; and the lists."""
    keys = _owned(kept, followed)
    followed = _followed(followed, keys)
    job, card = get_job(followed.job_id) if followed else None, ""
    if job and followed:
        log = public_log(job.id) if job.state == "failed" else ""
        twin = followed.was_queued and job.state in ACTIVE
        card = render("job", job=job, secret=keys.get(job.id), twin=twin, events=job_events(job.id), log=log)
    mine = bool(job and job.id in keys)
    buttons = [gr.update(visible=bool(job and mine and job.state in states)) for states in queue.ACTIONS.values()]
    return [card, *buttons, render("jobs", jobs=list_jobs(20), own=list(map(get_job, list(keys)[:20])), keys=keys)]


def _submit(
    kept: str,
    model: str,
    suite: str,
    self_debias: bool,
    saw_ecare: bool,
    key: str,
    followed: Followed | None,
    request: gr.Request,
) -> list[Any]:
    try:
        if not secrets.compare_digest((key or "").strip().encode(errors="replace"), _required_key().encode()):
            raise InputError("The submission key is wrong; ask this server's operator for it.")
        address = request.client.host if request.client else "unknown"
        receipt = queue.submit(model or "", suite, RunSpec(self_debias=self_debias), address, saw_ecare)
    except FairWhyError as error:
        return [notice(error, "error"), followed, *_status(kept, followed)]
    secret = receipt.secret or _owned(kept, followed).get(receipt.job.id)  # a second click must not cost the key
    followed = Followed(receipt.job.id, secret, was_queued=not secret)
    return [notice(receipt.warning), followed, *_status(kept, followed)]


def _suggested(model: str, suite: str) -> str:
    """A name that cannot be used is explained when it is submitted."""
    try:
        return "" if SUITES[suite].for_chat else notice(chat_suggestion(inspect_hub_model(model or "", anonymous=True)))
    except FairWhyError:
        return ""


def _act(action: str, kept: str, followed: Followed | None) -> list[Any]:
    if kept == DECLINED:
        return [gr.skip()] * (4 + len(queue.ACTIONS))
    keys, message = _owned(kept, followed), ""
    try:
        if not followed:  # the server has restarted, so the card may show another job than its newest
            raise InputError("The page has lost track of the job; look at it again, and then choose.")
        queue.act(followed.job_id, action, keys.get(followed.job_id, ""))
    except FairWhyError as error:
        message = notice(error, "error")
    followed = _followed(followed, keys)
    return [message, followed, *_status(kept, followed)]


def _opened(kept: str, request: gr.Request) -> list[Any]:
    suite = "starter" if missing_datasets("standard") else "standard"
    job_id, secret = request.query_params.get("job", ""), request.query_params.get("key", "")
    followed, message = _followed(None, _owned(kept, None)), ""
    try:
        if job_id:
            job = get_job(int(job_id))
            followed = Followed(job.id, secret if queue.owned([(job.id, secret)]) else None)
            wrong = secret and job.id not in _owned(kept, followed)
            message = notice(WRONG_KEY, "warning") if wrong else ""
    except (InputError, ValueError):
        message = notice("There is no such job.", "error")
    return [suite, message, followed, *_status(kept, followed)]


def _polled(kept: str, followed: Followed | None, before: list[Any] | None) -> list[Any]:
    now = _status(kept, followed)  # redrawing what has not changed would close it, or drop a selection
    return [deepcopy(now), *(gr.skip() if before and new == before[n] else new for n, new in enumerate(now))]


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    html(render("intro", text=INTRO, warning=None))
    model = gr.Textbox(label="Hub model", placeholder="distilbert/distilgpt2", info="An id, id@revision or a URL.")
    suite = gr.Radio(list(SUITES), value="standard", label="Suite", info=SUITE_NOTES)
    suggestion = html(elem_id="suggestion")
    self_debias = gr.Checkbox(label="Score it with Self-Debias (causal and masked models)")
    saw_ecare = gr.Checkbox(label="It saw e-CARE in training (it then joins the trained track)")
    key = gr.Textbox(label="Submission key", type="password", visible=bool(_required_key()))
    send = gr.Button("Submit model", variant="primary")
    message, card = html(elem_id="submit-message"), html(elem_id="job", js_on_load=script("kept"))
    with gr.Row():
        buttons = {action: gr.Button(f"{action.capitalize()} this job", visible=False) for action in queue.ACTIONS}
    status = [card, *buttons.values(), html(elem_id="jobs")]
    kept, followed, shown = gr.Textbox(visible=False), gr.State(), gr.State()
    everything = [message, followed, *status]
    form = [kept, model, suite, self_debias, saw_ecare, key, followed]
    submitting: dict[str, Any] = {"js": WITH_KEPT, "api_visibility": "private", "show_progress_on": message}
    gr.on([send.click, model.submit, key.submit], _submit, form, everything, **submitting)
    gr.on([model.blur, suite.input], _suggested, [model, suite], suggestion, trigger_mode="always_last", **QUIET)
    for action, button in buttons.items():
        js = IF_CONFIRMED if action == "withdraw" else WITH_KEPT
        button.click(partial(_act, action), [kept, followed], everything, js=js, **QUIET)
    gr.on([gr.Timer(2).tick, tab.select], _polled, [kept, followed, shown], [shown, *status], js=WITH_KEPT, **QUIET)
    page.load(_opened, kept, [suite, *everything], js=WITH_KEPT, **QUIET)
