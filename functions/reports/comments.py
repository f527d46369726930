"""Pull request comments and commit statuses."""

from collections.abc import Sequence

from functions.forges.base import StatusState
from functions.reports.markdown import code, fit_lines, paragraphs, plural
from functions.reports.model import StackReport
from functions.reports.sections import count_words, danger_alert, stack_sections, state_words, table, total

PLAN_MARKER = "<!-- mergeform:plan -->"
APPLY_MARKER = "<!-- mergeform:apply -->"
PLAN_CONTEXT = "mergeform/plan"
SETTINGS_CONTEXT = "mergeform/settings"

HOLD_ADVICE = (
    "A held stack is left as it was. To go on, open a pull request that touches it (a comment in one of its "
    "files will do). Its plan shows everything that is waiting, and merging it applies that."
)
ERROR_ADVICE = "It is planned again at the next drift check, and at the next merge that touches it."
FAILURE_ADVICE = (
    "What succeeded is in the state. To try the rest again, merge a pull request that touches the stack."
)


def apply_context(stack: str) -> str:
    return f"mergeform/apply: {stack}"


def _compose(head: str, alert: str, reports: Sequence[StackReport], notes: Sequence[str], room: int) -> str:
    parts = [head, alert]

    def left() -> int:
        return room - sum(len(part) + 2 for part in parts)

    parts.append(table(reports, left() // 3))
    parts.append(fit_lines([f"{note}\n" for note in notes], left() // 3, "And {} more.").rstrip())
    return paragraphs(*parts, stack_sections(reports, left()))


def plan_verdict(reports: Sequence[StackReport]) -> tuple[StatusState, str]:
    counts = count_words(total(reports))
    failed = sum(report.kind == "error" for report in reports)
    if failed and failed == len(reports):
        return "failure", "Plan failed"
    if failed:
        return "failure", f"Plan failed for {plural(failed, 'stack')}; otherwise {counts}"
    if removed := sum(report.is_trouble for report in reports):
        return "failure", f"Plan: {plural(removed, 'stack')} removed but not destroyed; otherwise {counts}"
    return "success", f"Plan: {counts}"


def plan_comment(
    reports: Sequence[StackReport], notes: Sequence[str], head: str, branch: str, base: str, limit: int
) -> str:
    footer = f"Planned {code(head[:7])} as merged with {code(branch)} at {code(base[:7])}."
    if total(reports):
        footer += " Merging applies these changes, and nothing that was not reviewed."
    footer = f"<sub>{footer}</sub>"
    room = limit - len(footer) - 2
    if not reports and not notes:
        notes = ["This pull request touches no stack."]
    alert = danger_alert(reports, "Merging this", room - 8000)
    title = f"{PLAN_MARKER}\n### {plan_verdict(reports)[1]}"
    return paragraphs(_compose(title, alert, reports, notes, room), footer)


def not_planned_comment(reason: str) -> str:
    return f"{PLAN_MARKER}\n### Not planned\n\n{reason}"


def conflict_reason(branch: str, paths: Sequence[str]) -> str:
    if not paths:
        return f"This pull request shares no history with {code(branch)}."
    listing = fit_lines([f"- {code(path)}" for path in paths], 10_000, "- and {} more")
    return f"This pull request conflicts with {code(branch)}. Resolve the conflict and push.\n\n{listing}"


def apply_verdict(report: StackReport) -> tuple[StatusState, str]:
    if report.kind == "held":
        return "failure", f"Held: {plural(len(report.items), 'change')} not reviewed"
    if report.kind == "removed":
        return ("failure", "Removed but not destroyed") if report.is_trouble else ("success", "Removed")
    if report.kind == "applied":
        return "success", f"Applied: {state_words(report)}"
    return ("failure", "The apply failed") if report.kind == "failed" else ("error", "Could not be applied")


def apply_summary(marker: str, reports: Sequence[StackReport], limit: int) -> str:
    kinds = {report.kind for report in reports if report.is_trouble}
    if kinds & {"failed", "error"}:
        title = "Apply failed"
    elif kinds:
        title = "Apply held" if "held" in kinds else "Removed but not destroyed"
    else:
        title = f"Applied: {count_words(total(reports), done=True)}"
    alert = danger_alert([r for r in reports if r.kind == "held"], "The held plan", limit // 2)
    notes = [HOLD_ADVICE] * ("held" in kinds) + [FAILURE_ADVICE] * ("failed" in kinds)
    return _compose(f"{marker}\n### {title}", alert, reports, notes, limit)


def removal_note(resources: int | None) -> str:
    if resources == 0:
        return "The stack is removed. Its state holds no resources."
    held = "any resources that it has" if resources is None else f"its {plural(resources, 'resource')}"
    return (
        f"The stack is removed, which leaves {held} running and unmanaged. To destroy them, keep the stack "
        "for now with only its `terraform` and `provider` blocks, and merge that first. To keep them, put "
        "`removed` blocks in their place first."
    )
