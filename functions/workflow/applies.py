"""Applying one stack: lock, plan the tip, compare with the reviews, and apply or hold.

An apply under way is noted in the stack's record, not in the run. So whichever run gets the lock next
carries it on, after a suspension and after a crash alike, before it looks at newer commits.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from engine.apply.applier import StalePlan, apply_plan, can_resume
from engine.apply.result import ApplyResult, Outcome
from engine.diagnostics import DiagnosticError
from engine.plan.model import Plan
from engine.plan.planfile import decode_plan, encode_plan
from engine.ports.store import Lock, LockLost, StateLocked
from engine.state.codec import encode_state
from engine.state.model import State
from functions.forges.base import ForgeError
from functions.reports import comments
from functions.reports.markdown import code
from functions.reports.model import Problem, StackReport
from functions.reports.summary import apply_report, error_report, plan_report, problems_from, whole_diff
from functions.stores.models import Applying, Attempt, Notice, Question, Review, Stack, StackRecord
from functions.workflow import keys
from functions.workflow.checkout import Checkout, open_checkout
from functions.workflow.evaluation import require_state
from functions.workflow.merges import Merges, merges_since
from functions.workflow.messages import Message
from functions.workflow.notices import deliver, with_notice
from functions.workflow.opening import Neighbours, OpenStack, apply_context, open_stack, plan_stack
from functions.workflow.ports import read_document
from functions.workflow.review import postings_of, review_key, review_of, unreviewed
from functions.workflow.run import Run, logger
from functions.workflow.source import Source, WatchedFiles

# Between our clock and the forge's.
CLOCK_MARGIN = timedelta(hours=1)
# How far back a stack's first apply looks for reviews.
_FIRST_LOOK = timedelta(days=7)
# Longer than an invocation and a planned wait together.
_ABANDONED = timedelta(minutes=25)
_MAX_PLANNED_WAIT = 300
# A record holds 400 KB, and may have two attempts.
_MAX_QUESTION_TEXT = 30_000


@dataclass
class _Held:
    lock: Lock
    # Set to keep the lock through a planned wait.
    resume_in: float | None = None


class StackApply:
    def __init__(self, run: Run, stack_id: str) -> None:
        self._run = run
        self._id = stack_id
        self._message = run.message
        self._cloud = run.services.cloud
        # Read before the branch is fetched, and only ever written on condition that it has not changed.
        self._record = self._stored() or StackRecord(
            repository=run.repository,
            name=stack_id,
            branch=run.job.branch,
            since=self._run.services.now() - _FIRST_LOOK,
        )

    def step(self) -> Message:
        if self._record.unreported:
            deliver(self._run, self._id)
            return self._message.again()
        try:
            if self._record.applying:
                answer = self._resume(self._record.applying)
            else:
                with open_checkout(self._run.services, self._run.forge) as checkout:
                    answer = self._look(checkout)
        except (StateLocked, LockLost) as busy:
            if not self._run.out_of_patience:
                return self._run.back_off(busy)
            self.give_up(problems_from(busy.diagnostics)[0])
            return self._message.done()
        if self._record.unreported:
            deliver(self._run, self._id)
        return answer

    def give_up(self, problem: Problem) -> None:
        """Reports a failure without taking the commit as seen, so that the sweep tries it again."""
        record, job = self._record, self._run.job
        if record.unreported:
            return deliver(self._run, self._id)
        if record.applying:
            if not self._is_ours(record.applying):
                return None
            commit, pulls = record.applying.attempt.commit, [n for n, _ in record.applying.attempt.pulls]
        elif record.last and record.last.commit == job.commit:
            return None
        else:
            commit, pulls = job.commit, self._pulls_with_plans()
        report = StackReport(
            stack=self._id, kind="error", problems=(problem,), notes=("The next sweep tries again.",)
        )
        notice = Notice(commit=commit, pulls=tuple(pulls), report=report)
        if record.applying:
            record = record.changed(applying=None, last=None)
        self._save(with_notice(self._run, record, notice))
        return deliver(self._run, self._id)

    def _pulls_with_plans(self) -> list[int]:
        run, record = self._run, self._record
        return [
            pull.number
            for pull in run.forge.merged_pull_requests(run.job.branch, record.since)
            if pull.number not in record.spent
            and any(self._id in posting.reviews for posting in postings_of(run.records, run.repository, pull))
        ]

    def _look(self, checkout: Checkout) -> Message:
        branch, record, now = self._run.job.branch, self._record, self._run.services.now()
        try:
            stack = checkout.stacks(branch).get(self._id)
        except DiagnosticError:
            return self._message.done()  # the run for the commit that broke the settings reports them
        if stack is None:
            return self._report_removal(checkout)
        tip = checkout.tip(branch)
        merges = merges_since(self._run, checkout, record, stack)
        if not self._is_due(checkout, stack, merges):
            return self._message.done()
        if not merges.settled and not self._message.waits and not self._message.trigger.retry:
            # A merge's push can arrive before the forge calls the pull request merged.
            return self._message.wait(3)
        attempt = Attempt(
            commit=tip,
            stack=stack,
            observed_at=now,
            pulls=tuple(merges.pulls),
            included=tuple(merges.included),
        )
        source = checkout.at(tip).source
        files = WatchedFiles(source, stack.path)
        try:
            opened = open_stack(self._cloud, self._run.repository, stack, files, Neighbours(), write=True)
            with self._locked(opened) as held:
                if self._is_outdated():
                    return self._message.again()
                plan = plan_stack(self._cloud, self._run.repository, opened)
                require_state(plan, record)
                attempt = attempt.changed(questions=_if_few(files.questions))
                if not self._admit(plan, attempt, merges, source):
                    return self._message.done()
                return self._apply(plan, opened, held)
        except (StateLocked, LockLost):
            raise
        except DiagnosticError as failure:
            self._settle(attempt, error_report(self._id, failure.diagnostics, stack.path))
            return self._message.done()

    def _is_due(self, checkout: Checkout, stack: Stack, merges: Merges) -> bool:
        last, outcome = self._record.last, self._record.outcome
        tip = checkout.at(checkout.tip(stack.branch))
        if last is None or outcome == "removed" or not checkout.is_as_planned(stack, last, tip):
            return True
        return outcome in ("held", "error") and (
            self._message.trigger.retry or tuple(merges.pulls) != last.pulls
        )

    def _admit(self, plan: Plan, attempt: Attempt, merges: Merges, source: Source) -> bool:
        """Either notes the apply as under way, or settles the attempt without one."""
        run = self._run
        self._see_state(plan.prior_state, plan.state_location)
        if not (plan.has_changes or attempt.pulls or self._record.applies):
            # Connecting a repository must not write to a state that another tool has kept so far.
            self._settle(attempt, StackReport(stack=self._id, kind="applied"))
            return False
        found = (read_document(run.blobs, Review, key) for _, key in attempt.pulls if key)
        reviews = [review for review in found if review]
        differences = unreviewed(review_of(plan, review_key(run.records, run.repository)), reviews)
        folder = keys.apply_folder(run.repository, uuid.uuid4().hex)
        if differences:
            diff = whole_diff(plan)
            run.blobs.put(f"{folder}/diff.txt", diff.encode())
            report = plan_report(
                self._id, attempt.stack.path, plan, diff, run.blobs.location(f"{folder}/diff.txt")
            )
            notes = (
                merges.notes if attempt.pulls else [f"No pull request brought {code(attempt.commit[:7])}."]
            )
            update = {"kind": "held", "items": tuple(differences), "notes": tuple(notes)}
            self._settle(attempt, report.model_copy(update=update))
            return False
        run.blobs.put(f"{folder}/plan", encode_plan(plan))
        run.blobs.put(f"{folder}/source.zip", source.pack())
        applying = Applying(
            attempt=attempt, run=self._message.run, folder=folder, active_at=run.services.now()
        )
        # The pending status hides the last verdict, so even the same one must be sent again.
        self._save(
            self._record.changed(applying=applying, applies=self._record.applies + 1, notice_digest=None)
        )
        with suppress(ForgeError):
            run.forge.set_status(attempt.commit, comments.apply_context(self._id), "pending", "Applying")
        return True

    def _resume(self, applying: Applying) -> Message:
        """Needs no forge. Afterwards the branch is looked at again, since it may have moved meanwhile."""
        run, stack = self._run, applying.attempt.stack
        saved, packed = (run.blobs.get(f"{applying.folder}/{name}") for name in ("plan", "source.zip"))
        if saved is None or packed is None:
            return self._drop(applying, "Its saved plan has expired.")
        files = Source.unpack(packed).files(stack.path)
        try:
            plan = decode_plan(saved)
            opened = open_stack(
                self._cloud, run.repository, stack, files, Neighbours(), write=True, planned=plan
            )
            with self._locked(opened) as held:
                if self._is_outdated():
                    return self._message.again()
                if applying.run != self._message.run and not can_resume(plan, opened.store):
                    return self._drop(applying, "It had either not begun, or just finished.")
                ours = applying.changed(run=self._message.run, active_at=run.services.now())
                self._save(self._record.changed(applying=ours))
                answer = self._apply(plan, opened, held)
        except (StateLocked, LockLost):
            raise
        except DiagnosticError as failure:
            if not self._is_ours(applying):
                return run.back_off(failure)
            self._settle(applying.attempt, error_report(self._id, failure.diagnostics, stack.path))
            return self._message.done()
        return self._message.again() if answer.status == "done" else answer

    def _apply(self, plan: Plan, opened: OpenStack, held: _Held) -> Message:
        run, applying = self._run, self._record.applying
        assert applying is not None
        context = apply_context(self._cloud, run.repository, opened, plan)
        try:
            result = apply_plan(
                plan,
                opened.store,
                held.lock,
                context,
                opened.files,
                opened.config.inputs,
                run.services.deadline,
            )
        except StalePlan:
            return self._drop(applying, "The state has changed since.")
        if result.outcome is Outcome.SUSPENDED:
            held.resume_in = min(result.resume_after, _MAX_PLANNED_WAIT)
            return self._message.resume_in(held.resume_in)
        held.lock.check()
        self._see_state(result.state, plan.state_location)
        self._settle(applying.attempt, self._result_report(plan, result, applying))
        return self._message.done()

    def _result_report(self, plan: Plan, result: ApplyResult, applying: Applying) -> StackReport:
        complete = result.outcome is Outcome.COMPLETE and result.saved
        report = apply_report(self._id, applying.attempt.stack.path, plan, result, complete)
        notes = [f"At {code(applying.attempt.commit[:7])} on {code(applying.attempt.stack.branch)}."]
        if not result.saved:
            key = f"{applying.folder}/errored.tfstate"
            self._run.blobs.put(key, encode_state(result.state))
            notes.append(
                f"**The state could not be saved.** A copy is at {code(self._run.blobs.location(key))}."
            )
        return report.model_copy(update={"notes": tuple(notes)})

    def _drop(self, applying: Applying, reason: str) -> Message:
        """A fresh plan takes in whatever the journal holds, and is compared with the reviews again."""
        logger.warning("An interrupted apply of %s cannot be resumed. %s", self._id, reason)
        # The next attempt reports to the pull requests, but its status may go on a newer commit.
        with suppress(ForgeError):
            context = comments.apply_context(self._id)
            self._run.forge.set_status(
                applying.attempt.commit, context, "error", "Interrupted, and planned again"
            )
        self._save(self._record.changed(applying=None, last=None))
        return self._message.again()

    def _report_removal(self, checkout: Checkout) -> Message:
        record, branch = self._record, self._run.job.branch
        moved = any(self._id in checkout.stacks(other) for other in checkout.settings.branches - {branch})
        if record.revision is None or record.outcome == "removed" or moved:
            return self._message.done()
        resources = record.resources
        report = StackReport(
            stack=self._id, kind="removed", resources=resources, notes=(comments.removal_note(resources),)
        )
        pulls = merges_since(self._run, checkout, record, record.last.stack).pulls if record.last else []
        notice = Notice(
            commit=checkout.tip(branch), pulls=tuple(number for number, _ in pulls), report=report
        )
        self._save(with_notice(self._run, record.changed(outcome="removed"), notice))
        return self._message.done()

    def _see_state(self, state: State, location: str) -> None:
        count = sum(address.resource.mode == "managed" for address in state.instances)
        self._record = self._record.changed(resources=count, state_location=location)

    def _settle(self, attempt: Attempt, report: StackReport) -> None:
        record = self._record.changed(
            branch=attempt.stack.branch,
            last=attempt,
            outcome=report.kind,
            settled_at=self._run.services.now(),
            applying=None,
        )
        if report.kind == "applied":
            since = attempt.observed_at - CLOCK_MARGIN
            record = record.changed(applied=attempt.commit, since=since, spent=attempt.included)
        elif report.kind == "error":
            report = report.model_copy(update={"notes": (comments.ERROR_ADVICE,)})
        notice = Notice(
            commit=attempt.commit, pulls=tuple(number for number, _ in attempt.pulls), report=report
        )
        self._save(with_notice(self._run, record, notice))

    @contextmanager
    def _locked(self, opened: OpenStack) -> Iterator[_Held]:
        held = _Held(
            opened.store.lock("OperationTypeApply", owner=f"{self._message.run}/{self._message.stack}")
        )
        try:
            yield held
        finally:
            # A lock that cannot be given back lapses by itself, and must not hide how the apply ended.
            with suppress(DiagnosticError):
                if held.resume_in is None:
                    held.lock.release()
                else:
                    held.lock.suspend(held.resume_in)

    def _is_ours(self, applying: Applying) -> bool:
        return applying.run == self._message.run or self._run.services.now() - applying.active_at > _ABANDONED

    def _stored(self) -> StackRecord | None:
        return self._run.records.get(StackRecord, self._run.repository, self._id)

    def _is_outdated(self) -> bool:
        stored = self._stored()
        return (stored.revision if stored else None) != self._record.revision

    def _save(self, record: StackRecord) -> None:
        self._record = self._run.records.save(record)


def _if_few(questions: tuple[Question, ...]) -> tuple[Question, ...] | None:
    return questions if sum(len(path) + 15 for _, path in questions) <= _MAX_QUESTION_TEXT else None
