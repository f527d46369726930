"""Odd deliveries. The contract test covers those that Gitea and the GitHub fake really send."""

import hmac
import json
import subprocess
import sys
from urllib.parse import urlencode

import pytest

from functions.forges.base import Hint
from functions.forges.webhooks import delivery_id, parse_hint, signature_is_valid

# The example in GitHub's manual.
SECRET, BODY = "It's a Secret to Everybody", b"Hello, World!"
DIGEST = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
REPOSITORY = {"repository": {"full_name": "team/infra"}}


@pytest.mark.parametrize(
    ("kind", "header", "prefix"),
    [
        ("github", "X-Hub-Signature-256", "sha256="),
        ("github", "x-hub-signature-256", "sha256="),
        ("gitea", "X-Gitea-Signature", ""),
        ("gitea", "X-Forgejo-Signature", ""),
    ],
)
def test_signatures(kind, header, prefix):
    headers = {header: prefix + DIGEST}
    assert signature_is_valid(kind, SECRET, headers, BODY)
    assert not signature_is_valid(kind, SECRET, headers, BODY + b"\n")
    assert not signature_is_valid(kind, "another", headers, BODY)
    assert not signature_is_valid("gitea" if kind == "github" else "github", SECRET, headers, BODY)
    assert not signature_is_valid(kind, SECRET, {}, BODY)
    for wrong in ("", prefix, prefix + DIGEST[:-1], prefix + "é" * 64):
        assert not signature_is_valid(kind, SECRET, {header: wrong}, BODY)
    assert not signature_is_valid(
        kind, "", {header: prefix + hmac.new(b"", BODY, "sha256").hexdigest()}, BODY
    )


def test_delivery_ids():
    headers = {"X-GitHub-Delivery": "a-1", "x-forgejo-delivery": "b-2"}
    assert [delivery_id(kind, headers) for kind in ("github", "gitea")] == ["a-1", "b-2"]
    assert delivery_id("gitea", {"X-GitHub-Delivery": "a-1"}) is None
    assert [delivery_id("github", {"X-GitHub-Delivery": odd}) for odd in ("", "a\nb", "a" * 65)] == [None] * 3


@pytest.mark.parametrize("kind", ["github", "gitea"])
@pytest.mark.parametrize(
    ("event", "payload", "hint"),
    [
        ("push", {"ref": "refs/heads/a/b"}, Hint("team/infra", branch="a/b")),
        ("push", {"ref": "refs/tags/v1"}, None),
        ("push", {"ref": "refs/heads/a", "deleted": True}, None),
        ("push", {"ref": "refs/heads/a", "after": "0" * 40}, None),
        ("push", {"ref": "refs/heads/a", "repository": None}, None),
        ("push", {"ref": 7}, None),
        ("pull_request", {"action": "edited", "pull_request": {"number": 7}}, Hint("team/infra", 7)),
        ("pull_request", {"action": "reopened", "pull_request": {"number": 7}}, Hint("team/infra", 7)),
        ("pull_request", {"action": "labeled", "pull_request": {"number": 7}}, None),
        ("pull_request", {"action": [], "pull_request": {"number": 7}}, None),
        ("pull_request", {"action": "opened", "pull_request": {"number": True}}, None),
        ("issue_comment", {"action": "edited", "pull_request": {"number": 7}}, None),
        ("status", {"ref": "refs/heads/a"}, None),
        ("ping", {}, None),
    ],
)
def test_hints(kind, event, payload, hint):
    text = json.dumps(REPOSITORY | payload)
    for body in (text, urlencode({"payload": text})):
        assert parse_hint(kind, {f"X-{kind}-Event": event}, body.encode()) == hint


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"payload=", b"[" * 100_000], ids=range(5))
def test_a_body_that_is_no_payload_gives_no_hint(body):
    assert parse_hint("github", {"X-GitHub-Event": "push"}, body) is None


def test_only_the_standard_library_is_imported():
    script = (
        "import sys; old = set(sys.modules); import functions.forges.webhooks; print(*set(sys.modules) - old)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"functions"}
