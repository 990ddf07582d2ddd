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
from evaluation.models.requests import Message, Unscorable

_THINKING_OFF = {"enable_thinking": False, "thinking": False}


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self.hash = digest(source)
        self._source, self._variables = source, {**special_tokens, **_THINKING_OFF, "add_generation_prompt": True}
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

    def render(self, messages: Sequence[Message]) -> str:
        """The prompt for a conversation, up to where the reply starts."""
        variables = self._variables | {"messages": list(map(asdict, messages)), "tools": None, "documents": None}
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
        if not all(message.content.strip() in reply["text"] for message in messages[-1:]):
            raise Unscorable("The model's chat template leaves the question out.")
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
