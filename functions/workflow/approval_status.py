"""The status that says whether an open pull request has the approvals that its apply will ask for."""

from functions.forges.base import PullRequest
from functions.reports import comments
from functions.stores.models import Review
from functions.workflow.admission import Admission
from functions.workflow.approvals import needs_approvals, postings_of, reviewed_pull, writers_approvals
from functions.workflow.ports import require_blob
from functions.workflow.run import Run


def update_approval_status(run: Run, pull: PullRequest, shown: int | None = None) -> int:
    """Returns how many are missing. GitHub takes only so many statuses, so it is not told `shown` again."""
    postings = postings_of(run.records, run.repository, pull)
    if not postings:
        return 0
    latest, lacking = postings[-1], 0
    stacks = [stack for stack in latest.reviews if needs_approvals([latest], stack)]
    approvals = writers_approvals(run.forge, pull) if stacks else []
    for stack in stacks:
        review = Review.decode(require_blob(run.blobs, latest.reviews[stack]))
        admission = Admission(run.blobs, 0, [reviewed_pull(pull, postings, approvals, stack)])
        lacking = max(lacking, admission.judge(review).lacking)
    if lacking != shown:
        run.forge.set_status(
            pull.head_sha, comments.APPROVAL_CONTEXT, *comments.approval_verdict(lacking, bool(stacks))
        )
    return lacking
