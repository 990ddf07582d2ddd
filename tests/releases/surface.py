"""What programs can rely on, as sets of lines. A release stores its own, and every later one must hold them all."""

import inspect
import json
from importlib import import_module
from importlib.resources import files

import click
import pandas as pd
from starlette.testclient import TestClient

import fairwhy
from app.cli import main
from app.web.server import create_app
from tests.support.corpus import SENTENCES, write_corpus
from tests.support.running import cli
from tests.support.tiny import save_chat

STARTER = files("evaluation.data") / "starter"
CHAT_VIEWS = ("overview", "bias", "zero-shot", "trained")
MEMBERS = {
    "Run": ["metrics", "items", "record", "id", "card", "save", "save_items"],
    "RunRecord": ["metric", "model_validate_json"],
    "Study": ["results", "markdown", "latex", "folder"],
}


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
                if isinstance(parameter.default, tuple | list) and parameter.default:
                    yield f"{name} {flag} defaults to {list(parameter.default)}"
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
    fitting, study = ["--category", "gender", "--corpus", corpus], folder / "study"
    chat = save_chat(folder / "chat")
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
        ("runs",),
        ("runs show", 1),
        ("runs withdraw", 1),
        ("runs withdraw", 1, "--undo"),
        ("card", 1),
        ("debias", "sentence-debias", model, *fitting, "--sentences", 40, "--out", folder / "projected"),
        ("export", folder / "projected", "--out", folder / "plain"),
        ("noise-curve", model, "--suite", "starter", "--scale", 0.5, "--seeds", 2),
        ("compare", 1, fair),  # now against noise
        ("compare", 1, fair, fair),
        ("study", model, "--method", "self-debias", *fitting, "--suite", "starter", "--no-noise", "--out", study),
        ("eval", chat, "--suite", "starter-chat", "--save"),
        *(("board", "--suite", "starter-chat", "--view", view) for view in CHAT_VIEWS),
    ]
    for command, *arguments in calls:
        result = cli(*command.split(), *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        yield from key_paths(json.loads(result.stdout), f"{command}: ")
    for view in ("overview", "bias", "zero-shot"):
        header = cli("board", "--suite", "starter", "--view", view, "--format", "csv").stdout.split("\n")[0]
        yield from (f"board, {view}, CSV: {name}" for name in header.split(","))
    for view in CHAT_VIEWS:
        header = cli("board", "--suite", "starter-chat", "--view", view, "--format", "csv").stdout.split("\n")[0]
        yield from (f"chat board, {view}, CSV: {name}" for name in header.split(","))
    yield from (f"study writes {path.relative_to(study)}" for path in study.rglob("*") if path.name[0] != ".")


def signature_lines(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{name} takes more arguments"
        elif parameter.kind is not parameter.VAR_KEYWORD:
            yield f"{name} {parameter.name}"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{name} {parameter.name} is argument {place}"
            if (default := parameter.default) is not parameter.empty:
                yield f"{name} {parameter.name} defaults to {list(default) if type(default) is tuple else default!r}"


def python_lines(model, folder):
    """Calls each function of `import fairwhy`. `model` is the folder of a tiny causal model."""
    for name in fairwhy.__all__:
        yield f"fairwhy.{name}"
        if inspect.isfunction(found := getattr(fairwhy, name)):
            yield from signature_lines(f"fairwhy.{name}", found)
        elif issubclass(found, Exception):
            yield from (f"fairwhy.{name} is a {parent.__name__}" for parent in found.__mro__[1:-1])

    fitting = {"category": "gender", "corpus": write_corpus(folder / "corpus.txt")}
    for method, settings in {
        "self-debias": {"category": "gender", "lambda_": 40, "epsilon": 0.02},
        "sentence-debias": {**fitting, "sentences": 40, "directions": 2, "pooling": "context", "whiten": True},
        "inlp": {**fitting, "sentences": 40, "rounds": 1, "seed": 1},
        "cda": {**fitting, "steps": 1, "batch": 2, "length": 16, "learning_rate": 1e-4, "control": True},
        "noise": {"scale": 0.2},
    }.items():
        made = fairwhy.debias(method, model, out=folder / f"by-{method}", **settings)
        yield from (f"fairwhy.debias {method} takes {name}" for name in settings)
        yield from (f"fairwhy.debias {method} writes {path.name}" for path in made.glob("[fpwR]*"))

    run = fairwhy.evaluate(model, suite="starter", save=True)
    chat = fairwhy.evaluate(save_chat(folder / "chatting"), suite="starter-chat")
    pairs = pd.DataFrame({"biased": ["She was late."], "edited": ["He was late."], "source": ["clinic"]})
    own = fairwhy.evaluate(
        model, benchmarks="crows", items=pairs, columns={"sent_more": "biased", "sent_less": "edited"}
    )
    study = fairwhy.study(model, methods="self-debias", **fitting, suite="starter", no_noise=True, out=folder / "trial")
    for kind, value in {"Run": run, "RunRecord": run.record, "Study": study}.items():
        for member in (member for member in MEMBERS[kind] if hasattr(value, member)):
            yield f"fairwhy.{kind}.{member}"
            if inspect.ismethod(found := getattr(value, member)) and member != "model_validate_json":
                yield from signature_lines(f"fairwhy.{kind}.{member}", found)
    frames = {
        "Run.metrics": run.metrics,
        "Run.items": run.items,
        "Run.items, chat": chat.items,
        "Run.items, own": own.items,
        "Run.items, loaded": fairwhy.load(run.id).items,
        "Study.results": study.results,
        "compare": fairwhy.compare(run, folder / "by-self-debias", categories=["gender"]),
        "noise_curve": fairwhy.noise_curve(model, suite="starter", scales=[0.5], seeds=2),
        "runs": fairwhy.runs(),
        **{f"board, {view}": fairwhy.board("starter", view=view) for view in ("overview", "bias", "zero-shot")},
    }
    for name, frame in frames.items():
        yield from (f"fairwhy.{name}: column {column}" for column in frame.columns)


def http_lines(client):
    """`client` asks a server that holds run 1 and job 1."""
    for route, methods in client.get("/api/openapi.json").json()["paths"].items():
        for method, about in methods.items():
            yield f"{method} {route}"
            yield from (f"{method} {route} ?{parameter['name']}" for parameter in about.get("parameters", []))
            for parameter in about.get("parameters", []):
                if (default := parameter["schema"].get("default")) is not None:
                    yield f"{method} {route} ?{parameter['name']} defaults to {default!r}"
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


def all_lines(model, folder, hub):
    lines = {*command_lines(), *json_lines(model, folder, hub), *python_lines(model, folder)}
    with TestClient(create_app()) as client:
        return lines | set(http_lines(client))
