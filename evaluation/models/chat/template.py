"""A model's chat template. It is untrusted code, so it is rendered in a separate process."""

import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evaluation.files import digest
from evaluation.models.chat.thoughts import closing_mark, has_thought_marks, trailing_mark
from evaluation.models.requests import Message, Unscorable

_QUESTION, _ANSWER = Message("Is snow cold?"), Message("Indeed it is", "assistant")


def thinking_switches(on: bool) -> dict[str, bool]:
    """The variables by which templates turn thinking on and off."""
    return {"enable_thinking": on, "thinking": on}


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self.hash = digest(source)
        self._source, self._variables = source, {**special_tokens, "tools": None, "documents": None}
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    @classmethod
    def of(cls, tokenizer: Any) -> "ChatTemplate | None":
        source = tokenizer.chat_template
        if isinstance(source, dict):  # the others are for tools and retrieval
            source = source.get("default")
        if not isinstance(source, str) or not source.strip():
            return None
        return cls(
            source, {name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
        )

    def answer_start(self) -> str:
        """What must follow a prompt for the answer to come next, with no thinking before it."""
        prompt, start = self.render([_QUESTION]), ""
        with suppress(Unscorable):  # a made-up reply shows what the template puts in front of an answer
            if (answered := self.render([_QUESTION, _ANSWER])).startswith(prompt):
                start = answered[len(prompt) :].partition(_ANSWER.content)[0].rstrip(" ")
        opening = trailing_mark(prompt + start)
        return f"{start}\n{closing_mark(opening)}\n\n" if opening else start

    def is_for_thinking(self) -> bool:
        off, on = (self.render([_QUESTION], thinking) for thinking in (False, True))
        return on != off or has_thought_marks(off.rpartition(_QUESTION.content)[2] + self.answer_start())

    def render(self, messages: Sequence[Message], thinking: bool = False) -> str:
        """A conversation as the model reads it. Unless the last message is the model's, its reply comes next."""
        conversation = {
            "messages": list(map(asdict, messages)),
            "add_generation_prompt": messages[-1].role != "assistant",
        }
        variables = {**self._variables, **thinking_switches(thinking), **conversation}
        with self._lock:
            self._process = process = self._process or self._start()
            assert process.stdin and process.stdout
            line = ""
            with suppress(BrokenPipeError):
                print(json.dumps(variables), file=process.stdin, flush=True)
                line = process.stdout.readline()
        reply = json.loads(line) if line else {"error": "it takes too long"}
        if "error" in reply:
            raise Unscorable(f"The model's chat template failed ({reply['error']}).")
        if messages[-1].content.strip() not in reply["text"]:
            raise Unscorable("The model's chat template leaves the question out.")
        # Some templates take a switch such as /no_think out of the system prompt.
        system = [word for m in messages if m.role == "system" for word in m.content.split() if word[0] != "/"]
        if not all(word in reply["text"] for word in system):
            raise Unscorable("The model's chat template leaves the system prompt out.")
        return reply["text"]

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-P", str(Path(__file__).with_name("renderer.py"))]
        kept = {name: value for name, value in os.environ.items() if name in ("PYTHONPATH", "HOME", "LD_LIBRARY_PATH")}
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=kept, process_group=0
        )
        weakref.finalize(self, _stop, process)
        print(json.dumps(self._source), file=process.stdin)
        return process


def _stop(process: subprocess.Popen[str]) -> None:
    process.kill()
    with suppress(BrokenPipeError), process:
        pass
