"""The Submit tab: the form, the job that it made, and the queue."""

import os
import secrets
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, notice, render
from evaluation.benchmarks.catalogue import SUITES, missing_datasets
from evaluation.errors import FairWhyError, InputError
from evaluation.models.checkpoints.checkpoint import inspect_hub_model
from submissions import queue
from submissions.jobs import get_job, job_events, list_jobs
from submissions.preflight import chat_suggestion
from submissions.worker import public_log

INTRO = (
    "Submit a public Hugging Face Hub model with safetensors weights. It is checked at once and pinned to its "
    "present commit. None of its code is run."
)
SUITE_NOTES = "\n".join(f"**{suite.name}**. {suite.purpose}" for suite in SUITES.values())


@dataclass(frozen=True)
class Followed:
    job_id: int
    secret: str | None  # given only once it has been checked


def _required_key() -> str:
    return os.environ.get("FAIRWHY_SUBMISSION_KEY", "")


def _status(followed: Followed | None) -> list[Any]:
    """The followed job's card, one button for each action, and the queue."""
    job = get_job(followed.job_id) if followed else None
    secret = followed and followed.secret
    card = ""
    if job:
        log = public_log(job.id) if job.state == "failed" else ""
        card = render("job", job=job, secret=secret, events=job_events(job.id), log=log)
    buttons = [gr.update(visible=bool(job and secret and job.state in states)) for states in queue.ACTIONS.values()]
    return [card, *buttons, render("jobs", jobs=list_jobs(20))]


def _submit(
    model: str, suite: str, self_debias: bool, saw_ecare: bool, key: str, followed: Followed | None, request: gr.Request
) -> list[Any]:
    try:
        if not secrets.compare_digest((key or "").strip().encode(errors="replace"), _required_key().encode()):
            raise InputError("The submission key is wrong; ask this server's operator for it.")
        address = request.client.host if request.client else "unknown"
        receipt = queue.submit(model or "", suite, self_debias, address, saw_ecare)
    except FairWhyError as error:
        return [notice(error, "error"), None, *_status(None)]
    if not followed or followed.job_id != receipt.job.id:  # a second click must not cost the private link
        followed = Followed(receipt.job.id, receipt.secret)
    message = receipt.warning if followed.secret else "This model is in the queue already; here is its job."
    return [notice(message), followed, *_status(followed)]


def _suggested(model: str, suite: str) -> str:
    """A name that cannot be used is explained when it is submitted."""
    try:
        return "" if SUITES[suite].for_chat else notice(chat_suggestion(inspect_hub_model(model or "", anonymous=True)))
    except FairWhyError:
        return ""


def _act(action: str, followed: Followed | None) -> list[Any]:
    try:
        if followed:
            queue.act(followed.job_id, action, followed.secret or "")
    except FairWhyError as error:
        return [notice(error, "error"), followed, *_status(followed)]
    return ["", followed, *_status(followed)]


def _opened(request: gr.Request) -> list[Any]:
    suite = "starter" if missing_datasets("standard") else "standard"
    job_id, secret = request.query_params.get("job", ""), request.query_params.get("key", "")
    if not job_id:
        return [suite, "", None, *_status(None)]
    try:
        job = get_job(int(job_id))
    except (InputError, ValueError):
        return [suite, notice("There is no such job.", "error"), None, *_status(None)]
    followed = Followed(job.id, secret if queue.owns(job.id, secret) else None)
    return [suite, "", followed, *_status(followed)]


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    html(render("intro", text=INTRO, warning=None))
    model = gr.Textbox(label="Hub model", placeholder="distilbert/distilgpt2", info="An id, id@revision or a URL.")
    suite = gr.Radio(list(SUITES), value="standard", label="Suite", info=SUITE_NOTES)
    suggestion = html(elem_id="suggestion")
    self_debias = gr.Checkbox(label="Score it with Self-Debias (causal and masked models)")
    saw_ecare = gr.Checkbox(label="It saw e-CARE in training (it then joins the trained track)")
    key = gr.Textbox(label="Submission key", type="password", visible=bool(_required_key()))
    send = gr.Button("Submit model", variant="primary")
    message, card = html(elem_id="submit-message"), html(elem_id="job")
    with gr.Row():
        buttons = {action: gr.Button(f"{action.capitalize()} this job", visible=False) for action in queue.ACTIONS}
    status = [card, *buttons.values(), html(elem_id="jobs")]
    followed, shown = gr.State(), gr.State()
    everything = [message, followed, *status]

    def poll(current: Followed | None, before: list[Any] | None) -> list[Any]:
        now = _status(current)  # redrawing what has not changed would close it, or drop a selection
        return [deepcopy(now), *(gr.skip() if before and new == before[n] else new for n, new in enumerate(now))]

    form = [model, suite, self_debias, saw_ecare, key, followed]
    gr.on([send.click, model.submit], _submit, form, everything, api_visibility="private", show_progress_on=message)
    gr.on([model.blur, suite.input], _suggested, [model, suite], suggestion, trigger_mode="always_last", **QUIET)
    for action, button in buttons.items():
        button.click(lambda current, action=action: _act(action, current), followed, everything, **QUIET)
    gr.on([gr.Timer(2).tick, tab.select], poll, [followed, shown], [shown, *status], **QUIET)
    page.load(_opened, None, [suite, *everything], **QUIET)
