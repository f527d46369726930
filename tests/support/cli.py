"""Drives the real command line: in this process for speed, or as a process on a terminal of its own."""

import contextlib
import io
import json
import os
import pty
import re
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from mergeform.cli.main import main

PATIENCE = 120
COMMAND = [sys.executable, "-m", "mergeform"]
_ROOT = Path(__file__).parents[2]
# Makes the pseudo-terminal the child's controlling terminal, so that Ctrl-C is a signal.
_ON_TERMINAL = """
import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def messages(self):
        return [json.loads(line) for line in self.out.splitlines()]


def _text_stream(data=b""):
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


class Cli:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.endswith("_COLOR")}
        self.env |= {"PYTHONPATH": str(_ROOT), "TERM": "xterm"}

    def write(self, text, name="main.tf"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, newline="")

    def __call__(self, *arguments, code=0, input="", env=None):
        """Fails unless the exit code is `code`; None accepts any."""
        stdin, out, err = _text_stream(input.encode()), _text_stream(), _text_stream()
        with mock.patch.multiple(sys, stdin=stdin, stdout=out, stderr=err):
            status = main([f"-chdir={self.folder}", *map(str, arguments)], self.env | (env or {}))
        for stream in (out, err):
            stream.seek(0)
        result = Result(status, out.read(), err.read())
        assert code in (None, status), f"{arguments} exited with {status}:\n{result.out}{result.err}"
        return result

    def fails(self, *arguments, **options):
        """What was printed on standard error, for an exit code of 1."""
        return self(*arguments, code=1, **options).err

    def apply(self, *arguments, **options):
        return self("apply", "-auto-approve", *arguments, **options)

    def listed(self, **options):
        return self("state", "list", **options).out.splitlines()

    @contextlib.contextmanager
    def process(self, *arguments, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        } | options
        with subprocess.Popen([*COMMAND, *arguments], cwd=self.folder, env=self.env, **options) as child:
            try:
                yield child
            finally:
                child.kill()

    @contextlib.contextmanager
    def terminal(self, *arguments):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-c", _ON_TERMINAL, *COMMAND, *arguments]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, stdin=theirs) as child:
            os.close(theirs)
            try:
                yield Screen(child, ours)
            finally:
                child.kill()
                os.close(ours)


class Screen:
    def __init__(self, child, descriptor):
        self.child, self.descriptor = child, descriptor
        self.raw = b""
        self._position = 0

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    def _read(self):
        assert select.select([self.descriptor], [], [], PATIENCE)[0], f"Nothing came after:\n{self.text}"
        try:
            data = os.read(self.descriptor, 65536)
        except OSError:
            data = b""
        self.raw += data
        return data

    def expect(self, text):
        deadline = time.monotonic() + PATIENCE
        while (found := self.text.find(text, self._position)) < 0:
            assert time.monotonic() < deadline and self._read(), f"{text!r} is not in:\n{self.text}"
        self._position = found + len(text)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def finish(self):
        while self._read():
            pass
        return self.child.wait(PATIENCE)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
