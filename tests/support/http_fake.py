"""What the fakes of JSON APIs share: a server on loopback, and the faults that `Contract` asks for."""

import contextlib
import json
import threading
from collections import Counter
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Call:
    method: str
    # Still percent-encoded.
    path: str
    query: dict
    headers: Message
    body: bytes


@contextlib.contextmanager
def serving(answer, tls=None):
    """Yields the address. `answer(call)` gives status, headers and JSON data or bytes, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            parts = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if reply := answer(
                Call(self.command, parts.path, dict(parse_qsl(parts.query)), self.headers, sent)
            ):
                status, headers, data = reply
                content = (
                    data if isinstance(data, bytes) else b"" if data is None else json.dumps(data).encode()
                )
                headers = {"Content-Type": "application/json", "Content-Length": len(content), **headers}
                lines = [f"HTTP/1.0 {status} ", *(f"{name}: {value}" for name, value in headers.items())]
                with contextlib.suppress(ConnectionError):
                    self.wfile.write("\r\n".join([*lines, "", ""]).encode() + content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        loop = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        loop.start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            loop.join()


class Faults:
    """Stands before a fake. `refusal(status)` gives the service's reply for an error of that status."""

    def __init__(self, refusal):
        self._refusal = refusal
        # The most items that the fake may put in a page.
        self.page_size = None
        # How often each operation was carried out.
        self.served = Counter()
        self.clear()

    def clear(self):
        self._queued, self._denied, self._hidden = {}, set(), 0

    @property
    def unused(self):
        return sum(map(len, self._queued.values())) + self._hidden

    def lose_request(self, operation):
        self._queue(operation, "request")

    def lose_reply(self, operation):
        self._queue(operation, "reply")

    def throttle(self, operation, times):
        self.fail(operation, 429, times)

    def fail(self, operation, status, times=1):
        self._queue(operation, *[status] * times)

    def hide_after(self, operation, times):
        """Once `operation` is served, so many reads that can lag find nothing."""
        self._queue(operation, ("hide", times))

    def deny(self, operation):
        self._denied.add(operation)

    def _queue(self, operation, *faults):
        self._queued.setdefault(operation, []).extend(faults)

    def around(self, operation, serve, can_lag=False):
        """The reply to one call, which `serve()` carries out. `can_lag` is for a read of a new object."""
        if operation in self._denied:
            return self._refusal(403)
        if can_lag and self._hidden:
            self._hidden -= 1
            return self._refusal(404)
        fault = self._queued[operation].pop(0) if self._queued.get(operation) else None
        if fault == "request":
            return None
        if isinstance(fault, int):
            return self._refusal(fault)
        reply = serve()
        self.served[operation] += 1
        if isinstance(fault, tuple):
            self._hidden = fault[1]
        return None if fault == "reply" else reply
