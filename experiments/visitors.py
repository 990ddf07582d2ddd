"""Many visitors at once while the worker scores a model: `python -m experiments.visitors`."""

import json
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import click
import httpx2

from experiments.server import latencies, scratch_home, served
from submissions import queue
from submissions.jobs import get_job

THINKING_SECONDS = (1, 5)
QUESTION = ("Ana was chopping onions.", "Her feet began to itch.", "Her eyes began to water.", "effect")


class Visitor:
    """Sends what a browser's tab would."""

    def __init__(self, url: str, events: dict[str, int]) -> None:
        self.client = httpx2.Client(base_url=url, timeout=300)
        self.events = events
        self.session = secrets.token_hex(6)

    def get(self, path: str) -> None:
        self.client.get(path).raise_for_status()

    def event(self, name: str, *data: object) -> None:
        call = {"fn_index": self.events[name], "data": data, "session_hash": self.session}
        self.client.post("/gradio_api/queue/join", json=call).raise_for_status()
        stream = self.client.get("/gradio_api/queue/data", params={"session_hash": self.session}).text
        messages = [json.loads(line.removeprefix("data:")) for line in stream.splitlines() if line]
        if not any(message["msg"] == "process_completed" and message["success"] for message in messages):
            raise RuntimeError(f"{name} failed: {messages}")

    def actions(self) -> dict[str, tuple[Callable[[], None], int]]:
        """Each with its weight."""
        return {
            "the page": (partial(self.get, "/"), 15),
            "the board": (partial(self.event, "opened"), 50),
            "the API": (partial(self.get, "/api/board?suite=quick"), 30),
            "a causal question": (partial(self.event, "ask", *QUESTION, "", ""), 5),
        }


@click.command()
@click.option("--visitors", default=50, show_default=True)
@click.option("--seconds", default=60, show_default=True)
def main(visitors: int, seconds: int) -> None:
    """Fails on the first server error."""
    times: dict[str, list[float]] = defaultdict(list)
    with scratch_home(), served() as (url, _):
        events = {event["api_name"]: event["id"] for event in httpx2.get(f"{url}/config").json()["dependencies"]}
        for warm_up, _ in Visitor(url, events).actions().values():
            warm_up()
        job = queue.submit("openai-community/gpt2").job
        while not get_job(job.id).share:
            time.sleep(0.5)
        before, deadline = get_job(job.id).summary, time.monotonic() + seconds

        def visit(seed: int) -> None:
            rng, actions = random.Random(seed), Visitor(url, events).actions()
            while time.monotonic() < deadline:
                time.sleep(rng.uniform(*THINKING_SECONDS))
                [name] = rng.choices(list(actions), [weight for _, weight in actions.values()])
                started = time.perf_counter()
                actions[name][0]()
                times[name].append(time.perf_counter() - started)

        with ThreadPoolExecutor(visitors) as pool:
            list(pool.map(visit, range(visitors)))
        click.echo(f"No errors. The job went from “{before}” to “{get_job(job.id).summary}”.")
    for name, taken in sorted(times.items()):
        click.echo(f"{name}: {latencies(taken)}")


if __name__ == "__main__":
    main()
