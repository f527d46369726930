"""Applying a reviewed plan, over as many invocations as it takes.

An apply under way is noted in the stack's record, not in the run. So whichever run gets the lock next
carries it on, after a suspension and after a crash alike, before it looks at newer commits.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from mergeform_engine.apply.applier import StalePlan, can_resume
from mergeform_engine.apply.result import ApplyResult, Outcome
from mergeform_engine.diagnostics import Diagnostic, DiagnosticError
from mergeform_engine.plan.doubts import in_doubt
from mergeform_engine.plan.model import Plan
from mergeform_engine.plan.saved.planfile import decode_plan
from mergeform_engine.ports.store import Lock, LockLost, StateLocked, StateStore
from mergeform_engine.state.codec import encode_state
from mergeform_engine.values.value import Value
from mergeform_functions.apply.progress import ProgressReporter
from mergeform_functions.apply.record_store import StackRecordStore
from mergeform_functions.forges.base import ForgeError
from mergeform_functions.models.jobs import Preparation
from mergeform_functions.models.messages import Message
from mergeform_functions.models.reports import StackReport, StepOutput
from mergeform_functions.models.scope import Scope
from mergeform_functions.models.stack_record import Applying, Attempt, state_locations
from mergeform_functions.models.stores import read_document
from mergeform_functions.models.values import PlannedOutputs
from mergeform_functions.models.worker import PROGRESS_PATIENCE, OpenState
from mergeform_functions.reports import comments
from mergeform_functions.reports.markdown import code
from mergeform_functions.reports.summary import apply_report, error_report
from mergeform_functions.runs.history import record_attempt
from mergeform_functions.runs.run import JobRun, logger
from mergeform_functions.runs.supervision import ApplyOrder, Supervisor, WorkerBusy, WorkerFailed
from mergeform_functions.stacks import transitions
from mergeform_functions.stacks.outputs import published_inputs

# Longer than an invocation and a planned wait together.
_ABANDONED = timedelta(minutes=25)
_MAX_PLANNED_WAIT = 300
# A lost worker ends once its progress goes unanswered. Its last request then has a minute to take effect, or
# the next worker could miss an object, and create it again.
_SETTLE_SECONDS = PROGRESS_PATIENCE + 60
# The TimeoutInMinutes of the template's project.
BUILD_LIMIT = timedelta(hours=8)
# How long the lock is kept for a build to start, and the project's QueuedTimeoutInMinutes.
BUILD_QUEUE = timedelta(minutes=10)


@dataclass
class HeldLock:
    lock: Lock
    # Set to keep the lock through a planned wait.
    resume_in: float | None = None


def _wants_a_build(applying: Applying) -> bool:
    return applying.attempt.stack.access.runner == "codebuild"


class ApplyExecutor:
    def __init__(self, run: JobRun, store: StackRecordStore) -> None:
        self._run = run
        self._store = store
        self._message = run.message

    @contextmanager
    def locked(self, state: StateStore) -> Iterator[HeldLock]:
        owner = f"{self._message.run}/{self._message.stack}"
        held = HeldLock(state.lock("OperationTypeApply", owner=owner))
        try:
            yield held
        finally:
            # A lock that cannot be given back lapses by itself, and must not hide how the apply ended.
            with suppress(DiagnosticError):
                if held.resume_in is None:
                    held.lock.release()
                else:
                    held.lock.suspend(held.resume_in)

    def is_ours(self, applying: Applying) -> bool:
        patience = _ABANDONED + (BUILD_QUEUE + BUILD_LIMIT) * _wants_a_build(applying)
        return applying.run == self._message.run or self._run.services.now() - applying.active_at > patience

    def supervisor(
        self,
        attempt: Attempt,
        source: str,
        inputs: Mapping[str, Value],
        planned: PlannedOutputs | None = None,
    ) -> Supervisor:
        run = self._run
        # An upstream stack may have got its first state during this run.
        upstream = filter(None, map(run.record_of, attempt.stack.depends_on))
        states = run.job.states | state_locations([self._store.record, *upstream])
        # A commit that is held must leave nothing in the worker of a later one that is applied.
        origin = f"branch {attempt.commit}"
        scope = Scope(
            run.repository,
            attempt.stack,
            attempt.commit,
            source,
            origin,
            states,
            inputs,
            planned or PlannedOutputs(),
        )
        return run.services.supervise(replace(scope, state_name=self._store.record.state_name))

    def begin(self, attempt: Attempt, folder: str, source: str, supervisor: Supervisor) -> None:
        run, record = self._run, self._store.record
        self._save_preparation(folder, supervisor)
        applying = Applying(
            attempt=attempt,
            run=self._message.run,
            folder=folder,
            source=source,
            active_at=run.services.now(),
        )
        self._store.save(transitions.begin_apply(record, applying))
        record_attempt(run, attempt, StackReport(stack=self._store.id, kind="applying", folder=folder))
        if run.is_large:
            return
        with suppress(ForgeError):
            run.forge.set_status(
                attempt.commit, comments.apply_context(self._store.id), "pending", "Applying"
            )

    def _save_preparation(self, folder: str, supervisor: Supervisor) -> None:
        assert supervisor.backend is not None
        kept = Preparation(backend=supervisor.backend.model_dump(), steps=tuple(supervisor.steps))
        self._run.blobs.put(f"{folder}/preparation.json", kept.encode())

    def resume(self, applying: Applying) -> Message:
        """Carries on an apply, without the forge. The step then repeats, as the branch may have moved."""
        run, store, stack = self._run, self._store, applying.attempt.stack
        saved = run.blobs.get(f"{applying.folder}/plan")
        source = applying.source or f"{applying.folder}/source.zip"
        if saved is None or not run.blobs.has(source):
            return self._drop(applying, "Its saved plan has expired.")
        inputs, _ = published_inputs(run.blobs, run.repository, stack)
        supervisor = self.supervisor(applying.attempt, source, inputs)
        kept = read_document(run.blobs, Preparation, f"{applying.folder}/preparation.json")
        try:
            plan = decode_plan(saved)
            state = supervisor.open_state(OpenState(**kept.backend) if kept else None)
            supervisor.steps[:] = kept.steps if kept else ()
            with self.locked(state) as held:
                if store.is_outdated():
                    return self._message.again()
                if applying.run != self._message.run and not can_resume(plan, state):
                    return self._drop(applying, "It had either not begun, or just finished.")
                store.save(transitions.resume_apply(store.record, self._message.run, run.services.now()))
                answer = self.apply(plan, supervisor, held)
        except (StateLocked, LockLost):
            raise
        except DiagnosticError as failure:
            if not self.is_ours(applying):
                return run.back_off(failure)
            self.fail(applying.attempt, failure, supervisor.steps)
            return self._message.done()
        return self._message.again() if answer.status == "done" else answer

    def fail(self, attempt: Attempt, failure: DiagnosticError, steps: Sequence[StepOutput]) -> None:
        self._see_in_doubt(failure.diagnostics)
        report = error_report(self._store.id, failure.diagnostics, attempt.stack.path)
        self._store.settle(attempt, report.changed(steps=tuple(steps)))

    def apply(self, plan: Plan, supervisor: Supervisor, held: HeldLock) -> Message:
        run, store = self._run, self._store
        applying = store.record.applying
        assert applying is not None
        if _wants_a_build(applying) and plan.has_changes and not self._message.in_build:
            if run.out_of_patience:
                return self._message.abort()
            if not store.is_cancelled():
                held.resume_in = BUILD_QUEUE.total_seconds()
                return self._message.build()
        reporter = ProgressReporter(run, plan, applying, store.is_cancelled)
        order = ApplyOrder(
            plan,
            applying.folder,
            held.lock,
            run.services.deadline,
            in_build=self._message.in_build,
            observe=reporter.observe,
            should_stop=reporter.stop.is_set,
        )
        try:
            with reporter.watching():
                result = supervisor.apply(order)
        except StalePlan:
            return self._drop(applying, "The state has changed since.")
        except WorkerBusy as busy:
            # A run that got the lock meanwhile would take this for a crash, and report a failure.
            answer = run.back_off(busy)
            held.resume_in = answer.seconds if answer.status == "wait" else None
            return answer
        except WorkerFailed:
            logger.exception("The worker of %s was lost in the middle of an apply", store.id)
            held.resume_in = _SETTLE_SECONDS
            return self._message.abort() if run.out_of_patience else self._message.wait(_SETTLE_SECONDS)
        if result.outcome is Outcome.SUSPENDED:
            self._save_preparation(applying.folder, supervisor)
            store.save(transitions.suspend_apply(store.record, len(result.done)))
            held.resume_in = min(result.resume_after, _MAX_PLANNED_WAIT)
            return self._message.resume_in(held.resume_in)
        held.lock.check()
        store.see_state(result.state, plan.state_location)
        self._see_in_doubt(result.diagnostics)
        store.settle(
            applying.attempt,
            self._report(plan, result, applying, supervisor).changed(steps=tuple(supervisor.steps)),
        )
        return self._message.done()

    def _see_in_doubt(self, diagnostics: Iterable[Diagnostic]) -> None:
        self._store.record = transitions.see_in_doubt(self._store.record, map(str, in_doubt(diagnostics)))

    def _report(
        self, plan: Plan, result: ApplyResult, applying: Applying, supervisor: Supervisor
    ) -> StackReport:
        attempt, blobs = applying.attempt, self._run.blobs
        complete = result.outcome is Outcome.COMPLETE and result.saved
        report = apply_report(self._store.id, attempt.stack.path, plan, result, complete=complete)
        if result.outcome is Outcome.INTERRUPTED and not result.failed:
            report = report.changed(kind="cancelled")
        place = "before the merge" if attempt.before_merge else f"on {code(attempt.stack.branch)}"
        report = report.with_notes(f"At {code(attempt.commit[:7])} {place}.")
        if not result.saved:
            key = f"{applying.folder}/errored.tfstate"
            blobs.put(key, supervisor.as_stored(encode_state(result.state)))
            report = report.with_notes(
                f"**The state could not be saved.** A copy is at {code(blobs.location(key))}."
            )
        location = blobs.location(f"{applying.folder}/diff.txt")
        return report.changed(folder=applying.folder, location=location) if plan.has_changes else report

    def _drop(self, applying: Applying, reason: str) -> Message:
        """Gives up an apply that cannot resume. The next plan reads its journal, and is checked again."""
        run, store, attempt = self._run, self._store, applying.attempt
        logger.warning("An interrupted apply of %s cannot be resumed. %s", store.id, reason)
        # The next attempt reports to the pull requests, but its status may go on a newer commit.
        with suppress(ForgeError):
            context = comments.apply_context(store.id)
            run.forge.set_status(attempt.commit, context, "error", "Interrupted, and planned again")
        record_attempt(run, attempt, StackReport(stack=store.id, kind="failed", folder=applying.folder))
        store.save(transitions.drop_apply(store.record))
        return self._message.again()
