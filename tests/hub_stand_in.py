"""A loopback stand-in for the Hugging Face Hub, for the real client to talk to.

    with serving(tmp_path) as hub:
        model.push_to_hub("org/name", token=TOKEN)      # this process is pointed at it
        subprocess.run(..., env=hub.env)                # and so is a child
        hub.repos["org/name"].files                     # {path: bytes}

Every file is taken as a regular one, so transfers through Xet and LFS are not exercised.
"""

import base64
import hashlib
import json
import os
import re
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

TOKEN = "hf_stand_in"  # the one account, "org", which owns every repository
READER = "hf_read_only"  # another token of that account
LICENCES = "mit", "cc-by-4.0", "other"


@dataclass
class Repo:
    private: bool
    options: dict  # all that was sent to create it
    protected: bool = False  # a Space with private code and a public app
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})  # {hash: {path: bytes}}
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})

    @property
    def files(self):
        return self.commits[self.refs["main"]]

    def commit(self, files):
        sha = hashlib.sha1(repr((self.refs["main"], sorted(files))).encode()).hexdigest()
        self.commits[sha], self.refs["main"] = files, sha
        return sha


class Refused(Exception):
    """Carries a status, the Hub's code for the error, and a message."""


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # by "org/name" or "spaces/org/name"
        self.requests = []
        self.down = False
        self.settings = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "10",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    @property
    def env(self):
        """The environment of a child process that is logged in."""
        return {**os.environ, **self.settings, "HF_TOKEN": TOKEN}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path = urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {path}")
        if self.server.down:
            return  # hangs up without a word
        try:
            status, (content, headers) = 200, self.route(path, body)
        except Refused as refusal:
            status, code, message = refusal.args
            content, headers = {"error": message}, {"X-Error-Code": code}
        if not isinstance(content, bytes):
            content, headers["Content-Type"] = json.dumps(content).encode(), "application/json"
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass

    @property
    def logged_in(self):
        return self.headers.get("Authorization") in (f"Bearer {TOKEN}", f"Bearer {READER}")

    def route(self, path, body):
        if path == "/api/validate-yaml":
            named = re.search(r"^license: (.*)", json.loads(body)["content"], re.MULTILINE)
            if named and named[1] not in LICENCES:
                raise Refused(400, "", f'"license" must be one of {LICENCES}')
            return {}, {}
        if self.command == "POST" and READER in self.headers.get("Authorization", ""):
            raise Refused(403, "", "You must use a write token")
        if self.command == "POST" and not self.logged_in:
            raise Refused(401, "", "Invalid username or password.")
        if path == "/api/repos/create":
            return self.create(json.loads(body)), {}
        if match := re.fullmatch(r"/api/(?:models/)?((?:spaces/)?[^/]+/[^/]+)/?(\w*)/?(.*)", path):
            return self.api(*map(unquote, match.groups()), body), {}
        if match := re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", path):
            name, revision, file = map(unquote, match.groups())
            repo, sha = self.find(name, revision)
            if (content := repo.commits[sha].get(file)) is not None:
                return content, {"ETag": f'"{oid(content)}"', "X-Repo-Commit": sha}
        raise Refused(404, "EntryNotFound", "Entry not found")

    def create(self, options):
        if options["organization"] not in ("org", None):
            raise Refused(403, "", "You may not create a repository in this namespace")
        name = f"{'spaces/' if options.get('type') == 'space' else ''}org/{options['name']}"
        private = options.get("private", options.get("visibility") == "private")
        self.server.repos.setdefault(name, Repo(private, options))
        return {"url": f"{self.server.url}/{name}"}

    def find(self, name, revision):
        repo = self.server.repos.get(name)
        if repo is None or (repo.private and not self.logged_in):
            raise Refused(404, "RepoNotFound", "Repository not found")
        if (sha := repo.refs.get(revision or "main", revision)) not in repo.commits:
            raise Refused(404, "RevisionNotFound", "Revision not found")
        return repo, sha

    def api(self, name, action, revision, body):
        repo, sha = self.find(name, revision)
        files = dict(repo.commits[sha])
        if action == "tree":
            return [
                {"type": "file", "path": path, "size": len(content), "oid": oid(content)}
                for path, content in files.items()
            ]
        if action == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return {"files": [{"path": file["path"], **mode} for file in json.loads(body)["files"]]}
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del files[line["value"]["path"]]
            sha = repo.commit(files)
            return {"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha}
        siblings = [{"rfilename": path} for path in files]
        info = {"id": name, "sha": sha, "private": repo.private, "siblings": siblings}
        visibility = "protected" if repo.protected else "private" if repo.private else "public"
        return info | {"visibility": visibility}


def oid(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def serving(folder):
    """Run a stand-in, with this process logged out and its cache under `folder`."""
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return getaddrinfo(host, *args, **kwargs)

    with Hub(folder / "hf-home") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve_loopback_only)
        for name, value in hub.settings.items():
            patch.setenv(name, value)
        for name in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN":
            patch.delenv(name, raising=False)
        # The client read its settings when it was imported.
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": hub.settings["HF_HUB_CACHE"],
            "HF_TOKEN_PATH": hub.settings["HF_TOKEN_PATH"],
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 10,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            patch.setattr(constants, name, value)
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
