"""What the runner needs from a git host. One `Forge` speaks for one repository."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

StatusState = Literal["pending", "success", "failure", "error"]


class ForgeError(Exception):
    """The forge refused or failed. The message never holds a credential."""


class ForgeUnavailable(ForgeError):
    """The forge is down or limits our rate; the same call may work later."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class PullRequest:
    number: int
    state: Literal["open", "closed", "merged"]
    author: str
    head_sha: str
    base_branch: str
    from_fork: bool
    merged_at: datetime | None
    # The commit that the merge left at the tip of the base branch, whichever way it was merged.
    merge_sha: str | None
    url: str


@dataclass(frozen=True)
class Approval:
    """A reviewer's latest verdict, where that is an approval which still stands."""

    reviewer: str
    commit_sha: str
    submitted_at: datetime


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    url: str
    # By the forge's clock, so that it compares with merge and approval times.
    updated_at: datetime


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    url: str


@dataclass(frozen=True)
class GitRemote:
    url: str
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Hint:
    """A webhook, reduced to where to look again."""

    repository: str
    pull_request: int | None = None
    branch: str | None = None


class Forge(Protocol):
    @property
    def comment_limit(self) -> int: ...

    def default_branch(self) -> str: ...

    def git_remote(self) -> GitRemote: ...

    def pull_request(self, number: int) -> PullRequest: ...

    def open_pull_requests(self) -> list[PullRequest]: ...

    def merged_pull_requests(self, branch: str, since: datetime) -> list[PullRequest]:
        """Those merged into `branch` at or after `since`, oldest first."""

    def approvals(self, number: int) -> list[Approval]: ...

    def can_write(self, user: str) -> bool: ...

    def own_comment(self, number: int, marker: str) -> Comment | None:
        """Our comment that starts with `marker`. Another user's copy of the marker does not count."""

    def create_comment(self, number: int, body: str) -> Comment: ...

    def edit_comment(self, comment_id: int, body: str) -> Comment: ...

    def set_status(
        self, sha: str, context: str, state: StatusState, description: str, url: str | None = None
    ) -> None:
        """Shortens `context` and `description` to the forge's limits."""

    def own_open_issue(self, marker: str) -> Issue | None: ...

    def create_issue(self, title: str, body: str) -> Issue: ...

    def edit_issue(self, number: int, title: str, body: str) -> Issue: ...

    def close_issue(self, number: int) -> None: ...
