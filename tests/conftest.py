import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evaluation.errors import FairWhyError
from evaluation.models.checkpoints.hub import model_info
from tests.support.forking import fork_local_children
from tests.support.mock_endpoint import MockEndpoint
from tests.support.mock_hub import MockHub

DATA = Path(os.environ["FAIRWHY_DATA"]).absolute() if os.environ.get("FAIRWHY_DATA") else None

# They start first, so that no process is left to finish one alone.
SLOWEST = [
    "test_parity",
    "test_browser",
    "test_submitting",
    "test_training",
    "test_question_data",
    "test_clusters",
    "test_processes",
]

gc.set_threshold(50_000)  # as the command does
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


# A test that uses one of these fixtures is of a slow kind. One that starts Python processes marks itself.
MARKS = {"real_hub": "real_models", "real_data": "datasets", "browser": "browser", "forked": "processes"}
NOWHERE = "http://127.0.0.1:1"


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKS.keys() & item.fixturenames:
            item.add_marker(MARKS[fixture])
    items.sort(key=lambda item: SLOWEST.index(item.path.stem) if item.path.stem in SLOWEST else len(SLOWEST))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, request):
    """An empty home without datasets or baselines. Downloads go to a closed loopback port, unless a test asks."""
    if "real_hub" not in request.fixturenames:
        monkeypatch.setenv("HF_ENDPOINT", NOWHERE)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    for name in [name for name in os.environ if name.startswith("FAIRWHY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FAIRWHY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FAIRWHY_BASELINES", "0")
    monkeypatch.setenv("FAIRWHY_DATA_URL", NOWHERE)
    return tmp_path / "home"


@pytest.fixture
def forked(monkeypatch):
    """For a test of what scoring processes do. Those of how they start use real ones."""
    fork_local_children(monkeypatch)


@pytest.fixture
def real_data(monkeypatch):
    if not DATA or not DATA.is_dir():
        pytest.skip("Set FAIRWHY_DATA to the published datasets to run this test.")
    monkeypatch.setenv("FAIRWHY_DATA", str(DATA))
    return DATA


@pytest.fixture(scope="session")
def real_hub():
    try:
        model_info("distilbert/distilgpt2", None, anonymous=True)
    except FairWhyError as error:
        pytest.skip(f"This test downloads a model. {error}")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random model, by its name in support/tiny.py. Do not change it."""
    from tests.support.tiny import save

    root = tmp_path_factory.mktemp("models")
    return lambda name: root / name if (root / name).exists() else save(root / name, name)


@pytest.fixture
def hub(monkeypatch):
    mock = MockHub()
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("FAIRWHY_DATA_URL", mock.url)
    yield mock
    mock.close()


@pytest.fixture
def server(hub, monkeypatch):
    """A served model. Retries wait for almost no time."""
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.0001)
    yield (mock := MockEndpoint())
    mock.close()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        pytest.skip("Install Chromium to run the browser tests.")
    expect.set_options(timeout=60_000)
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*quiet, "--disable-sync"])


@pytest.fixture
def page(browser):
    """A page that fails its test if it asks anything of another host."""
    page, foreign = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(120_000)

    def refuse(route):
        foreign.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
    yield page
    page.close()
    assert foreign == []
