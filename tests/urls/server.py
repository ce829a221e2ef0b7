"""A real HTTP server on loopback, which can be told to misbehave."""

import hashlib
import threading
from collections import Counter, defaultdict, deque
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    # With its query.
    target: str
    headers: dict


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        # Each of these is by path.
        self.files = {}
        self._tags = {}
        # In place of the ETag.
        self.headers = {}
        # What the next requests meet: "drop", "cut", "stall", a status, one and its headers,
        # or the bytes of all that is answered.
        self.faults = defaultdict(deque)
        self.sent = Counter()
        self.requests = []
        self.closing = threading.Event()

    def tag(self, data):
        if data not in self._tags:
            self._tags[data] = f'"{hashlib.sha1(data).hexdigest()}"'
        return self._tags[data]

    def asked_for(self, path):
        return [each for each in self.requests if each.target.partition("?")[0] == path]

    def date(self, path, seconds):
        self.headers[path] = {"Last-Modified": formatdate(seconds, usegmt=True)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(Request(self.command, self.path, dict(self.headers)))
        fault = server.faults[path].popleft() if server.faults[path] else None
        if fault == "stall":
            server.closing.wait()
        elif isinstance(fault, int | tuple):
            self._answer(*(fault if isinstance(fault, tuple) else (fault, {})))
        elif isinstance(fault, bytes):
            self.wfile.write(fault)
        elif fault == "drop":
            return
        elif self.command == "PUT":
            server.files[path] = self.rfile.read(int(self.headers["Content-Length"]))
            self._answer(201, {})
        elif path not in server.files:
            self._answer(404, {})
        else:
            self._serve(path, is_cut=fault == "cut")

    do_HEAD = do_PUT = do_GET

    def _serve(self, path, is_cut):
        data, status, start = self.server.files[path], 200, 0
        headers = dict(self.server.headers.get(path, {"ETag": self.server.tag(data)}))
        if self.headers.get("If-None-Match") in headers.values():
            self._answer(304, headers)
            return
        if self.headers.get("If-Range") in headers.values():
            status, start = 206, int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        body = memoryview(data)[start:]
        self._answer(status, headers, len(body))
        if self.command == "GET":
            body = body[: len(body) // 2] if is_cut else body
            self.server.sent[path] += len(body)
            with suppress(ConnectionError):
                self.wfile.write(body)

    def _answer(self, status, headers, length=0):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with Server(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
