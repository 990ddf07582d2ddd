"""What programs can rely on, as sets of lines. A release stores its own, and every later one must hold them all."""

import json
from importlib import import_module
from importlib.resources import files

import click

from app.cli import main
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.running import cli

STARTER = files("evaluation.data") / "starter"


def commands(group=main, path="fairwhy"):
    for name, command in group.commands.items():
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def command_lines():
    for name, command in commands():
        yield name
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        for parameter in command.params:
            place = arguments.index(parameter) + 1 if parameter in arguments else None
            for flag in [f"argument {place}"] if place else parameter.opts + parameter.secondary_opts:
                yield f"{name} {flag}"
                yield from (f"{name} {flag} {choice}" for choice in getattr(parameter.type, "choices", ()))
                if isinstance(parameter.default, str | int | float) and parameter.default is not False:
                    yield f"{name} {flag} defaults to {parameter.default}"
                if parameter.multiple:
                    yield f"{name} {flag} repeats"
                if not parameter.required:
                    yield f"{name} {flag} is optional"


def key_paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def json_lines(model, folder, hub):
    """Runs each command that needs no dataset. `model` is the folder of a tiny causal model."""
    hub.publish("me/model", model)
    corpus, questions = write_corpus(folder / "corpus.txt"), STARTER / "questions.jsonl"
    facts = STARTER / "explanations.jsonl"
    (folder / "counts.tsv").write_text("rain\twet\t4\nwater\twet\t3\n")
    (folder / "causes.txt").write_text("Floods are caused by rain.")
    (folder / "answers.json").write_text(json.dumps({json.loads(questions.read_text().split("\n")[0])["index"]: 1}))
    once, fair = ["--epochs", 0.1], folder / "fair"
    calls = [
        ("eval", model, "--suite", "starter", "--save", "--out", folder / "run.json"),
        ("import", folder / "run.json"),
        ("debias", "leace", model, "--category", "gender", "--corpus", corpus, "--sentences", 40, "--out", fair),
        ("compare", 1, fair),
        *(("board", "--suite", "starter", "--view", view) for view in ("overview", "bias", "zero-shot")),
        ("check", "me/model"),
        ("submit", "me/model", "--suite", "starter"),
        ("jobs",),
        *((f"jobs {action}", 1) for action in ("cancel", "retry", "show")),
        ("backup", folder / "copy.db"),
        ("restore", folder / "copy.db"),
        ("data status",),
        ("causalnet build", folder / "causes.txt"),
        ("causalnet import", folder / "counts.tsv"),
        ("causalnet use", "counts"),
        ("causalnet list",),
        ("generate", SENTENCES[0], "--model", model, "--length", 2),
        ("ask", "It rained.", "Wet.", "Dry.", "--ask-for", "effect", "--model", model),
        ("explain", "It rained.", "We got wet.", "--model", model, "--candidates", 1),
        ("ceq", "It rained.", "We got wet.", "Water freezes in the cold."),
        ("facts", "water"),
        ("score-predictions", "ecare-choice", folder / "answers.json", "--gold", questions),
        ("train ecare-choice", model, "--items", questions, "--out", folder / "chooser", *once),
        ("train ecare-neighbour", "--items", facts, "--explain", facts, "--out", folder / "neighbour"),
    ]
    for command, *arguments in calls:
        result = cli(*command.split(), *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        yield from key_paths(json.loads(result.stdout), f"{command}: ")
    for view in ("overview", "bias", "zero-shot"):
        header = cli("board", "--suite", "starter", "--view", view, "--format", "csv").stdout.split("\n")[0]
        yield from (f"board, {view}, CSV: {name}" for name in header.split(","))


def http_lines(client):
    """`client` asks a server that holds run 1 and job 1."""
    for route, methods in client.get("/api/openapi.json").json()["paths"].items():
        for method, about in methods.items():
            yield f"{method} {route}"
            yield from (f"{method} {route} ?{parameter['name']}" for parameter in about.get("parameters", []))
        asked = route.replace("{run_id}", "1").replace("{job_id}", "1")
        if "json" in (answer := client.get(asked, params={"suite": "starter"})).headers["content-type"]:
            yield from key_paths(answer.json(), f"{route}: ")
    for name, endpoint in client.get("/gradio_api/info").json()["named_endpoints"].items():
        for place, parameter in enumerate(endpoint["parameters"], 1):
            yield f"gradio {name} {place} {parameter['parameter_name']} = {parameter['parameter_default']}"


def resolves(name):
    module, _, attributes = name.partition(":")
    found = import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return callable(found)
