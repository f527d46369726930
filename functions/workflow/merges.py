"""The pull requests merged since a stack was last applied, and what was reviewed in them."""

from dataclasses import dataclass, field

from functions.forges.base import PullRequest
from functions.stores.models import ReviewedPull, Stack, StackRecord
from functions.workflow.approvals import (
    needs_approvals,
    postings_of,
    reviewed_pull,
    shortcoming,
    writers_approvals,
)
from functions.workflow.checkout import Checkout
from functions.workflow.inventory import Touch
from functions.workflow.run import Run


@dataclass
class Merges:
    # As in `Attempt`.
    pulls: list[ReviewedPull] = field(default_factory=list)
    included: list[int] = field(default_factory=list)
    # Why a pull request authorises nothing, in Markdown.
    notes: list[str] = field(default_factory=list)
    # False if the forge or a plan run may still be catching up with the branch.
    settled: bool = False


def merges_since(run: Run, checkout: Checkout, record: StackRecord, stack: Stack) -> Merges:
    git, tip = checkout.git, checkout.tip(stack.branch)
    merges, plans_posted = Merges(), True
    for pull in run.forge.merged_pull_requests(stack.branch, record.since):
        if pull.merge_sha is None or not git.is_ancestor(pull.merge_sha, tip):
            continue
        merges.included.append(pull.number)
        merges.settled |= pull.merge_sha == tip
        if pull.number in record.spent or (
            record.applied and _holds(checkout, record.applied, pull.merge_sha)
        ):
            continue
        postings = postings_of(run.records, run.repository, pull)
        named = any(stack.id in posting.reviews or stack.id in posting.waiting for posting in postings)
        if not named and not _touches(checkout, pull, stack):
            continue
        plans_posted &= bool(postings)
        asked = stack.asks_for_approvals or needs_approvals(postings, stack.id)
        approvals = writers_approvals(run.forge, pull) if asked else []
        reviewed = reviewed_pull(pull, postings, approvals, stack.id)
        merges.pulls.append(reviewed)
        # On GitLab, a bare number would name an issue.
        link = f"[#{pull.number}]({pull.url})"
        if postings and stack.id in postings[-1].waiting:
            merges.notes.append(f"In {link}, this stack's plan waited for an upstream output.")
        elif reason := shortcoming(reviewed, postings, approvals, stack.required_approvals):
            merges.notes.append(f"{link} {reason}.")
    merges.settled &= plans_posted
    return merges


def _holds(checkout: Checkout, commit: str, ancestor: str) -> bool:
    return checkout.git.has_commit(commit) and checkout.git.is_ancestor(ancestor, commit)


def _touches(checkout: Checkout, pull: PullRequest, stack: Stack) -> bool:
    """This only picks who hears of a hold, so the last commit of a rebase may stand for all of it."""
    assert pull.merge_sha is not None
    parents = checkout.git.parents(pull.merge_sha)
    return not parents or checkout.at(pull.merge_sha).touch(stack, checkout.at(parents[0])) is Touch.YES
