"""The DNS records of one zone, after Cloudflare's description of API v4."""

import uuid

from tests.support.vendors.api import Api, Refusal, now, route

HOST = "api.cloudflare.com"
TOKEN = "made-up-cloudflare-token".ljust(40, "0")
ZONE_ID, ZONE = "0123456789abcdef" * 2, "example.com"
_RECORDS = "/client/v4/zones/*/dns_records"
_AUTOMATIC_TTL = 1


def _refusal(status, code, message):
    errors = [{"code": code, "message": message}]
    return Refusal(status, {"success": False, "errors": errors, "messages": [], "result": None})


def _success(result):
    return {"success": True, "errors": [], "messages": [], "result": result}


class Cloudflare(Api):
    def __init__(self):
        super().__init__()
        self.records = {}

    def authenticate(self, headers):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            raise _refusal(403, 10000, "Authentication error")

    @route("POST", _RECORDS)
    def create(self, body, zone):
        blank = {"id": uuid.uuid4().hex, "ttl": _AUTOMATIC_TTL, "proxied": False, "created_on": now()}
        return self._store(zone, blank | {"meta": {"auto_added": False}, "settings": {}, "tags": []}, body)

    @route("GET", f"{_RECORDS}/*")
    def read(self, zone, identifier):
        if zone != ZONE_ID or identifier not in self.records:
            raise _refusal(404, 81044, "Record does not exist.")
        return _success(self.records[identifier])

    @route("PATCH", f"{_RECORDS}/*")
    def edit(self, body, zone, identifier):
        return self._store(zone, self.read(zone, identifier)["result"], body)

    @route("DELETE", f"{_RECORDS}/*")
    def delete(self, zone, identifier):
        self.read(zone, identifier)
        return _success({"id": self.records.pop(identifier)["id"]})

    def _store(self, zone, before, body):
        if zone != ZONE_ID:
            raise _refusal(404, 7003, "No route for that zone.")
        record = before | {it: body[it] for it in ("type", "name", "content", "ttl", "proxied") if it in body}
        if not {"type", "name", "content"} <= set(record):
            raise _refusal(400, 1004, "DNS Validation Error")
        if record["ttl"] != _AUTOMATIC_TTL and not 60 <= record["ttl"] <= 86400:
            raise _refusal(400, 9021, "TTL must be between 60 and 86400 seconds, or 1 for Automatic.")
        if not f".{record['name']}".endswith(f".{ZONE}"):
            record["name"] += f".{ZONE}"
        record |= {"proxiable": record["type"] in ("A", "AAAA", "CNAME"), "modified_on": now()}
        self.records[record["id"]] = record
        return _success(record)
