"""A small HTTP server on loopback, in this process, and git's smart HTTP by the real program."""

import contextlib
import os
import subprocess
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    # As sent, with any %2F still in it.
    raw_path: str = ""


@contextlib.contextmanager
def listening(answer):
    """Yields the address. `answer(request)` gives status, headers and body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(url.query))
            reply = answer(Request(self.command, unquote(url.path), query, self.headers, body, url.path))
            if reply is None:
                return
            status, headers, content = reply
            self.send_response_only(status)
            for name, value in {
                "Date": self.date_time_string(),
                "Content-Length": len(content),
                **headers,
            }.items():
                self.send_header(name, str(value))
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def upload_pack(folder, request):
    protocol = request.headers.get("Git-Protocol", "")
    env = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_PROTOCOL": protocol,
    }
    listing = request.path.endswith("/info/refs")
    command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * listing, folder]
    output = subprocess.run(command, input=request.body, env=env, capture_output=True).stdout
    if listing:
        kind, output = "advertisement", b"001e# service=git-upload-pack\n0000" + output
    else:
        kind = "result"
    return 200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, output
