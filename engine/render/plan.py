"""A whole plan as text. Its warnings are not part of it: see `engine.render.diagnostics`."""

from collections.abc import Sequence

from engine.plan.model import Action, Change, Counts, Plan, PlanMode
from engine.render.diff import SYMBOLS, render_change, render_drifted, render_output_changes
from engine.render.lines import Line, Span, Style, paragraphs

_LEGEND = {
    Action.CREATE: "create",
    Action.UPDATE: "update in-place",
    Action.DELETE: "destroy",
    Action.DELETE_THEN_CREATE: "destroy and then create replacement",
    Action.CREATE_THEN_DELETE: "create replacement and then destroy",
    Action.READ: "read (data resources)",
    Action.FORGET: "forget",
}
_NOTHING_TO_DO = {
    PlanMode.NORMAL: "Your infrastructure matches the configuration.",
    PlanMode.DESTROY: "No objects need to be destroyed.",
    PlanMode.REFRESH_ONLY: "Your infrastructure still matches the state.",
}


def render_plan(plan: Plan) -> list[Line]:
    """Drift is included only in a refresh-only plan, where it is the change."""
    if not plan.has_changes:
        return [
            Line(
                Span("No changes.", Style.SUCCESS),
                Span(f" {_NOTHING_TO_DO[plan.options.mode]}", Style.STRONG),
            )
        ]
    sections: list[list[Line]] = []
    if plan.options.mode is PlanMode.REFRESH_ONLY and plan.drift:
        sections += [
            render_drift_note(plan, plan.drift),
            [Line("This is a refresh-only plan: applying it only records these values in the state.")],
        ]
    if changes := [change for change in plan.changes if change.is_change]:
        sections += [
            _legend(changes),
            [Line("mergeform will perform the following actions:")],
            *(render_change(change, plan.schema_of(change)) for change in changes),
            [Line(Span("Plan:", Style.STRONG), f" {plan_summary(plan.counts)}.")],
        ]
    if outputs := render_output_changes(plan.outputs):
        sections.append([Line(Span("Changes to Outputs:", Style.STRONG)), *outputs])
    return paragraphs(sections)


def render_drift_note(plan: Plan, drift: Sequence[Change]) -> list[Line]:
    """Some of the plan's drift, under a heading; empty when there is none."""
    heading = Line(
        Span("Note:", Style.READ), Span(" Objects have changed outside of mergeform", Style.STRONG)
    )
    return paragraphs([[heading], _drifted(plan, drift)]) if drift else []


def _drifted(plan: Plan, drift: Sequence[Change]) -> list[Line]:
    return paragraphs(render_drifted(change, plan.schema_of(change)) for change in drift)


def plan_summary(counts: Counts) -> str:
    return _summary(counts, "to import", "to add", "to change", "to destroy", "to forget")


def apply_summary(counts: Counts) -> str:
    return _summary(counts, "imported", "added", "changed", "destroyed", "forgotten")


def _summary(counts: Counts, imports: str, add: str, change: str, destroy: str, forget: str) -> str:
    parts = [
        f"{counts.imports} {imports}" if counts.imports else "",
        f"{counts.add + counts.replace} {add}",
        f"{counts.change} {change}",
        f"{counts.destroy + counts.replace} {destroy}",
        f"{counts.forget} {forget}" if counts.forget else "",
    ]
    return ", ".join(filter(None, parts))


def _legend(changes: Sequence[Change]) -> list[Line]:
    used = {change.action for change in changes}
    entries = [
        Line(text, indent=4, symbol=SYMBOLS[action]) for action, text in _LEGEND.items() if action in used
    ]
    return [Line("Resource actions are indicated with the following symbols:"), *entries] if entries else []
