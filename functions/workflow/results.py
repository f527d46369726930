"""Taking in the planner's results."""

from dataclasses import dataclass

from engine.diagnostics import DiagnosticError
from engine.plan.model import Plan
from engine.plan.planfile import decode_plan
from functions.reports.model import StackReport
from functions.reports.summary import error_report, plan_report, whole_diff
from functions.stores.models import Evaluation, StackRecord
from functions.workflow import keys
from functions.workflow.evaluation import require_state
from functions.workflow.ports import read_document, require_blob
from functions.workflow.run import Run


@dataclass(frozen=True)
class Result:
    report: StackReport
    plan: Plan | None = None


def crash_report(run: Run, stack: str) -> StackReport:
    return StackReport(stack=stack, kind="error", problems=(run.crash,))


def take_result(run: Run, index: int, record: StackRecord | None) -> Result:
    """The plan file is read once and copied out of the planner's reach, so all that is made of it agrees."""
    name, stack = run.message.run, run.job.stacks[index].stack
    assert stack is not None
    evaluation = read_document(run.blobs, Evaluation, keys.evaluation(name, index))
    if evaluation is None:
        return Result(crash_report(run, stack.id))
    if evaluation.problems:
        return Result(StackReport(stack=stack.id, kind="error", problems=evaluation.problems))
    data = require_blob(run.blobs, keys.evaluated_plan(name, index))
    try:
        plan = decode_plan(data)
        require_state(plan, record)
    except DiagnosticError as failure:
        return Result(error_report(stack.id, failure.diagnostics, stack.path))
    folder, diff = keys.plan_folder(run.repository, name, index), whole_diff(plan)
    if plan.has_changes:
        run.blobs.put(f"{folder}/plan", data)
        run.blobs.put(f"{folder}/diff.txt", diff.encode())
    return Result(
        plan_report(stack.id, stack.path, plan, diff, run.blobs.location(f"{folder}/diff.txt")), plan
    )
