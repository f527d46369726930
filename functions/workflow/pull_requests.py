"""A pull request's plan: `begin` claims it, and `finish` posts if this run still speaks for it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from engine.diagnostics import DiagnosticError
from functions.forges.base import (
    Comment,
    ForgeError,
    ForgeUnavailable,
    MergeConflict,
    PullRequest,
    RepositoryRefused,
    StatusState,
    Thread,
)
from functions.reports import advice, comments
from functions.reports.model import PlanSummary, Problem
from functions.reports.sections import problems
from functions.reports.summary import problems_from
from functions.stores.jobs import Job
from functions.stores.models import Posting, PullRecord, Review, Summary
from functions.stores.orders import ThreadRecord
from functions.workflow import keys
from functions.workflow.approval_status import update_approval_status
from functions.workflow.boards import comment_turn, last_remark, write_comment
from functions.workflow.checkout import Checkout, open_checkout
from functions.workflow.history import note
from functions.workflow.inventory import Inventory, Touch
from functions.workflow.messages import Message, Trigger
from functions.workflow.planning import PlanningRun
from functions.workflow.ports import read_document
from functions.workflow.run import Busy, logger
from functions.workflow.selection import Selection, select
from functions.workflow.source import Source
from functions.workflow.staleness import Moves, is_running


class PullRequestRun(PlanningRun):
    KIND = "plan"

    @property
    def number(self) -> int:
        return self.message.trigger.number

    def begin(self) -> Message:
        if self.message.trigger.only == "approvals":
            return self._update_approvals()
        # Read before the forge is, so that of two claims the one that stands saw the newer head.
        earlier = self._claim()
        pull = self.forge.pull_request(self.number)
        if pull.state != "open":
            return self._end(pull, earlier)
        if pull.from_fork and not self._is_allowed(pull):
            self._take_claim(earlier, pull)
            return self._refuse(
                pull.head_sha, "failure", "A fork waits for a writer's word", advice.fork(pull.head_sha)
            )
        try:
            with open_checkout(self.services, self.forge) as checkout:
                return self._prepare(checkout, pull, earlier)
        except RepositoryRefused as refusal:
            self._take_claim(self._claim(), pull)
            found = [Problem(summary="The repository cannot be read", text=str(refusal))]
            return self._refuse(pull.head_sha, "failure", found[0].summary, problems(found, 9000))

    def _end(self, pull: PullRequest, earlier: PullRecord | None) -> Message:
        if earlier and earlier.run == self.message.run:
            self._stand_down(earlier.head, earlier)
        posting = self._last_posting(earlier)
        # Closing one that was applied before its merge frees its stacks.
        if pull.state == "merged" or (posting and posting.early):
            actor = self.message.trigger.actor
            trigger = Trigger(kind="branch", repository=self.repository, branch=pull.base_branch, actor=actor)
            self.services.launcher.start(trigger, f"{pull.state} {self.number} at {pull.head_sha}")
        return self.message.done()

    def _is_allowed(self, pull: PullRequest) -> bool:
        thread = self.records.get(ThreadRecord, self.repository, str(Thread("pull", self.number)))
        return thread is not None and thread.allowed == pull.head_sha

    def _update_approvals(self) -> Message:
        with self.exclusive(comment_turn(self.number)):
            claim = self._claim()
            # A plan under way sets the status when it posts.
            if claim and claim.finished and (posting := self._last_posting(claim)):
                pull = self.forge.pull_request(self.number)
                if (
                    pull.state == "open"
                    and pull.head_sha == claim.head
                    and (posting.guarded or any(posting.required_approvals.values()))
                ):
                    self.records.save(claim.changed(awaits_approval=update_approval_status(self, pull)))
        return self.message.done()

    def _prepare(self, checkout: Checkout, pull: PullRequest, earlier: PullRecord | None) -> Message:
        head, branch, moves = pull.head_sha, pull.base_branch, Moves(self)
        base = checkout.tip(branch)
        if checkout.git.fetch_pull_request(self.number) != head:
            raise Busy("the forge is still taking in a push")
        # Another run's claim on this very head, with no state having moved since.
        other = None
        if earlier and earlier.run != self.message.run and (earlier.head, earlier.branch) == (head, branch):
            other = earlier if earlier.seen == moves.of(earlier.seen) else None
        if other and other.base == base and is_running(other, self.services.now()):
            return self.message.done()
        try:
            merged = Inventory(Source(checkout.git.merged_tree(base, head)))
        except MergeConflict as conflict:
            self._take_claim(earlier, pull, base)
            return self._refuse(
                head, "failure", "Conflicts", comments.conflict_reason(branch, conflict.paths)
            )
        selection = select(checkout, branch, merged, moves.records)
        if (
            self.message.trigger.only == "stale"
            and other
            and _still_holds(checkout, other, merged, selection)
        ):
            self.records.save(other.changed(base=base))
            return self.message.done()
        self._take_claim(earlier, pull, base, selection.digest, moves.of(selection.rests_on))
        self.forge.set_status(head, comments.PLAN_CONTEXT, "pending", "Planning")
        actor = self.message.trigger.actor or pull.author
        job = Job(
            repository=self.repository,
            started_at=self.services.now(),
            actor=actor,
            commit=head,
            branch=branch,
            base=base,
        )
        try:
            return self.start_job(self.prepare_job(checkout, merged, selection, moves.records, job))
        except DiagnosticError as failure:
            found = problems_from(failure.diagnostics)
            return self._refuse(head, "failure", "The repository is too large", problems(found, 9000))

    def earlier_review(self, stack: str) -> Review | None:
        posting = self._last_posting(self._claim())
        if posting is None:
            return None
        key = posting.reviews.get(stack)
        return read_document(self.blobs, Review, key) if key else Review(changes={})

    def finish(self) -> Message:
        job = self.job
        reports, reviews = self.gather()
        assert job.base is not None
        posting = self._last_posting(self._claim())
        dropped = sorted(posting.reviews.keys() - {report.stack for report in reports}) if posting else []
        early = any(entry.stack and entry.stack.apply_before_merge for entry in job.stacks)
        summary = PlanSummary(
            reports=tuple(reports),
            notes=(*job.notes, *(advice.no_longer_touched(stack) for stack in dropped)),
            head=job.commit,
            branch=job.branch,
            base=job.base,
            early=early,
        )
        return self._publish(job.commit, summary, *comments.plan_verdict(reports), reviews)

    def abort(self) -> None:
        if self.message.trigger.only == "approvals":
            return
        claim, pull = self._claim(), self.forge.pull_request(self.number)
        if claim and claim.run == self.message.run and not claim.finished:
            head = claim.head
        elif pull.state == "open" and not (claim and claim.head == pull.head_sha):
            self._take_claim(claim, pull)
            head = pull.head_sha
        else:
            return
        reason = f"{problems([self.crash], 9000)}\n\nTo try again, comment `/mergeform plan`."
        try:
            self._refuse(head, "error", "The run did not finish", reason)
        except ForgeUnavailable:
            raise
        except ForgeError:
            # Commenting may be what failed in the first place.
            logger.exception("Could not comment")
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "The run did not finish")
            if (claim := self._claim()) and claim.run == self.message.run:
                self.records.save(claim.changed(finished=True, failures=claim.failures + 1))

    def _claim(self) -> PullRecord | None:
        return self.records.get(PullRecord, self.repository, str(self.number))

    def _last_posting(self, claim: PullRecord | None) -> Posting | None:
        return self.records.get(Posting, self.repository, claim.posting) if claim and claim.posting else None

    def _take_claim(
        self,
        earlier: PullRecord | None,
        pull: PullRequest,
        base: str | None = None,
        selection: str = "",
        seen: Mapping[str, int] | None = None,
    ) -> None:
        if earlier and not earlier.finished and earlier.head != pull.head_sha:
            # The run that we displace may never get to end its status.
            self.forge.set_status(
                earlier.head, comments.PLAN_CONTEXT, "error", "Superseded by a newer commit"
            )
        claim = PullRecord(
            repository=self.repository,
            name=str(self.number),
            revision=earlier.revision if earlier else None,
            run=self.message.run,
            head=pull.head_sha,
            branch=pull.base_branch,
            base=base,
            started_at=self.services.now(),
            selection=selection,
            seen=dict(seen or {}),
            summary=earlier.summary if earlier else None,
            posting=earlier.posting if earlier else None,
            failures=earlier.failures if earlier and earlier.head == pull.head_sha else 0,
        )
        self.records.save(claim)

    def _refuse(self, head: str, state: StatusState, description: str, reason: str) -> Message:
        answer = self._publish(head, PlanSummary(refusal=reason), state, description, None)
        where: dict[str, Any] = {"commit": head, "pulls": (self.number,), "summary": description}
        note(self, "plan", "refused" if state == "failure" else "error", self.services.now(), **where)
        return answer

    def _publish(
        self,
        head: str,
        summary: PlanSummary,
        state: StatusState,
        description: str,
        reviews: dict[str, str] | None,
    ) -> Message:
        """`reviews` is None where nothing was planned."""
        with self.exclusive(comment_turn(self.number)):
            claim = self._claim()
            assert claim is not None
            if claim.run != self.message.run or not self._as_claimed(claim):
                self._stand_down(head, claim)
                return self.message.done()
            key = keys.summary(self.repository, self.message.run)
            self.blobs.put(key, Summary(plan=summary).encode())
            comment = write_comment(self, self.number, summary)
            claim = claim.changed(
                finished=True, summary=key, failures=(claim.failures + 1) * (state == "error")
            )
            # Only if the pull request is still open now, which proves that the comment came before any merge.
            if pull := self._as_claimed(claim):
                posting = self._record_posting(pull, comment, summary, reviews)
                if reviews is not None:
                    claim = claim.changed(posting=posting.name)
                    if self.job.approval_status:
                        claim = claim.changed(awaits_approval=update_approval_status(self, pull))
            self.forge.set_status(head, comments.PLAN_CONTEXT, state, description, comment.url)
            self.records.save(claim)
        return self.message.done()

    def _as_claimed(self, claim: PullRecord) -> PullRequest | None:
        pull = self.forge.pull_request(self.number)
        return (
            pull
            if (pull.state, pull.head_sha, pull.base_branch) == ("open", claim.head, claim.branch)
            else None
        )

    def _record_posting(
        self, pull: PullRequest, comment: Comment, summary: PlanSummary, reviews: dict[str, str] | None
    ) -> Posting:
        name = f"{self.number}/{pull.head_sha}/{self.message.run}"
        if earlier := self.records.get(Posting, self.repository, name):
            return earlier
        approvals = self.forge.approvals(self.number)
        entries = [entry for entry in self.job.stacks if entry.id in reviews] if reviews else []
        stacks = [entry.stack for entry in entries if entry.stack]
        kept = {entry.id for entry in entries if not entry.destroy_from and not pull.from_fork}
        early = tuple(stack.id for stack in stacks if stack.apply_before_merge and stack.id in kept)
        posting = Posting(
            repository=self.repository,
            name=name,
            branch=pull.base_branch,
            posted_at=comment.updated_at,
            earlier_approvals=tuple((approval.reviewer, approval.submitted_at) for approval in approvals),
            recorded_at=self.services.now(),
            reviews=reviews or {},
            required_approvals={stack.id: stack.required_approvals for stack in stacks},
            guarded=tuple(
                it.stack for it in summary.reports if any(b.action == "approve" for b in it.breaches)
            ),
            waiting=tuple(report.stack for report in summary.reports if report.kind == "waiting"),
            early=early,
            last_remark=last_remark(self.forge, Thread("pull", self.number)) if early else 0,
        )
        return self.records.save(posting)

    def _stand_down(self, head: str, claim: PullRecord) -> None:
        if claim.run == self.message.run:
            if claim.finished:
                return
            # An empty head makes the sweep plan the pull request, should it be open again.
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "Changed or closed during the plan")
            self.records.save(claim.changed(finished=True, head=""))
        elif claim.head != head:
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "Superseded by a newer commit")


def _still_holds(checkout: Checkout, claim: PullRecord, merged: Inventory, selection: Selection) -> bool:
    """Whether the base has moved in nothing that the posted plan rests on."""
    if (
        claim.finished
        and claim.selection == selection.digest
        and claim.base
        and checkout.git.has_commit(claim.base)
    ):
        if claim.base == checkout.tip(claim.branch):
            return True
        with suppress(MergeConflict):
            then = Inventory(Source(checkout.git.merged_tree(claim.base, claim.head)))
            return all(merged.touch(it.stack, then) is Touch.NO for it in selection.stacks if it.stack)
    return False
