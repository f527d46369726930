"""Checking and reading webhook deliveries. Only the standard library, so that a cold start answers in time.

Gitea sends GitHub's headers as well as its own, so the caller's settings say which forge it is.
"""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from functions.forges.base import ForgeKind, Hint

_VENDORS = {"github": ("github",), "gitea": ("gitea", "forgejo")}
# GitHub says `synchronize` and Gitea `synchronized`. A new base branch comes as `edited`.
_PULL_REQUEST_ACTIONS = ("opened", "reopened", "synchronize", "synchronized", "edited", "closed")


def signature_is_valid(kind: ForgeKind, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if not secret:
        return False
    expected = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    if kind == "github":
        expected, given = f"sha256={expected}", _header(headers, "x-hub-signature-256")
    else:
        given = _vendor_header(kind, headers, "signature")
    return given.isascii() and hmac.compare_digest(expected, given)


def delivery_id(kind: ForgeKind, headers: Mapping[str, str]) -> str | None:
    # The signature does not cover headers, and this one ends up in keys and logs.
    given = _vendor_header(kind, headers, "delivery")
    return given if re.fullmatch(r"[0-9A-Za-z_-]{1,64}", given) else None


def parse_hint(kind: ForgeKind, headers: Mapping[str, str], body: bytes) -> Hint | None:
    """Where to look again, or None if the delivery gives no reason to."""
    event = _vendor_header(kind, headers, "event")
    if event not in ("push", "pull_request"):
        return None
    payload = _payload(body)
    repository = _field(payload, "repository", "full_name")
    if not isinstance(repository, str):
        return None
    if event == "push":
        branch = _pushed_branch(payload)
        return Hint(repository, branch=branch) if branch else None
    number = _field(payload, "pull_request", "number")
    if type(number) is not int or number < 1 or payload.get("action") not in _PULL_REQUEST_ACTIONS:
        return None
    return Hint(repository, pull_request=number)


def _pushed_branch(payload: dict[str, Any]) -> str | None:
    ref, after = payload.get("ref"), payload.get("after")
    deleted = payload.get("deleted") is True or (isinstance(after, str) and set(after) == {"0"})
    if deleted or not isinstance(ref, str) or not ref.startswith("refs/heads/"):
        return None
    return ref.removeprefix("refs/heads/")


def _payload(body: bytes) -> Any:
    try:
        # GitHub's form for a new webhook starts out on this content type.
        if body.startswith(b"payload="):
            return json.loads(parse_qs(body.decode()).get("payload", [""])[0])
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _field(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _vendor_header(kind: ForgeKind, headers: Mapping[str, str], name: str) -> str:
    return next(filter(None, (_header(headers, f"x-{vendor}-{name}") for vendor in _VENDORS[kind])), "")


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")
