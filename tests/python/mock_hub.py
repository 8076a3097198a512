"""A local server that answers as the Hugging Face hub does, and misbehaves on request."""

import contextlib
import hashlib
import json
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from project import execute

REPOSITORY = "acme/reader"
LFS_SIZE = 100_000  # larger files are listed as Git LFS's
PAGE = 4


def entry(path, data):
    """A file as the hub lists it."""
    git_hash = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    plain = {"type": "file", "path": path, "size": len(data), "oid": git_hash}
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 133}
    return plain | {"oid": "0" * 40, "lfs": lfs} if len(data) > LFS_SIZE else plain


def make_certificate(pem):
    """One file has the key, and a certificate for this machine that is signed with it."""
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=hub"
    execute("openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1",
            "-keyout", pem, "-out", pem)  # fmt: skip
    return pem


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.log.append((unquote(self.path), self.headers))
        self.server.answer(self)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def reply(self, status, body=b"", headers=None, cut_after=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_after])
        self.close_connection = cut_after is not None

    def reply_with_file(self, data, cut_after=None):
        if "Range" not in self.headers:
            return self.reply(200, data, cut_after=cut_after)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        return self.reply(206, data[start:], span, cut_after)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Tests replace `answer`, `send_file` or `describe` to bring about a fault."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Request)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.commits, self.branches, self.log = {}, {}, []
        self.others = {}  # the commit of each repository besides REPOSITORY
        self.describe = entry
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def stand_in(self, monkeypatch):
        """Takes the real hub's place, with a cache in the working folder."""
        for name in list(os.environ):
            if name.startswith("HF_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("PROA_CACHE", "cache")
        monkeypatch.setenv("HF_HOME", "login")
        monkeypatch.setenv("HF_ENDPOINT", self.url + "/")

    def push(self, files, branch="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.branches[branch] = self.branches[commit] = commit
        return commit

    def publish(self, repository, files):
        self.others[repository] = self.push(files, branch=repository)

    def downloads(self):
        """The name and the Range header of each request for a file."""
        asked = [(path.partition("/resolve/")[2], headers) for path, headers in self.log]
        return [(path.partition("/")[2], headers["Range"]) for path, headers in asked if path]

    def tokens(self):
        return {headers["Authorization"] for _, headers in self.log}

    def answer(self, request):
        url = urlsplit(request.path)
        name = next((name for name in self.others if f"/{name}/" in url.path), REPOSITORY)
        match [unquote(part) for part in url.path.replace(name, "*").split("/")[1:]]:
            case ["api", "models", "*", "revision", "main"] if name in self.others:
                request.reply(200, json.dumps({"sha": self.others[name]}).encode())
            case ["api", "models", "*", "revision", branch] if branch in self.branches:
                request.reply(200, json.dumps({"sha": self.branches[branch]}).encode())
            case ["api", "models", "*", "tree", commit] if "recursive=true" in url.query:
                self.send_page(request, commit, int(parse_qs(url.query).get("cursor", [0])[0]))
            case ["*", "resolve", commit, *path]:
                self.send_file(request, self.commits[commit]["/".join(path)])
            case _:
                request.reply(404, b"{}", {"X-Error-Message": "Nothing by that name"})

    def send_page(self, request, commit, start):
        entries = [{"type": "directory", "path": "docs", "size": 0, "oid": "0" * 40}]
        entries += [self.describe(*file) for file in self.commits[commit].items()]
        end = start + PAGE
        rest = f"{self.url}/api/models/{REPOSITORY}/tree/{commit}?recursive=true&cursor={end}"
        link = {"Link": f'<{rest}>; rel="next"'} if end < len(entries) else {}
        request.reply(200, json.dumps(entries[start:end]).encode(), link)

    def send_file(self, request, data):
        request.reply_with_file(data)
