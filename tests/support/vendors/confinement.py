"""Keeps a real provider away from real hosts: a proxy that leads only to fakes, and a network of loopback."""

import contextlib
import ctypes
import fcntl
import select
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from socketserver import StreamRequestHandler, ThreadingTCPServer

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


class _Handler(StreamRequestHandler):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        if method != "CONNECT" or target not in self.server.tunnels:
            self.server.refused.append(f"{method} {target}")
            self.wfile.write(b"HTTP/1.0 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnels[target])) as fake:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            other = {fake: self.connection, self.connection: fake}
            with contextlib.suppress(ConnectionError):
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


class Proxy(ThreadingTCPServer):
    """Resolves no name. `tunnels` maps a "host:port" to a port on loopback, and the rest is `refused`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tunnels, self.refused = {}, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        settings = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        self.env = settings | {name.upper(): value for name, value in settings.items()}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def with_loopback_only(work):
    """Calls `work` in a network namespace of its own, if this process may make one, as root on Linux may.

    A namespace belongs to a thread and to all that it starts, so `work` must leave no thread behind.
    """

    def confined():
        if sys.platform == "linux" and ctypes.CDLL(None).unshare(_CLONE_NEWNET) == 0:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return work()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(confined).result()
