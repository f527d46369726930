"""Planning a pull request.

`begin` claims the pull request and picks its stacks, the planner plans each, `work` turns a plan file into a
report and a review, and `finish` posts them if this run still speaks for the pull request.
"""

from datetime import datetime, timedelta

from engine.diagnostics import DiagnosticError
from functions.forges.base import (
    Comment,
    ForgeError,
    ForgeUnavailable,
    MergeConflict,
    PullRequest,
    RepositoryRefused,
    StatusState,
)
from functions.reports import comments
from functions.reports.model import Problem, StackReport
from functions.reports.sections import problems
from functions.reports.summary import problems_from
from functions.stores.models import Evaluation, Job, Posting, PullRecord, Section, StackRecord
from functions.workflow import keys
from functions.workflow.checkout import Checkout, open_checkout
from functions.workflow.inventory import Inventory
from functions.workflow.messages import Message, Trigger
from functions.workflow.ports import read_document, require_blob
from functions.workflow.results import crash_report, take_result
from functions.workflow.review import review_key, review_of
from functions.workflow.run import Busy, Run, logger
from functions.workflow.selection import select
from functions.workflow.source import Source

# A claim this old belongs to a run that was stopped.
_CLAIM_LIFETIME = timedelta(hours=1)
_FORK = (
    "This pull request comes from a fork, and planning it would run its configuration with this "
    "repository's cloud access. A maintainer can read it, push it to a branch here, and open a pull request "
    "from that."
)


def is_running(claim: PullRecord, now: datetime) -> bool:
    return not claim.finished and now - claim.started_at < _CLAIM_LIFETIME


