"""The manual against the code."""

import re
import shlex
from dataclasses import fields

import click
import pytest

from app.cli import main
from submissions.limits import Limits
from tests.releases.surface import commands
from tests.support.docs import PACKAGES, PAGES, ROOT, examples

COMMANDS = dict(commands())
RUNNABLE = [
    name for name, command in COMMANDS.items() if not isinstance(command, click.Group) or command.invoke_without_command
]
MAKEFILES = [ROOT / "Makefile", *(ROOT / "experiments").glob("*.mk")]
REFERENCE = (ROOT / "docs/reference/commands.md").read_text()

# These exist only once the reader has followed the page.
ADDED_BY_THE_READER = {"add-a-benchmark.md": "evaluation/benchmarks/pronouns.py", "add-a-technique.md": "--dimensions"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def without_code_blocks(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", without_code_blocks(text))]


def sections(text):
    """Each heading's text, up to the next heading of any level, by its anchor."""
    parts = re.split(r"^#+ (.*)", without_code_blocks(text), flags=re.MULTILINE)[1:]
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def flags_of(command):
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return {flag: option for option in options for flag in option.opts + option.secondary_opts}


def split_command(words):
    """Separate the words of `fairwhy jobs show 3` into the command's name and its arguments."""
    length = 1
    while length < len(words) and " ".join(words[: length + 1]) in COMMANDS:
        length += 1
    return " ".join(words[:length]), words[length:]


def documentation_of(name):
    """A command's own section or table row, with the sections of shared options that it links to."""
    by_anchor = sections(REFERENCE)
    text = by_anchor.get(name.replace(" ", "-"), "")
    for row in re.findall(r"^\|.*", REFERENCE, re.MULTILINE):
        first_cell = row.split("|")[1]
        if name in [split_command(span.split())[0] for span in code_spans(first_cell)]:
            text += row
    return text + "".join(by_anchor[anchor] for anchor in re.findall(r"\]\(#([\w-]+)\)", text))


def flags_named_in(text):
    return {span.split()[0] for span in code_spans(text) if span.startswith("--")}


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_command_is_documented_with_exactly_its_own_flags(name):
    text = documentation_of(name)
    assert text, f"docs/reference/commands.md has no section or row for {name}"
    assert flags_named_in(text) == flags_of(COMMANDS[name]).keys() - {"--json"}


def test_every_command_except_serve_takes_json():
    assert [name for name in RUNNABLE if "--json" not in flags_of(COMMANDS[name])] == ["fairwhy serve"]


def test_the_documented_settings_are_those_that_the_code_reads():
    setting = re.compile(r"\bFAIRWHY_[A-Z_]*[A-Z]\b")
    source = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    read = set(setting.findall(source)) | {f"FAIRWHY_{limit.name.upper()}" for limit in fields(Limits)}
    documented = set(setting.findall((ROOT / "docs/reference/settings.md").read_text()))
    demo_models = {name for name in documented if name.endswith("_MODELS")}  # the code builds these names
    assert documented - demo_models == read - demo_models


def command_lines(page):
    """The shell commands that a page shows, in blocks or within its text."""
    lines = code_spans(page.read_text())
    for block in examples(page, "sh"):
        lines += block.replace("\\\n", " ").splitlines()
    return lines


def faults_of(line):
    """The commands, flags and choices that a `fairwhy` command line uses and that do not exist."""
    found = re.search(r"(?:^|^\S+ .*-m |^(?:srun|torchrun|accelerate) .*?)(fairwhy .*)", line)
    if not found:
        return []
    name, arguments = split_command(shlex.split(found[1], comments=True))
    command = COMMANDS.get(name, main)
    if isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        return [f"{name} has no command {arguments[0]}"]
    faults, flags = [], flags_of(command)
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if not word.startswith("--") or word == "--help":
            continue
        if word not in flags:
            faults.append(f"{name} has no {word}")
            continue
        choices = getattr(flags[word].type, "choices", None)
        if choices and following.islower() and following not in choices:  # a placeholder is in capitals
            faults.append(f"{word} has no choice {following}")
    return faults


@every_page
def test_command_lines_use_commands_flags_and_choices_that_exist(page):
    faults = {fault for line in command_lines(page) for fault in faults_of(line)}
    assert {fault for fault in faults if fault.split()[-1] != ADDED_BY_THE_READER.get(page.name)} == set()


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("fairwhy evaluate gpt2", "evaluate"),
        ("fairwhy jobs stop 3", "stop"),
        ("fairwhy study gpt2 --seed 3", "--seed"),
        ("fairwhy eval gpt2 --suite fast  # a comment", "fast"),
        ("torchrun --nproc-per-node 2 -m fairwhy debias cda gpt2 --seeds 3", "--seeds"),
    ],
)
def test_a_wrong_command_line_is_noticed(line, wrong):
    [fault] = faults_of(line)
    assert fault.split()[-1] == wrong


@every_page
def test_experiments_and_make_targets_exist(page):
    makefiles = "".join(path.read_text() for path in MAKEFILES)
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", makefiles, re.MULTILINE)).split()
    for line in command_lines(page):
        if script := re.match(r"python -m experiments\.([a-z_]+)", line):
            assert (ROOT / "experiments" / f"{script[1]}.py").exists(), line
        if target := re.match(r"make ([\w-]+)(?: |$)", line):
            assert target[1] in targets, line


@every_page
def test_links_and_paths_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in sections(linked.read_text())), f"{target}#{anchor}"
    for path in re.findall(rf"`((?:{'|'.join(PACKAGES)}|tests|experiments)/[\w./]+)`", page.read_text()):
        assert (ROOT / path).exists() or path == ADDED_BY_THE_READER.get(page.name), path


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())}
    assert [page.name for page in PAGES if page not in linked and page.name != "README.md"] == []


def test_pages_that_the_code_names_exist():
    files = [path for folder in (*PACKAGES, "experiments") for path in (ROOT / folder).rglob("*.py")]
    for path in [*MAKEFILES, *files]:
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), f"{path.name}: {page}"
