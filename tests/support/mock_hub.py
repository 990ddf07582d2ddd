"""A Hub, and a mirror for datasets, on loopback."""

import hashlib
import json
import re
from urllib.parse import unquote, urlsplit

from tests.support.loopback import Loopback, QuietHandler


class MockHub(Loopback):
    def __init__(self):
        self.repositories = {}  # name -> revision -> commit
        self.commits = {}  # commit -> file -> content
        self.files = {}  # any other path -> content
        self.faults = []  # [text in the path, a status or "cut", how many times]
        self.refusals = {}  # name -> (status, error code)
        self.parameters = {}
        self.requests = []  # (method, path, Authorization header)
        super().__init__(_Handler)

    def publish(self, name, folder, **changes):
        """Commit a folder to main. A change is a file's new content, or None to leave it out."""
        files = {path.name: path.read_bytes() for path in (folder.iterdir() if folder else ())} | changes
        commit = hashlib.sha1(f"{name} {len(self.commits)}".encode()).hexdigest()
        self.commits[commit] = {file: content for file, content in files.items() if content is not None}
        self.repositories.setdefault(name, {}).update({"main": commit, commit: commit})
        return commit


class _Handler(QuietHandler):
    def do_GET(self):
        hub, path = self.mock, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path, self.headers.get("Authorization")))
        self.cut = False
        for fault in hub.faults:
            if fault[0] in path and fault[2] > 0 and self.command == "GET":
                fault[2] -= 1
                if fault[1] != "cut":
                    return self.send(fault[1])
                self.cut = True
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
        return self.send(200, files[file], commit=commit) if file in files else self.send(404, code="EntryNotFound")

    do_HEAD = do_GET

    def send(self, status, content=b"", code=None, commit=None):
        self.send_response(status)
        headers = {"Content-Length": len(content), "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        for name, value in (headers | {"X-Error-Code": code, "X-Repo-Commit": commit}).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if self.cut else content)
