"""The scheduled runs: looking for drift, and sweeping for what no webhook announced."""

from contextlib import suppress

from engine.diagnostics import DiagnosticError
from functions.forges.base import NotFound, RepositoryRefused
from functions.reports import issues
from functions.reports.model import Problem
from functions.reports.summary import MAX_TEXT, outside_changes, problems_from
from functions.stores.models import Job, JobStack, PullRecord, Stack, StackRecord
from functions.workflow import keys
from functions.workflow.checkout import Checkout, open_checkout
from functions.workflow.messages import Message, Trigger
from functions.workflow.notices import close_issue, put_issue
from functions.workflow.pull_requests import is_running
from functions.workflow.results import take_result
from functions.workflow.run import Run


class ScheduledRun(Run):
    def begin(self) -> Message:
        trigger = self.message.trigger
        if not self.repository:
            for repository in self.services.repositories:
                self._start(Trigger(kind=trigger.kind, repository=repository))
            return self.message.done()
        if trigger.kind == "sweep":
            return self.message.fan_out(0)
        records = {record.name: record for record in self.records.find(StackRecord, self.repository)}
        everything = issues.every_stack(trigger.branch)
        try:
            with open_checkout(self.services, self.forge) as checkout:
                answer = self._prepare(checkout, records)
        except DiagnosticError as failure:
            found = problems_from(failure.diagnostics)
        except (NotFound, RepositoryRefused) as failure:
            found = (Problem(summary="The branch cannot be read", text=str(failure)),)
        else:
            with self.exclusive(f"drift/{everything}"):
                close_issue(self.forge, issues.drift_marker(everything))
            return answer
        self._report_failure(everything, found)
        return self.message.fan_out(0)

    def _prepare(self, checkout: Checkout, records: dict[str, StackRecord]) -> Message:
        """A job has one source, so each further branch gets a run of its own."""
        branch = self.message.trigger.branch or checkout.default_branch
        if not self.message.trigger.branch:
            for other in checkout.settings.branches - {branch}:
                self._start(Trigger(kind="drift", repository=self.repository, branch=other))
        stacks = [
            JobStack(id=key, stack=stack)
            for key, stack in checkout.stacks(branch).items()
            if not self._awaits_apply(checkout, stack, records.get(key))
        ]
        tip = checkout.tip(branch)
        if stacks:
            self.blobs.put(keys.source(self.message.run), checkout.at(tip).source.pack())
        applies = {key: record.applies for key, record in records.items()}
        job = Job(
            repository=self.repository, commit=tip, branch=branch, stacks=tuple(stacks), applies=applies
        )
        return self.start_job(job)

    def _awaits_apply(self, checkout: Checkout, stack: Stack, record: StackRecord | None) -> bool:
        """Its plan would show the coming apply. The issue stays as it is until the next check."""
        if record is None or record.last is None:
            return bool(record and record.applying)
        tip = checkout.tip(stack.branch)
        seen = record.last.commit == tip or checkout.is_as_planned(stack, record.last, checkout.at(tip))
        return record.applying is not None or (record.outcome == "applied" and not seen)

    def work(self, index: int) -> Message:
        stack = self.job.stacks[index].id
        record = self.records.get(StackRecord, self.repository, stack)
        if record and (record.applying or record.applies != self.job.applies.get(stack, 0)):
            return self.message.done()
        result = take_result(self, index, record)
        if result.plan is None:
            # A folder that has never planned, such as an example, has nothing that could drift.
            if record and (record.applied or record.resources):
                self._report_failure(stack, result.report.problems)
            return self.message.done()
        outside, marker = outside_changes(result.plan), issues.drift_marker(stack)
        # Changes that a held or failed apply left over are reported there.
        is_applied = record is not None and record.outcome == "applied" and record.last is not None
        with self.exclusive(f"drift/{stack}"):
            if outside or (is_applied and result.plan.has_changes):
                report = result.report.model_copy(update={"drift": outside[:MAX_TEXT]})
                put_issue(
                    self.forge, marker, *issues.drift_issue(report, self.job.branch, self.forge.comment_limit)
                )
            else:
                close_issue(self.forge, marker)
        return self.message.done()

    def _report_failure(self, stack: str, found: tuple[Problem, ...]) -> None:
        marker = issues.drift_marker(stack)
        with self.exclusive(f"drift/{stack}"):
            issue = self.forge.own_open_issue(marker)
            put_issue(
                self.forge, marker, *issues.failed_check_issue(stack, found, issue.body if issue else "")
            )

    def abort_stack(self, index: int) -> None:
        self._report_failure(self.job.stacks[index].id, (self.crash,))

    def abort(self) -> None:
        if self.repository and self.message.trigger.kind == "drift":
            self._report_failure(issues.every_stack(self.message.trigger.branch), (self.crash,))

    def finish(self) -> Message:
        if not self.message.trigger.branch:
            self._sweep_pull_requests()
            self._sweep_branches()
        return self.message.done()

    def _sweep_pull_requests(self) -> None:
        now = self.services.now()
        for pull in self.forge.open_pull_requests():
            claim = self.records.get(PullRecord, self.repository, str(pull.number))
            is_current = claim and (claim.head, claim.branch) == (pull.head_sha, pull.base_branch)
            if not (claim and is_current and (claim.finished or is_running(claim, now))):
                self._start(Trigger(kind="pull_request", repository=self.repository, number=pull.number))

    def _sweep_branches(self) -> None:
        branches: set[str] = set()
        # Broken settings are the drift check's to report, and an empty repository has no branch.
        with open_checkout(self.services, self.forge) as checkout, suppress(DiagnosticError, NotFound):
            branches = checkout.settings.branches | {checkout.default_branch}
        retry = self.message.trigger.kind == "drift"
        for branch in sorted(branches):
            self._start(Trigger(kind="branch", repository=self.repository, branch=branch, retry=retry))

    def _start(self, trigger: Trigger) -> None:
        self.services.launcher.start(trigger, self.message.run)
