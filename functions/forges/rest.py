"""What GitHub's and Gitea's REST APIs have in common."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import quote

import httpx

from functions.forges import replies
from functions.forges.base import (
    Approval,
    Comment,
    ForgeError,
    GitRemote,
    Issue,
    MergeGroup,
    NotFound,
    PullRequest,
    Remark,
    StatusState,
    Thread,
)
from functions.forges.http import Api, Reply
from functions.forges.replies import M, parse

MAX_PAGES = 200
# GitHub's limits. Gitea takes more, but nobody reads more.
COMMENT_LIMIT = 65_536
_TITLE_LIMIT = 255
_CONTEXT_LIMIT = 255
_DESCRIPTION_LIMIT = 140
_VERDICTS = {"APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED"}


class RestForge(ABC):
    _PAGE_SIZE: ClassVar[dict[str, int]]

    def __init__(self, api: Api, web_url: str, repository: str) -> None:
        self._api = api
        self._repo = f"/repos/{repository}"
        self._git_url = f"{web_url}/{repository}.git"

    @abstractmethod
    def _next_page(self, url: httpx.URL, reply: Reply, seen: int) -> httpx.URL | None: ...

    @abstractmethod
    def _closed_pulls(self, branch: str) -> Iterable[replies.PullRequest]:
        """Most recently updated first. Those into other branches may be among them."""

    @abstractmethod
    def _comments(self, number: int) -> Iterable[replies.Comment]: ...

    @abstractmethod
    def _open_issues_by(self, login: str) -> Iterable[replies.Issue]: ...

    def _find_login(self) -> str:
        return parse(replies.User, self._api.get("/user")).login

    def _head_sha(self, pull: replies.PullRequest) -> str:
        return pull.head.sha

    def _is_fork(self, pull: replies.PullRequest) -> bool:
        return pull.head.repo is None or pull.head.repo != pull.base.repo

    @property
    def comment_limit(self) -> int:
        return COMMENT_LIMIT

    def default_branch(self) -> str:
        return parse(replies.Repository, self._api.get(self._repo)).default_branch

    def git_remote(self) -> GitRemote:
        # GitHub wants this name with an App's token. With any other token, neither forge reads the name.
        return GitRemote(self._git_url, "x-access-token", self._api.credential.token())

    def pull_request(self, number: int) -> PullRequest:
        return self._pull_request(parse(replies.PullRequest, self._api.get(f"{self._repo}/pulls/{number}")))

    def open_pull_requests(self) -> list[PullRequest]:
        pulls = {pull.number: pull for pull in self._list(replies.PullRequest, "/pulls", state="open")}
        return [self._pull_request(pulls[number]) for number in sorted(pulls)]

    def merged_pull_requests(self, branch: str, since: datetime) -> list[PullRequest]:
        merged = {}
        for pull in self._closed_pulls(branch):
            # A merge is an update, if not to the second, so the rest were merged too early.
            if pull.updated_at + timedelta(minutes=1) < since:
                break
            if pull.merged_at and pull.merged_at >= since and pull.base.ref == branch:
                merged[pull.merged_at, pull.number] = pull
        return [self._pull_request(merged[key]) for key in sorted(merged)]

    def approvals(self, number: int) -> list[Approval]:
        verdicts = [
            (review.submitted_at, review)
            for review in self._list(replies.Review, f"/pulls/{number}/reviews")
            if review.user and review.submitted_at and review.state in _VERDICTS
        ]
        standing: dict[str, Approval] = {}
        for submitted_at, review in sorted(verdicts, key=lambda verdict: (verdict[0], verdict[1].id)):
            standing.pop(review.author, None)
            if review.state == "APPROVED" and review.commit_id and not review.dismissed:
                standing[review.author] = Approval(review.author, review.commit_id, submitted_at)
        return list(standing.values())

    def can_write(self, user: str) -> bool:
        try:
            data = self._api.get(f"{self._repo}/collaborators/{quote(user, safe='')}/permission")
        except NotFound:
            return False
        return parse(replies.Permission, data).permission in {"write", "admin", "owner"}

    def own_comment(self, number: int, marker: str) -> Comment | None:
        own = (c for c in self._comments(number) if self._is_own(c, c.body, marker))
        return next(map(_comment, own), None)

    def create_comment(self, number: int, body: str) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        data = self._api.write("POST", path, {"body": _fitting(body)}, repeatable=False)
        return _comment(parse(replies.Comment, data))

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        path = f"{self._repo}/issues/comments/{comment_id}"
        data = self._api.write("PATCH", path, {"body": _fitting(body)}, repeatable=True)
        return _comment(parse(replies.Comment, data))

    def remarks(self, thread: Thread) -> list[Remark]:
        return self._remarks(self._comments(thread.number))

    def remarks_since(self, since: datetime) -> list[Remark]:
        start = (since - timedelta(seconds=1)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return self._remarks(self._list(replies.Comment, "/issues/comments", since=start))

    def reply(self, thread: Thread, body: str) -> None:
        for comment in sorted(self._comments(thread.number), key=lambda comment: -comment.id):
            if not self._is_own(comment, "", ""):
                break
            if (comment.body or "").strip() == body.strip():
                return
        self.create_comment(thread.number, body)

    def acknowledge(self, remark: Remark) -> None:
        path = f"{self._repo}/issues/comments/{remark.id}/reactions"
        self._api.write("POST", path, {"content": "eyes"}, repeatable=True)

    def merge_groups(self) -> list[MergeGroup]:
        return []

    def set_status(
        self, sha: str, context: str, state: StatusState, description: str, url: str | None = None
    ) -> None:
        status = {
            "state": state,
            "context": _status_context(context),
            "description": _shortened(_without_emoji(description), _DESCRIPTION_LIMIT),
        }
        if url:
            status["target_url"] = url
        # Only a context's latest status counts, so a repeat does no harm.
        self._api.write("POST", f"{self._repo}/statuses/{quote(sha, safe='')}", status, repeatable=True)

    def own_open_issue(self, marker: str) -> Issue | None:
        issues = (issue for issue in self._open_issues_by(self._login) if issue.pull_request is None)
        return next((_issue(issue) for issue in issues if self._is_own(issue, issue.body, marker)), None)

    def create_issue(self, title: str, body: str) -> Issue:
        data = self._api.write("POST", f"{self._repo}/issues", _issue_fields(title, body), repeatable=False)
        return _issue(parse(replies.Issue, data))

    def edit_issue(self, number: int, title: str, body: str) -> Issue:
        path = f"{self._repo}/issues/{number}"
        data = self._api.write("PATCH", path, _issue_fields(title, body), repeatable=True)
        return _issue(parse(replies.Issue, data))

    def close_issue(self, number: int) -> None:
        self._api.write("PATCH", f"{self._repo}/issues/{number}", {"state": "closed"}, repeatable=True)

    @cached_property
    def _login(self) -> str:
        return self._find_login()

    def _is_own(self, post: replies.Authored, body: str | None, marker: str) -> bool:
        return (body or "").startswith(marker) and post.author.lower() == self._login.lower()

    def _remarks(self, comments: Iterable[replies.Comment]) -> list[Remark]:
        others = {comment.id: comment for comment in comments if not self._is_own(comment, "", "")}
        return [_remark(others[key]) for key in sorted(others)]

    def _list(self, model: type[M], path: str, **query: str) -> Iterator[M]:
        url = self._api.url(self._repo + path, **query, **self._PAGE_SIZE)
        seen = 0
        for _ in range(MAX_PAGES):
            reply = self._api.send("GET", url, repeatable=True)
            page = parse_list(model, reply.data)
            yield from page
            seen += len(page)
            following = self._next_page(url, reply, seen)
            if following is None:
                return
            url = following
        raise ForgeError(f"The list at {self._repo}{path} has more than {MAX_PAGES} pages.")

    def _pull_request(self, pull: replies.PullRequest) -> PullRequest:
        return PullRequest(
            number=pull.number,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            author=pull.author,
            head_sha=self._head_sha(pull),
            base_branch=pull.base.ref,
            from_fork=self._is_fork(pull),
            merged_at=pull.merged_at,
            # Until the merge, GitHub puts a trial merge in this field.
            merge_sha=pull.merge_commit_sha if pull.merged_at else None,
            url=pull.html_url,
        )


def parse_list(model: type[M], data: Any) -> list[M]:
    if not isinstance(data, list):
        raise ForgeError(f"The forge's reply is not as its API describes (no list of {model.__name__}).")
    return [parse(model, item) for item in data]


def _comment(comment: replies.Comment) -> Comment:
    return Comment(comment.id, comment.body or "", comment.html_url, comment.updated_at)


def _remark(comment: replies.Comment) -> Remark:
    # Only the web address says whether it is on a pull request.
    place = re.search(r"/(pulls?|issues)/(\d+)#[^/]*$", comment.html_url)
    if place is None:
        raise ForgeError(f"The forge does not say where comment {comment.id} is.")
    thread = Thread("issue" if place[1] == "issues" else "pull", int(place[2]))
    edited = comment.updated_at != comment.created_at
    return Remark(thread, comment.id, comment.author, comment.body or "", comment.created_at, edited)


def _issue(issue: replies.Issue) -> Issue:
    return Issue(issue.number, issue.title, issue.body or "", issue.html_url)


def _issue_fields(title: str, body: str) -> dict[str, str]:
    return {"title": _shortened(title, _TITLE_LIMIT), "body": _fitting(body)}


def _fitting(body: str) -> str:
    # Cutting here could drop a destroy from a plan; the writer knows what can go.
    if len(body) > COMMENT_LIMIT:
        raise ForgeError(f"The text has {len(body):,} characters; the limit is {COMMENT_LIMIT:,}.")
    return body


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _without_emoji(text: str) -> str:
    # GitHub refuses a status that holds a character of four bytes.
    return "".join(character if ord(character) <= 0xFFFF else "?" for character in text)


def _status_context(context: str) -> str:
    plain = _without_emoji(context)
    if plain == context and len(context) <= _CONTEXT_LIMIT:
        return context
    # Two stacks must not come to share a status.
    digest = " " + hashlib.sha256(context.encode()).hexdigest()[:8]
    return _shortened(plain, _CONTEXT_LIMIT - len(digest)) + digest
