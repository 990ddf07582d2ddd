"""The child process that downloads files from the Hub.

Xet downloads in native code, which ignores an exception from Python and reads its timeouts from the environment once.
Only a process of its own can be given other timeouts, and be stopped. It reads an order from its input, reports in
JSON lines, and stops when its input closes.
"""

import json
import os
import signal
import sys
import threading
from typing import Any

from huggingface_hub import hf_hub_download
from tqdm import tqdm

from evaluation.data.download.hub_errors import explained
from evaluation.errors import FairWhyError


def _report(**event: Any) -> None:
    os.write(sys.stdout.fileno(), json.dumps(event).encode() + b"\n")


def _bar_class(file: str) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.size, self.received = options.get("total"), options.get("initial") or 0

        def update(self, n: float | None = 1) -> None:
            self.received += n or 0
            if self.size:  # Xet has a second bar, of the bytes in transit
                _report(file=file, share=min(1, self.received / self.size))

    return Bar


def _stop_when_the_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def main() -> None:
    order = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    threading.Thread(target=_stop_when_the_input_closes, daemon=True).start()
    try:
        for file in order.pop("files"):
            _report(file=file, share=None)
            with explained(order["repo_id"], also=RuntimeError):
                path = hf_hub_download(filename=file, tqdm_class=_bar_class(file), **order)
        _report(path=path)
    except FairWhyError as error:
        _report(error=str(error), kind=type(error).__name__)
    os._exit(0)


if __name__ == "__main__":
    main()