class PullRequestRun(Run):
    @property
    def number(self) -> int:
        return self.message.trigger.number

    def begin(self) -> Message:
        # Read before the forge is, so that of two claims the one that stands saw the newer head.
        earlier = self._claim()
        pull = self.forge.pull_request(self.number)
        if pull.state != "open":
            if earlier and earlier.run == self.message.run:
                self._stand_down(earlier.head, earlier)
            if pull.state == "merged":
                trigger = Trigger(kind="branch", repository=self.repository, branch=pull.base_branch)
                self.services.launcher.start(trigger, f"merge of {self.number}")
            return self.message.done()
        if pull.from_fork:
            self._take_claim(earlier, pull, None)
            return self._refuse(pull.head_sha, "failure", "Forks are not planned", _FORK)
        try:
            with open_checkout(self.services, self.forge) as checkout:
                return self._prepare(checkout, pull, earlier)
        except RepositoryRefused as refusal:
            self._take_claim(self._claim(), pull, None)
            found = [Problem(summary="The repository cannot be read", text=str(refusal))]
            return self._refuse(
                pull.head_sha, "failure", "The repository cannot be read", problems(found, 9000)
            )

    def _prepare(self, checkout: Checkout, pull: PullRequest, earlier: PullRecord | None) -> Message:
        head, branch = pull.head_sha, pull.base_branch
        base = checkout.tip(branch)
        if checkout.git.fetch_pull_request(self.number) != head:
            raise Busy("the forge is still taking in a push")
        is_same = earlier and (earlier.head, earlier.branch, earlier.base) == (head, branch, base)
        if (
            earlier
            and is_same
            and earlier.run != self.message.run
            and is_running(earlier, self.services.now())
        ):
            return self.message.done()
        self._take_claim(earlier, pull, base)
        self.forge.set_status(head, comments.PLAN_CONTEXT, "pending", "Planning")
        try:
            merged = Inventory(Source(checkout.git.merged_tree(base, head)))
        except MergeConflict as conflict:
            return self._refuse(
                head, "failure", "Conflicts", comments.conflict_reason(branch, conflict.paths)
            )
        records = {record.name: record for record in self.records.find(StackRecord, self.repository)}
        selection = select(checkout, branch, merged, records)
        run = self.message.run
        try:
            if selection.stacks:
                self.blobs.put(keys.source(run), merged.source.pack())
        except DiagnosticError as failure:
            found = problems_from(failure.diagnostics)
            return self._refuse(head, "failure", "The repository is too large", problems(found, 9000))
        if any(entry.tentative for entry in selection.stacks):
            self.blobs.put(keys.source_outline(run), merged.source.pack(contents=False))
            self.blobs.put(keys.base_outline(run), checkout.at(base).source.pack(contents=False))
        job = Job(
            repository=self.repository,
            commit=head,
            branch=branch,
            base=base,
            stacks=tuple(selection.stacks),
            reports=tuple(selection.reports),
            notes=tuple(selection.notes),
        )
        return self.start_job(job)

    def work(self, index: int) -> Message:
        run, entry = self.message.run, self.job.stacks[index]
        if entry.tentative and not self._reads_a_change(index):
            section = Section(report=None)
        else:
            result = take_result(self, index, self.records.get(StackRecord, self.repository, entry.id))
            key = None
            if result.plan is not None:
                key = keys.review(self.repository, run, index)
                self.blobs.put(
                    key, review_of(result.plan, review_key(self.records, self.repository)).encode()
                )
            section = Section(report=result.report, review=key)
        self.blobs.put(keys.section(run, index), section.encode())
        return self.message.done()

    def _reads_a_change(self, index: int) -> bool:
        run = self.message.run
        evaluation = read_document(self.blobs, Evaluation, keys.evaluation(run, index))
        before = Source.unpack(require_blob(self.blobs, keys.base_outline(run)))
        after = Source.unpack(require_blob(self.blobs, keys.source_outline(run)))
        return evaluation is None or after.differs(before, evaluation.questions)

    def abort_stack(self, index: int) -> None:
        """`finish` reports any stack that has no section."""

    def finish(self) -> Message:
        job = self.job
        reports, reviews = self._gather()
        assert job.base is not None
        body = comments.plan_comment(
            reports, job.notes, job.commit, job.branch, job.base, self.forge.comment_limit
        )
        return self._publish(job.commit, body, *comments.plan_verdict(reports), reviews)

    def _gather(self) -> tuple[list[StackReport], dict[str, str]]:
        reports, reviews = list(self.job.reports), {}
        for index, entry in enumerate(self.job.stacks):
            section = read_document(self.blobs, Section, keys.section(self.message.run, index))
            section = section or Section(report=crash_report(self, entry.id))
            if section.report:
                reports.append(section.report)
            if section.review:
                reviews[entry.id] = section.review
        return reports, reviews

    def abort(self) -> None:
        claim, pull = self._claim(), self.forge.pull_request(self.number)
        if claim and claim.run == self.message.run and not claim.finished:
            head = claim.head
        elif pull.state == "open" and not (claim and claim.head == pull.head_sha):
            self._take_claim(claim, pull, None)
            head = pull.head_sha
        else:
            return
        reason = (
            f"{problems([self.crash], 9000)}\n\nTo try again, push, or close and reopen the pull request."
        )
        try:
            self._refuse(head, "error", "The run did not finish", reason)
        except ForgeUnavailable:
            raise
        except ForgeError:
            # Commenting may be what failed in the first place.
            logger.exception("Could not comment")
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "The run did not finish")
            self._release_claim()

    def _claim(self) -> PullRecord | None:
        return self.records.get(PullRecord, self.repository, str(self.number))

    def _take_claim(self, earlier: PullRecord | None, pull: PullRequest, base: str | None) -> None:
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
        )
        self.records.save(claim)

    def _release_claim(self) -> None:
        if (claim := self._claim()) and claim.run == self.message.run:
            self.records.save(claim.changed(finished=True))

    def _refuse(self, head: str, state: StatusState, description: str, reason: str) -> Message:
        return self._publish(head, comments.not_planned_comment(reason), state, description, {})

    def _publish(
        self, head: str, body: str, state: StatusState, description: str, reviews: dict[str, str]
    ) -> Message:
        with self.exclusive(f"plan/{self.number}"):
            claim = self._claim()
            assert claim is not None
            if claim.run != self.message.run or not self._is_current(claim):
                self._stand_down(head, claim)
                return self.message.done()
            existing = self.forge.own_comment(self.number, comments.PLAN_MARKER)
            if existing:
                comment = self.forge.edit_comment(existing.id, body)
            else:
                comment = self.forge.create_comment(self.number, body)
            self._record_posting(claim, comment, reviews)
            self.forge.set_status(head, comments.PLAN_CONTEXT, state, description, comment.url)
            self._release_claim()
        return self.message.done()

    def _is_current(self, claim: PullRecord) -> bool:
        pull = self.forge.pull_request(self.number)
        return (pull.state, pull.head_sha, pull.base_branch) == ("open", claim.head, claim.branch)

    def _record_posting(self, claim: PullRecord, comment: Comment, reviews: dict[str, str]) -> None:
        """Only if the pull request is still open now, which proves that the comment came before any merge."""
        name = f"{self.number}/{claim.head}/{self.message.run}"
        if self.records.get(Posting, self.repository, name) or not self._is_current(claim):
            return
        approvals = self.forge.approvals(self.number)
        stacks = [entry.stack for entry in self.job.stacks if entry.stack] if reviews else []
        posting = Posting(
            repository=self.repository,
            name=name,
            branch=claim.branch,
            posted_at=comment.updated_at,
            earlier_approvals=tuple((approval.reviewer, approval.submitted_at) for approval in approvals),
            recorded_at=self.services.now(),
            reviews=reviews,
            required_approvals={stack.id: stack.required_approvals for stack in stacks},
        )
        self.records.save(posting)

    def _stand_down(self, head: str, claim: PullRecord) -> None:
        if claim.run == self.message.run:
            if claim.finished:
                return
            # An empty head makes the sweep plan the pull request, should it be open again.
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "Changed or closed during the plan")
            self.records.save(claim.changed(finished=True, head=""))
        elif claim.head != head:
            self.forge.set_status(head, comments.PLAN_CONTEXT, "error", "Superseded by a newer commit")
