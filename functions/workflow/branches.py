"""Bringing a branch's stacks up to date. `begin` finds those that need a look; `work` takes one of them."""

from datetime import timedelta

from engine.diagnostics import DiagnosticError
from functions.forges.base import NotFound, RepositoryRefused
from functions.reports.comments import SETTINGS_CONTEXT
from functions.stores.models import Job, JobStack, Stack, StackRecord
from functions.workflow import keys
from functions.workflow.applies import CLOCK_MARGIN, StackApply
from functions.workflow.checkout import Checkout, open_checkout
from functions.workflow.messages import Message
from functions.workflow.run import Run, logger

# For so long after a hold, a run checks whether the forge has since owned up to a merge.
_SECOND_LOOK = timedelta(hours=1)


class BranchRun(Run):
    def begin(self) -> Message:
        branch = self.message.trigger.branch
        # Records are read before the branch is, so a conditional write can never put an older commit on top.
        records = {record.name: record for record in self.records.find(StackRecord, self.repository)}
        with open_checkout(self.services, self.forge) as checkout:
            try:
                stacks = checkout.stacks(branch)
            except NotFound:
                logger.warning("The branch %s, or the default branch, does not exist", branch)
                return self.message.done()
            except RepositoryRefused as refusal:
                logger.error("The repository cannot be read: %s", refusal)
                return self.message.failed()
            except DiagnosticError as failure:
                return self._report_settings(checkout, failure)
            due = [
                JobStack(id=key, stack=stack)
                for key, stack in stacks.items()
                if self._needs_a_look(checkout, stack, records.get(key))
            ]
            due += [
                JobStack(id=key, stack=None)
                for key, record in records.items()
                if key not in stacks and record.branch == branch
                if record.outcome != "removed" or record.unreported
            ]
            if not due:
                return self.message.done()
            commit = checkout.tip(branch)
        return self.start_job(
            Job(repository=self.repository, commit=commit, branch=branch, stacks=tuple(due))
        )

    def _report_settings(self, checkout: Checkout, failure: DiagnosticError) -> Message:
        logger.error("The settings are invalid: %s", failure)
        branch = checkout.default_branch
        if self.message.trigger.branch == branch:
            first = failure.diagnostics[0]
            description = f"Nothing is applied: {first.summary}{f' at {first.range}' if first.range else ''}"
            self.forge.set_status(checkout.tip(branch), SETTINGS_CONTEXT, "failure", description)
        return self.message.failed()

    def _needs_a_look(self, checkout: Checkout, stack: Stack, record: StackRecord | None) -> bool:
        if record is None or record.last is None or record.applying or record.unreported:
            return True
        tip, now = checkout.tip(stack.branch), self.services.now()
        if record.outcome == "removed" or not checkout.is_as_planned(stack, record.last, checkout.at(tip)):
            return True
        if record.outcome in ("held", "error"):
            return self.message.trigger.retry or now - (record.settled_at or now) < _SECOND_LOOK
        if record.outcome == "applied" and now - record.last.observed_at > timedelta(days=1):
            # Keeps the list of merges that a later apply has to read short.
            last = record.last.changed(commit=tip, observed_at=now)
            self.records.save(record.changed(last=last, applied=tip, since=now - CLOCK_MARGIN))
        return False

    def work(self, index: int) -> Message:
        return StackApply(self, self.job.stacks[index].id).step()

    def abort_stack(self, index: int) -> None:
        StackApply(self, self.job.stacks[index].id).give_up(self.crash)
        self.blobs.put(keys.section(self.message.run, index), b"")

    def finish(self) -> Message:
        stacks = range(len(self.job.stacks))
        aborted = any(self.blobs.get(keys.section(self.message.run, index)) is not None for index in stacks)
        return self.message.failed() if aborted else self.message.done()

    def abort(self) -> None:
        """Statuses belong to stacks, and each has its own finaliser. The sweep tries again."""
