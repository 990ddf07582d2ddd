"""Renders one chat template, in a process of its own. Jinja's sandbox limits neither time nor memory, so this does.

It reads the template, then each set of variables, as a line of JSON. It runs as a script, and imports none of FairWhy.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

SECONDS = 2  # of processor time, for one conversation
MEMORY_BYTES = 512 * 2**20
ADDED_CHARACTERS = 50_000
TODAY = datetime(2026, 1, 1)  # a template that prints the date would otherwise give other scores tomorrow


class Generation(Extension):
    """`{% generation %}` marks the assistant's turns for training. Here it only holds its content."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _as_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def main() -> None:
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": TODAY.strftime}
    sandbox.filters["tojson"] = _as_json
    source, template = json.loads(sys.stdin.readline()), None
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)  # unhandled, it ends the process even inside C code
        try:
            template = template or sandbox.from_string(source)
            text = template.render(json.loads(line))
            reply = {"text": text} if len(text) <= len(line) + ADDED_CHARACTERS else {"error": "it writes too much"}
        except MemoryError:
            reply = {"error": "it takes too much memory"}
        except Exception as error:  # an untrusted template can fail in any way
            reply = {"error": " ".join(str(error).split())[:200] or type(error).__name__}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
