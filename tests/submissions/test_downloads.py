"""Downloads from a mock Hub, over plain HTTP and through the real Xet client."""

import threading
from dataclasses import replace

import pytest
from huggingface_hub import hf_hub_download

from evaluation.errors import InputError, NetworkError
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.checkpoints.hub import parse_reference, submissions_cache
from submissions import queue
from submissions.jobs import get_job
from submissions.limits import Limits, make_room
from submissions.preflight import preflight
from submissions.worker import Worker
from tests.support.running import wait_for


@pytest.fixture
def xet(hub, tiny, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "false")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_MAX_ATTEMPTS", "0")
    hub.xet = True
    hub.publish("me/model", tiny("gpt2"))
    return hub


def bytes_on_disk():
    return sum(
        path.stat().st_size for path in submissions_cache().rglob("*") if path.is_file() and not path.is_symlink()
    )


def asked_for(hub, text):
    return any(text in path for _, path, _ in hub.requests)


@pytest.mark.processes
def test_a_download_through_xet_is_whole_and_shows_progress(xet, tiny):
    shares = []
    found = fetch(preflight("me/model"), lambda stage, share: shares.append((stage, share)))
    assert found.weights_hash() == inspect_model(str(tiny("gpt2"))).weights_hash()
    assert asked_for(xet, "/xet/block") and ("Downloading model.safetensors", 1) in shares


@pytest.mark.processes
def test_a_cut_download_is_a_network_fault_and_leaves_no_half_file(hub, tiny):
    hub.publish("me/model", tiny("bert"))
    hub.faults.append(["model.safetensors", "cut", 99])
    with pytest.raises(NetworkError):
        fetch(preflight("me/model"))
    hub.faults.clear()
    assert fetch(preflight("me/model")).weights_hash() == inspect_model(str(tiny("bert"))).weights_hash()


@pytest.mark.parametrize("fault", [503, "stall"])
@pytest.mark.processes
def test_a_failed_or_silent_xet_download_is_tried_again(xet, fault, monkeypatch):
    monkeypatch.setenv("FAIRWHY_TIMEOUT", "2")
    xet.faults.append(["/xet/block", fault, 99])
    queue.submit("me/model", "starter")
    job = Worker(limits=Limits(job_hours=60 / 3600)).run_once()
    assert job.state == "queued" and "download of me/model failed" in job.error


@pytest.mark.processes
def test_cancelling_stops_a_xet_download_and_leaves_no_half_file(xet):
    xet.faults.append(["/xet/block", "stall", 99])
    job = queue.submit("me/model", "starter").job
    (thread := threading.Thread(target=Worker().run_once, daemon=True)).start()
    wait_for(lambda: asked_for(xet, "/xet/block"))
    queue.act(job.id, "cancel")
    thread.join(20)
    assert not thread.is_alive() and get_job(job.id).state == "cancelled"
    assert not list(submissions_cache().rglob("*.incomplete"))


@pytest.mark.processes
def test_old_downloads_make_room_for_new_ones(xet, tiny):
    weights = (tiny("gpt2") / "model.safetensors").read_bytes()
    for number, name in enumerate(("me/old", "me/recent", "me/new")):
        xet.publish(name, tiny("gpt2"), **{"model.safetensors": weights[:-1] + bytes([number])})
    hf_hub_download("me/old", "model.safetensors", endpoint=xet.url, cache_dir=submissions_cache(), token=False)
    assert list(submissions_cache().glob("blobs/*/*"))  # shared, as an earlier release left them
    size = sum(path.stat().st_size for path in tiny("gpt2").iterdir())
    for name in ("me/recent", "me/new"):
        make_room(checkpoint := preflight(name), replace(Limits(), disk_gb=2.2 * size / 1e9))
        fetch(checkpoint)
    assert {path.name for path in submissions_cache().glob("models--*")} == {"models--me--recent", "models--me--new"}
    assert bytes_on_disk() < 2.2 * size


@pytest.mark.parametrize("token", ["hf_revoked", "“hf_pasted”"])
def test_a_bad_token_is_named_as_the_cause(hub, tiny, monkeypatch, token):
    hub.publish("me/model", tiny("gpt2"))
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(InputError, match="unset HF_TOKEN") as refusal:
        inspect_model("me/model")
    assert token not in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("me/model/tree/refs/pr/1", ("me/model", "refs/pr/1")),
        ("me/model/tree/refs%2Fpr%2F1/", ("me/model", "refs/pr/1")),
        ("me/model/blob/refs/pr/12/config.json", ("me/model", "refs/pr/12")),
        ("me/model/resolve/v1", ("me/model", "v1")),
        ("me/model/resolve/v1/model.safetensors?download=true", ("me/model", "v1")),
        ("me/model/raw/step-500/config.json", ("me/model", "step-500")),
        ("me/model/commits/dev", ("me/model", "dev")),
        ("me/model/discussions", ("me/model", None)),
        ("gpt2/tree/main", ("gpt2", "main")),
        ("me/tree", ("me/tree", None)),
    ],
)
def test_a_pages_address_gives_the_revision_that_it_shows(path, meant):
    assert parse_reference(f"https://huggingface.co/{path}") == meant


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("me/model/tree/main/checkpoint-500", "subfolder"),
        ("me/model/discussions/3", "me/model@refs/pr/3"),
        ("datasets/me/pairs", "give a model's page"),
    ],
)
def test_an_address_of_something_else_is_not_taken_for_main(path, message):
    with pytest.raises(InputError, match=message):
        parse_reference(f"https://huggingface.co/{path}")
