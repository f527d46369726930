"""The GitHub fake's REST operations, by their names in GitHub's description."""

import secrets
import time
from dataclasses import dataclass

from tests.support.github_state import GitHubRepository, account, timestamp

OPERATIONS = {}


class Refusal(Exception):
    def __init__(self, status, message, detail=None, headers=None):
        self.status, self.headers = status, headers or {}
        self.fields = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        if detail:
            self.fields["errors"] = [{"code": "custom", "message": detail}]


@dataclass
class Grant:
    """What a token may do. None means whatever its user may."""

    login: str
    repositories: list | None = None
    permissions: dict | None = None
    expires: float = float("inf")

    def require(self, permission):
        name, level = permission.split(":")
        if self.permissions is not None and self.permissions.get(name) not in (level, "write"):
            raise Refusal(403, "Resource not accessible by integration")


@dataclass
class Call:
    github: object
    grant: Grant | None
    repository: GitHubRepository | None
    arguments: dict
    body: dict | None

    def pull(self):
        return _found(self.repository.pulls.get(self.arguments["pull_number"]))

    def thread(self):
        number = self.arguments["issue_number"]
        _found(self.repository.pulls.get(number) or self.repository.issues.get(number))
        return number


def operation(name, needs=None, status=200):
    def register(function):
        OPERATIONS[name] = (function, needs, status)
        return function

    return register


def _found(thing):
    if not thing:
        raise Refusal(404, "Not Found")
    return thing


def _limit(fields, **limits):
    for name, limit in limits.items():
        if len(fields.get(name) or "") > limit:
            raise Refusal(422, "Validation Failed", f"{name} is too long (maximum is {limit} characters)")


@operation("apps/get-repo-installation")
def get_installation(call):
    app = call.github.app
    _found(call.repository.name in app.repositories)
    return {"id": app.installation, "app_id": app.id, "app_slug": app.slug, "permissions": app.permissions}


@operation("apps/create-installation-access-token", status=201)
def create_token(call):
    app = call.github.app
    _found(call.arguments["installation_id"] == app.installation)
    repositories = call.body.get("repositories", app.repositories)
    permissions = call.body.get("permissions", app.permissions)
    if not set(repositories) <= set(app.repositories):
        raise Refusal(422, "There is at least one repository that is not accessible to the installation.")
    if any(app.permissions.get(name) not in (level, "write") for name, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    token = f"ghs_{app.id}_{secrets.token_urlsafe(200)}"
    grant = Grant(f"{app.slug}[bot]", repositories, permissions, time.time() + app.token_seconds)
    call.github.grants[token] = grant
    return {"token": token, "expires_at": timestamp(grant.expires), "permissions": permissions}


@operation("users/get-authenticated")
def get_user(call):
    if call.grant.permissions is not None:
        raise Refusal(403, "Resource not accessible by integration")
    return {**account(call.grant.login), "user_view_type": "private"}


@operation("repos/get", "metadata:read")
def get_repository(call):
    return call.repository.fields()


@operation("repos/get-collaborator-permission-level", "metadata:read")
def get_permission(call):
    login = call.arguments["username"]
    _found(login in call.github.users)
    role = call.repository.roles.get(login, "none")
    return {"permission": {"maintain": "write", "triage": "read"}.get(role, role), "role_name": role}


@operation("pulls/get", "pull_requests:read")
def get_pull(call):
    return {**call.repository.pull_fields(call.pull()), "merged": call.pull().merged_at is not None}


@operation("pulls/list", "pull_requests:read")
def list_pulls(call):
    asked = {"state": "open", "sort": "created", **call.arguments}
    pulls = [
        pull
        for pull in call.repository.pulls.values()
        if asked["state"] in (pull.state, "all") and asked.get("base", pull.base) == pull.base
    ]
    if asked["sort"] == "updated":
        pulls.sort(key=lambda pull: pull.updated_at)
    if asked.get("direction", "desc" if asked["sort"] == "created" else "asc") == "desc":
        pulls.reverse()
    return [call.repository.pull_fields(pull) for pull in pulls]


@operation("pulls/list-reviews", "pull_requests:read")
def list_reviews(call):
    return call.pull().reviews


@operation("issues/list-comments", "pull_requests:read")
def list_comments(call):
    return call.repository.comments.get(call.thread(), [])


@operation("issues/create-comment", "pull_requests:write", 201)
def create_comment(call):
    _limit(call.body, body=65_536)
    return call.repository.add_comment(call.thread(), call.grant.login, call.body["body"])


@operation("issues/update-comment", "pull_requests:write")
def update_comment(call):
    _limit(call.body, body=65_536)
    comments = {c["id"]: c for thread in call.repository.comments.values() for c in thread}
    comment = _found(comments.get(call.arguments["comment_id"]))
    comment.update(body=call.body["body"], updated_at=timestamp())
    return comment


@operation("repos/create-commit-status", "statuses:write", 201)
def create_status(call):
    _limit(call.body, description=140, context=255)
    status, sha = {"context": "default", "description": None, **call.body}, call.arguments["sha"]
    if any(ord(character) > 0xFFFF for character in f"{status['context']}{status['description']}"):
        raise Refusal(422, "Validation Failed", "description doesn't accept 4-byte Unicode")
    if sha not in call.repository.bare.git("rev-list", "--all").split():
        raise Refusal(422, f"No commit found for SHA: {sha}")
    earlier = [(commit, other["context"].lower()) for commit, other in call.repository.statuses]
    if earlier.count((sha, status["context"].lower())) >= 1000:
        raise Refusal(
            422, "Validation Failed", "This SHA and context has reached the maximum number of statuses."
        )
    call.repository.statuses.append((sha, status))
    return status


@operation("issues/list-for-repo", "issues:read")
def list_issues(call):
    # Every pull request is an issue too.
    pulls = [
        {
            "number": p.number,
            "user": account(p.author),
            "title": p.title,
            "state": p.state,
            "pull_request": {},
        }
        for p in call.repository.pulls.values()
    ]
    return [
        issue
        for issue in sorted([*call.repository.issues.values(), *pulls], key=lambda issue: -issue["number"])
        if call.arguments.get("state", "open") in (issue["state"], "all")
        and call.arguments.get("creator") in (issue["user"]["login"], None)
    ]


@operation("issues/create", "issues:write", 201)
def create_issue(call):
    _limit(call.body, title=256, body=65_536)
    return call.repository.add_issue(call.grant.login, call.body["title"], call.body.get("body"))


@operation("issues/update", "issues:write")
def update_issue(call):
    _limit(call.body, title=256, body=65_536)
    issue = _found(call.repository.issues.get(call.arguments["issue_number"]))
    issue.update(call.body)
    return issue
