"""Checking and reading webhook deliveries. Only the standard library, so that a cold start answers in time.

Gitea sends GitHub's headers as well as its own, so the caller's settings say which forge it is.
"""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from functions.forges.base import ForgeKind, Hint, Thread

_VENDORS = {"github": ("github",), "gitea": ("gitea", "forgejo")}
# GitHub says `synchronize` and Gitea `synchronized`. A new base branch comes as `edited`.
_PULL_REQUEST_ACTIONS = ("opened", "reopened", "synchronize", "synchronized", "edited", "closed")
# Gitea has an event for each verdict, and none for a dismissal.
_REVIEW_EVENTS = ("pull_request_review", "pull_request_approved", "pull_request_rejected")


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
    payload = _payload(body)
    repository = _field(payload, "repository", "full_name")
    if not isinstance(repository, str):
        return None
    hint = _hint(event, repository, payload)
    sender = _field(payload, "sender", "login")
    return replace(hint, sender=sender[:255]) if hint and isinstance(sender, str) else hint


def _hint(event: str, repository: str, payload: dict[str, Any]) -> Hint | None:
    action, number = payload.get("action"), _number(payload, "pull_request", "number")
    if event == "push":
        branch = _pushed_branch(payload)
        if branch and not branch.startswith("gh-readonly-queue/"):
            return Hint(repository, branch=branch)
    elif event == "pull_request" and number and action in _PULL_REQUEST_ACTIONS:
        return Hint(repository, pull_request=number)
    elif event in _REVIEW_EVENTS and number and action in ("submitted", "dismissed", "reviewed"):
        if _field(payload, "review", "state") != "commented":
            return Hint(repository, reviewed=number)
    elif event == "issue_comment" and action == "created":
        number = _number(payload, "issue", "number")
        if number and _may_be_command(_field(payload, "comment", "body")):
            is_pull = _field(payload, "issue", "pull_request") is not None
            return Hint(repository, thread=Thread("pull" if is_pull else "issue", number))
    elif event == "merge_group" and action == "checks_requested":
        ref = _field(payload, "merge_group", "head_ref")
        if isinstance(ref, str) and ref:
            return Hint(repository, merge_group=ref.removeprefix("refs/heads/"))
    return None


def _may_be_command(body: object) -> bool:
    # Our own comments name commands too. Asking who we are would take a credential and a request.
    return isinstance(body, str) and "/mergeform" in body.lower() and not body.startswith("<!-- mergeform")


def _number(payload: Any, *path: str) -> int | None:
    number = _field(payload, *path)
    return number if type(number) is int and number > 0 else None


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
