"""DNSimple's zone records on loopback: `with running_dnsimple() as service`, then use `service.env`."""

import contextlib
import itertools
import json
import math
import re
import threading
from datetime import UTC, datetime

from tests.support.http_fake import Faults, serving

ACCOUNT, TOKEN, ZONE = "1010", "dnsimple-token-4711", "example.test"
_PATH = re.compile(r"/v2/([^/]+)/zones/([^/]+)/records(?:/(\d+))?")
_EDITABLE = {"name", "content", "ttl", "priority", "regions"}
_LIMITS = {"X-RateLimit-Limit": 2400, "X-RateLimit-Remaining": 2399, "X-RateLimit-Reset": 1700000000}


def _failure(status, message, **more):
    return status, {}, {"message": message, **more}


def _refusal(status):
    return _failure(status, "Record `0` not found" if status == 404 else "Refused")


class Dnsimple:
    def __init__(self):
        self.url, self.records, self.faults = None, {}, Faults(_refusal)
        self._lock, self._ids = threading.Lock(), itertools.count(1)

    @property
    def env(self):
        return {"DNSIMPLE_API_URL": self.url, "DNSIMPLE_TOKEN": TOKEN, "DNSIMPLE_ACCOUNT": ACCOUNT}

    def answer(self, call):
        if not (path := _PATH.fullmatch(call.path)):
            return 404, {}, b"<html>Not found</html>"
        account, zone, number = path.groups()
        if call.headers["Authorization"] != f"Bearer {TOKEN}" or account != ACCOUNT:
            return _failure(401, "Authentication failed")
        if zone != ZONE:
            return _failure(404, f"Zone `{zone}` not found")
        operation = f"{call.method} {'record' if number else 'records'}"
        serve = (lambda: self._one(call, int(number))) if number else (lambda: self._many(call))
        with self._lock:
            return self.faults.around(operation, serve, can_lag=operation == "GET record")

    def add(self, **given):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        record = {"id": next(self._ids), "zone_id": ZONE, "parent_id": None, "ttl": 3600, "priority": None}
        record |= {"regions": ["global"], "system_record": False, "created_at": now, "updated_at": now}
        self.records[record["id"]] = _normalized(record | given)
        return self.records[record["id"]]

    def _many(self, call):
        if call.method == "GET":
            filters = {name: call.query[name] for name in ("name", "type") if name in call.query}
            found = [it for it in self.records.values() if filters.items() <= it.items()]
            page, size = (
                int(call.query.get("page", 1)),
                self.faults.page_size or int(call.query.get("per_page", 30)),
            )
            paging = {"current_page": page, "per_page": size, "total_entries": len(found)}
            paging["total_pages"] = max(math.ceil(len(found) / size), 1)
            return 200, _LIMITS, {"data": found[(page - 1) * size : page * size], "pagination": paging}
        body = json.loads(call.body)
        if not body.get("content") or not {"name", "type"} <= body.keys() <= _EDITABLE | {"type"}:
            return _failure(400, "Validation failed", errors={"content": ["can't be blank"]})
        same = {name: _normalized(body)[name] for name in ("name", "type", "content")}
        if any(same.items() <= it.items() for it in self.records.values()):
            return _failure(400, "Zone record already exists", errors=None)
        return 201, _LIMITS, {"data": self.add(**body)}

    def _one(self, call, number):
        if number not in self.records:
            return _failure(404, f"Record `{number}` not found")
        if call.method == "DELETE":
            del self.records[number]
            return 204, _LIMITS, None
        if call.method == "PATCH":
            if not (body := json.loads(call.body)).keys() <= _EDITABLE:
                return _failure(400, "Validation failed")
            self.records[number] = _normalized(self.records[number] | body)
        return 200, _LIMITS, {"data": self.records[number]}


def _normalized(record):
    content = record["content"]
    if record["type"] == "TXT" and not content.startswith('"'):
        content = f'"{content}"'
    return record | {"name": record["name"].lower(), "content": content}


@contextlib.contextmanager
def running_dnsimple():
    service = Dnsimple()
    with serving(service.answer) as service.url:
        yield service
