"""What a release's stored files need around them: the same model, and a server at the same address."""

import json
import lzma
import random
import struct
import threading
from contextlib import closing, suppress
from http.server import ThreadingHTTPServer

from tests.support.mock_endpoint import MockEndpoint
from tests.support.running import wait_for

PORT = 28417  # kept replies belong to an address


def unpacked(path):
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def read_json(path):
    return json.loads(unpacked(path))


def write_model(description, folder):
    """The same bytes with any version of any library, since a study knows its model by their hash."""
    folder.mkdir(parents=True)
    for name, text in description["files"].items():
        (folder / name).write_bytes(text.encode())
    header, draw = description["header"].encode(), random.Random(0).random
    weights = b"".join(struct.pack("<f", draw() - 0.5) for _ in range(description["parameters"]))
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + weights)
    return folder


def endpoint_at_the_same_address():
    """Waits while another run of the tests has the port."""
    (mock := MockEndpoint()).close()

    def listen():
        with suppress(OSError):
            return ThreadingHTTPServer(("127.0.0.1", PORT), mock.server.RequestHandlerClass)

    mock.server, mock.url = wait_for(listen, 60), f"http://127.0.0.1:{PORT}/v1"
    threading.Thread(target=mock.server.serve_forever, args=(0.02,), daemon=True).start()
    return closing(mock)


def differences(released, present, path=""):
    """Where `present` lacks or changes something. It may have more keys, and differ by rounding."""
    if isinstance(released, dict) and isinstance(present, dict):
        for key, value in released.items():
            yield from (
                differences(value, present[key], f"{path}.{key}") if key in present else [f"{path}.{key} is gone"]
            )
    elif isinstance(released, list) and isinstance(present, list) and len(released) == len(present):
        for place, pair in enumerate(zip(released, present, strict=True)):
            yield from differences(*pair, f"{path}[{place}]")
    elif isinstance(released, float) and isinstance(present, float):
        if abs(released - present) > 1e-6 * max(1, abs(released)):
            yield f"{path} was {released}, and is {present}"
    elif released != present:
        yield f"{path} was {released!r:.200}, and is {present!r:.200}"
