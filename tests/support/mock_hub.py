"""A Hub, and a mirror for datasets, on loopback."""

import hashlib
import json
import re
import threading
from urllib.parse import unquote, urlsplit

from tests.support.loopback import Loopback, QuietHandler


class MockHub(Loopback):
    def __init__(self):
        self.repositories = {}  # name -> revision -> commit
        self.commits = {}  # commit -> file -> content
        self.files = {}  # any other path -> content
        self.faults = []  # [text in the path, a status or "cut" or "stall", how many times]
        self.refusals = {}  # name -> (status, error code)
        self.parameters = {}
        self.requests = []  # (method, path, Authorization header)
        self.xet = False  # whether weights are served as the real Hub serves them
        self.closed = threading.Event()
        super().__init__(_Handler)

    def close(self):
        self.closed.set()
        super().close()

    def publish(self, name, folder, **changes):
        """Commit a folder to main. A change is a file's new content, or None to leave it out."""
        files = {path.name: path.read_bytes() for path in (folder.iterdir() if folder else ())} | changes
        commit = hashlib.sha1(f"{name} {len(self.commits)}".encode()).hexdigest()
        self.commits[commit] = {file: content for file, content in files.items() if content is not None}
        self.repositories.setdefault(name, {}).update({"main": commit, commit: commit})
        return commit


def _xet_hash(content):
    return hashlib.sha256(content).hexdigest()


class _Handler(QuietHandler):
    def do_GET(self):
        hub, path = self.mock, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path, self.headers.get("Authorization")))
        self.cut = False
        for fault in hub.faults:
            if fault[0] in path and fault[2] > 0 and self.command == "GET":
                fault[2] -= 1
                if fault[1] == "stall":
                    return hub.closed.wait(120)
                if fault[1] != "cut":
                    return self.send(fault[1])
                self.cut = True
        if self.headers.get("Authorization") == "Bearer hf_revoked":
            return self.send(401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        if path.startswith("/xet/"):
            return self.answer_for_xet(path)
        if path in hub.files:
            return self.send(200, hub.files[path])
        found = re.fullmatch(r"/api/models/(.+?)(?:/revision/(.+))?()", path) or re.fullmatch(
            r"/(.+?)/resolve/([^/]+)/(.+)", path
        )
        name, revision, file = found.groups() if found else (None, None, None)
        if name not in hub.repositories:
            status, code = hub.refusals.get(name, (404, "RepoNotFound"))
            return self.send(status, code=code)
        if not (commit := hub.repositories[name].get(revision or "main")):
            return self.send(404, code="RevisionNotFound")
        files = hub.commits[commit]
        if not file:
            info = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            if count := hub.parameters.get(name):
                info["safetensors"] = {"parameters": {"F32": count}, "total": count}
            return self.send(200, json.dumps(info).encode())
        if file not in files:
            return self.send(404, code="EntryNotFound")
        xet = {"X-Xet-Hash": _xet_hash(files[file]), "X-Xet-Refresh-Route": f"{hub.url}/xet/token"}
        return self.send(200, files[file], commit=commit, headers=xet if hub.xet and "safetensors" in file else None)

    do_HEAD = do_GET

    def answer_for_xet(self, path):
        """The first version of the storage's API, with each file as one block of uncompressed chunks."""
        hub, key = self.mock, path.rpartition("/")[2]
        if key == "token":
            grant = {"Cas-Url": f"{hub.url}/xet", "Access-Token": "granted", "Token-Expiration": 2**32}
            return self.send(200, headers={f"X-Xet-{name}": value for name, value in grant.items()})
        content = next((c for files in hub.commits.values() for c in files.values() if _xet_hash(c) == key), None)
        if content is None or path.startswith("/xet/v2"):
            return self.send(404)
        chunks = [content[start : start + 2**16] for start in range(0, len(content), 2**16)]
        block = b"".join(2 * (b"\0" + len(chunk).to_bytes(3, "little")) + chunk for chunk in chunks)
        if path.startswith("/xet/block"):
            return self.send(200, block)
        whole = {"range": {"start": 0, "end": len(chunks)}}
        place = {"url": f"{hub.url}/xet/block/{key}", "url_range": {"start": 0, "end": len(block) - 1}}
        terms = [{"hash": key, "unpacked_length": len(content), **whole}]
        plan = {"offset_into_first_range": 0, "terms": terms, "fetch_info": {key: [whole | place]}}
        return self.send(200, json.dumps(plan).encode())

    def send(self, status, content=b"", code=None, commit=None, headers=None):
        self.send_response(status)
        headers = {"Content-Length": len(content), "ETag": f'"{hashlib.sha1(content).hexdigest()}"', **(headers or {})}
        for name, value in (headers | {"X-Error-Code": code, "X-Repo-Commit": commit}).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if self.cut else content)
