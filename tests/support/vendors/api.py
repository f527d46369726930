"""What the vendors' fakes share: routing, refusals, and a record of calls that they cannot answer."""

import json
import re
import threading
import traceback
from datetime import UTC, datetime


class Refusal(Exception):
    """An error that the vendor documents. The arguments are the status and the reply's body."""


def route(method, path, status=200):
    """Marks a handler. It gets the JSON body, if there is one, and then each `*` of `path`."""

    def mark(handler):
        handler.route = method, re.compile(path.replace("*", "([^/]+)")), status
        return handler

    return mark


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Api:
    def __init__(self):
        self._lock = threading.Lock()
        # A provider may swallow an error, so tests look here.
        self.surprises = []

    def __call__(self, call):
        with self._lock:
            try:
                status, data = self.serve(call)
            except Refusal as refusal:
                status, data = refusal.args
            except Exception:
                self.surprises.append(f"{call.method} {call.path}\n{traceback.format_exc()}")
                # Providers would retry a 500 for minutes.
                status, data = 400, {"message": self.surprises[-1]}
            return status, {}, json.dumps(data).encode() if data is not None else None

    def authenticate(self, headers):
        raise NotImplementedError

    def serve(self, call):
        self.authenticate(call.headers)
        for handler in vars(type(self)).values():
            method, path, status = getattr(handler, "route", (None, None, None))
            if method == call.method and (found := path.fullmatch(call.path)):
                body = [json.loads(call.body)] if method in ("POST", "PUT", "PATCH") else []
                return status, handler(self, *body, *found.groups())
        raise LookupError("The fake has no such operation.")
