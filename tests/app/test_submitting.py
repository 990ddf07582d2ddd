"""The Submit tab in Chromium: a visitor keeps their jobs, whatever happens to the page, the server or the Hub."""

import socket

import pytest
from playwright.sync_api import expect

from submissions.jobs import get_job
from submissions.leases import claim
from submissions.limits import Limits
from submissions.worker import Worker
from tests.app.test_browser import open_tab, press, submit
from tests.support.running import served_here
from tests.support.synthetic import record

LONG = "an-organisation-with-a-long-name/" + "VeryLongModelName" * 3


def button(page, action):
    return page.get_by_role("button", name=f"{action} this job")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_a_job_stays_the_visitors_own(page, hub, tiny, port):
    hub.publish(LONG, tiny("gpt2"))
    page.set_viewport_size({"width": 390, "height": 800})
    with served_here(port) as url:
        page.goto(f"{url}/?job=")
        page.get_by_label("Hub model").fill(LONG)
        page.get_by_label("Hub model").press("Enter")
        expect(page.locator("#own-jobs")).to_contain_text(LONG)
        assert page.locator("#jobs table").first.bounding_box()["width"] <= 390
        submit(page, "a typo")
        expect(page.locator("#submit-message")).to_contain_text("not a Hub model id")
        expect(button(page, "Cancel")).to_be_visible()
        page.evaluate("window.cached = true")
        page.goto(f"{url}/health")
        page.go_back()
        expect(button(page, "Cancel")).to_be_visible()
        assert page.evaluate("window.cached") is None  # the page was loaded afresh
    claim(Limits()).finish(record(LONG))
    with served_here(port) as url:
        page.goto(f"{url}/?job=1")
        page.once("dialog", lambda dialog: dialog.dismiss())
        press(page, "Withdraw this job")
        page.wait_for_timeout(500)
        assert get_job(1).state == "finished"
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Withdraw this job")
        expect(page.locator("#job")).to_contain_text("Withdrawn.")


def test_the_hubs_refusals_reach_the_form_and_a_workers_explanations_the_page(page, hub, tiny, forked, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time", type("Still", (), {"sleep": staticmethod(lambda _: None)}))
    hub.publish("me/model", tiny("gpt2"))
    hub.refusals |= {"me/gated": (403, "GatedRepo"), "me/private": (401, "RepoNotFound")}
    message, job = page.locator("#submit-message"), page.locator("#job")
    with served_here() as url:
        page.goto(url)
        open_tab(page, "Submit")
        hub.faults.append(["/api/models/me/model", 429, 99])
        for model, cause in [("me/gated", "is gated"), ("me/private", "or is private"), ("me/model", "HTTP 429")]:
            submit(page, model)
            expect(message).to_contain_text(cause)
        hub.faults[:] = [["model.safetensors", "cut", 99]]
        submit(page, "me/model")
        expect(job).to_contain_text("Queued, place 1")
        page.evaluate("localStorage.clear()")  # from here on, a stranger
        page.goto(f"{url}/?job=1&key=guess")
        expect(message).to_contain_text("key in this link is wrong")
        submit(page, "me/model")
        expect(job).to_contain_text("in the queue already")
        worker = Worker(limits=Limits(retry_seconds=0.001))
        worker.run_once()
        expect(job).to_contain_text("It will be tried again")
        hub.faults.clear()
        worker.run_once()
        expect(job).to_contain_text("Finished as run 1")
        expect(job).not_to_contain_text("in the queue already")
        page.get_by_role("link", name="See its scores").click()
        expect(page.locator("#run .explained").first).to_contain_text("The model wrote")
