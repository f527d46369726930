"""Mailgun's domains on loopback, in both regions: `with running_mailgun() as service`."""

import base64
import contextlib
import json
import re
import threading
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import parse_qsl

from tests.support.http_fake import Faults, serving

KEY, GENERATED_PASSWORD = "key-mailgun-4711", "generated-smtp-4711"
_PATH = re.compile(r"(/eu)?/v[34]/domains(?:/([^/]+))?(?:/(tracking)(?:/(open|click))?)?")
_SWITCHES = ("wildcard", "use_automatic_sender_security")
_SETTINGS = {"spam_action", "web_scheme", "smtp_password", *_SWITCHES}
_AT_CREATION = {"name", "dkim_selector", "dkim_key_size", "force_dkim_authority"}


def _message(status, text, **more):
    return status, {}, {"message": text, **more}


def _refusal(status):
    return _message(status, "Domain not found" if status == 404 else "Refused")


class Mailgun:
    def __init__(self):
        # By region and name.
        self.url, self.domains, self.faults = None, {}, Faults(_refusal)
        self._lock = threading.Lock()

    @property
    def env(self):
        return {"MAILGUN_API_URL": self.url, "MAILGUN_EU_API_URL": f"{self.url}/eu", "MAILGUN_API_KEY": KEY}

    def answer(self, call):
        if call.headers["Authorization"] != "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode():
            return 401, {}, b"Forbidden"
        if not (path := _PATH.fullmatch(call.path)):
            return 404, {}, b"404 page not found"
        eu, name, tracking, kind = path.groups()
        region, is_json = "eu" if eu else "us", "json" in call.headers.get("Content-Type", "")
        form = json.loads(call.body) if is_json and call.body else dict(parse_qsl(call.body.decode()))
        operation = f"{call.method} {tracking or ('domain' if name else 'domains')}"

        def serve():
            return (
                self._existing(operation, (region, name.lower()), kind, form)
                if name
                else self._new(region, form)
            )

        with self._lock:
            return self.faults.around(operation, serve, can_lag=operation == "GET domain")

    def add(self, region, name, **form):
        domain = {"name": name, "created_at": format_datetime(datetime.now(UTC), usegmt=True), "open": False}
        domain |= {"click": False, "spam_action": "disabled", "web_scheme": "http", "dkim_selector": "mx"}
        self.domains[region, name] = domain | {"smtp_password": GENERATED_PASSWORD} | form
        return self.domains[region, name]

    def _new(self, region, form):
        if "name" not in form or not form.keys() <= _SETTINGS | _AT_CREATION:
            return _message(400, "Invalid parameters")
        name = form.pop("name").lower()
        if (region, name) in self.domains:
            return _message(400, f"domain {name} already exists")
        reply = _shown(domain := self.add(region, name, **form))
        reply["domain"]["smtp_password"] = domain["smtp_password"]
        return _message(200, "Domain DNS records have been created", **reply)

    def _existing(self, operation, key, kind, form):
        domain = self.domains.get(key)
        if domain is None:
            return _refusal(404)
        if operation == "DELETE domain":
            domain.setdefault("reads_left", 2)
            return _message(200, "Domain will be deleted in the background")
        if operation == "PUT tracking":
            domain[kind] = form["active"] in ("yes", "true")
            return _message(200, "Domain tracking settings have been updated")
        if operation == "GET tracking":
            return 200, {}, {"tracking": {name: {"active": domain[name]} for name in ("open", "click")}}
        if not form.keys() <= _SETTINGS:
            return _message(400, "Invalid parameters")
        domain.update(form)
        if "reads_left" in domain:
            domain["reads_left"] -= 1
            if not domain["reads_left"]:
                del self.domains[key]
        return 200, {}, _shown(domain)


def _shown(domain):
    name, unverified = domain["name"], {"valid": "unknown", "is_active": True, "cached": []}
    sending = [
        ("TXT", name, "v=spf1 include:mail.example.test ~all"),
        ("TXT", f"{domain['dkim_selector']}._domainkey.{name}", "k=rsa; p=AAAA"),
        ("CNAME", f"email.{name}", "mail.example.test"),
    ]
    return {
        "domain": {key: domain[key] for key in ("name", "created_at", "spam_action", "web_scheme")}
        | {key: domain.get(key) == "true" for key in _SWITCHES}
        | {"smtp_login": f"postmaster@{name}", "state": "unverified", "type": "custom"},
        "sending_dns_records": [
            {"record_type": kind, "name": host, "value": value, **unverified} for kind, host, value in sending
        ],
        "receiving_dns_records": [
            {"record_type": "MX", "priority": "10", "value": f"{host}.example.test", **unverified}
            for host in ("mxa", "mxb")
        ],
    }


@contextlib.contextmanager
def running_mailgun():
    service = Mailgun()
    with serving(service.answer) as service.url:
        yield service
