"""What the runner stores about stacks and pull requests."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from functions.reports.model import Problem, StackReport
from functions.stores.access import Access
from functions.stores.base import Model, Record, Versioned


class Stack(Model):
    """A root module with its inputs. `name` and `workspace` say which state it has."""

    name: str
    path: str
    branch: str
    workspace: str = "default"
    var_files: tuple[str, ...] = ()
    variables: dict[str, Any] = {}
    required_approvals: int = 0
    # Ids of the stacks that apply before it.
    depends_on: tuple[str, ...] = ()
    access: Access = Access()

    @property
    def id(self) -> str:
        return self.name if self.workspace == "default" else f"{self.name}@{self.workspace}"


# What a configuration asked of its files, with the path from the repository's top.
Question = tuple[Literal["read", "names", "kind"], str]


class Delivery(Record):
    KIND = "delivery"
    KEEP_DAYS = 8


class Lease(Record):
    KIND = "lease"
    KEEP_DAYS = 1

    until: datetime


class ReviewKey(Record):
    KIND = "key"

    key: str = Field(repr=False)


class PullRecord(Record):
    """Which run speaks for a pull request."""

    KIND = "pull"
    KEEP_DAYS = 400

    run: str
    head: str
    branch: str
    base: str | None
    started_at: datetime
    finished: bool = False


class Posting(Record):
    """A plan comment that stood on an open pull request. Named NUMBER/HEAD/RUN."""

    KIND = "posting"
    KEEP_DAYS = 400

    branch: str
    # By the forge's clock.
    posted_at: datetime
    # Forges count whole seconds, so times alone cannot show that these came first.
    earlier_approvals: tuple[tuple[str, datetime], ...]
    # Breaks ties within one second.
    recorded_at: datetime
    # By stack id, the key of its Review.
    reviews: dict[str, str]
    # By stack id, as the settings stood then. The pull request itself may lower them.
    required_approvals: dict[str, int]


class Attempt(Model):
    """One look at a stack on its branch."""

    commit: str
    stack: Stack
    observed_at: datetime
    # The merged pull requests that concern the stack, each with the key of the Review that counts, if any.
    pulls: tuple[tuple[int, str | None], ...] = ()
    # Every recently merged pull request that `commit` holds.
    included: tuple[int, ...] = ()
    # None when not known, or too many to keep.
    questions: tuple[Question, ...] | None = None


class Applying(Model):
    attempt: Attempt
    run: str
    # The prefix of the plan and the source in the bucket.
    folder: str
    active_at: datetime


class StackRecord(Record):
    KIND = "stack"

    branch: str
    # Pull requests merged before `since`, and those in `spent`, authorise nothing any more.
    since: datetime
    spent: tuple[int, ...] = ()
    applied: str | None = None
    last: Attempt | None = None
    outcome: Literal["applied", "held", "error", "failed", "removed"] | None = None
    settled_at: datetime | None = None
    applying: Applying | None = None
    # How many applies have begun, so that a drift check can tell that one ran meanwhile.
    applies: int = 0
    # How many objects the state had when last seen.
    resources: int | None = None
    state_location: str | None = None
    # The key of a Notice that the forge has yet to get, and a digest of the latest one.
    unreported: str | None = None
    notice_digest: str | None = None


class OutcomeRecord(Record):
    """What a merged pull request's comment says of one stack. Named NUMBER/STACK."""

    KIND = "outcome"
    KEEP_DAYS = 400

    notice: str


class Notice(Versioned):
    commit: str
    pulls: tuple[int, ...]
    report: StackReport


class JobStack(Model):
    id: str
    # None for a stack that the branch no longer has.
    stack: Stack | None
    # Planned only to learn whether it reads one of the changed files.
    tentative: bool = False


class Job(Versioned):
    """What a run's first step found to do."""

    repository: str
    commit: str
    branch: str
    base: str | None = None
    stacks: tuple[JobStack, ...] = ()
    # Reports that need no planner, and remarks in Markdown.
    reports: tuple[StackReport, ...] = ()
    notes: tuple[str, ...] = ()
    # For drift: each stack's `applies` when the check began.
    applies: dict[str, int] = {}


class Evaluation(Versioned):
    """The planner's answer. Without problems, a plan file lies beside it."""

    problems: tuple[Problem, ...] = ()
    questions: tuple[Question, ...] = ()


class Section(Versioned):
    """A stack's part of a plan comment. It has no report if the pull request does not touch the stack."""

    report: StackReport | None
    review: str | None = None


class Review(Versioned):
    """By address, a keyed hash of each aspect of a change."""

    changes: dict[str, dict[str, str]]
