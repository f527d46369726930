"""What there is to plan for a pull request, as merged with its base."""

from dataclasses import dataclass, field

from engine.diagnostics import DiagnosticError
from functions.reports.comments import removal_note
from functions.reports.markdown import code
from functions.reports.model import StackReport
from functions.reports.summary import error_report
from functions.stores.models import JobStack, Stack, StackRecord
from functions.workflow.checkout import Checkout
from functions.workflow.inventory import Inventory, Touch
from functions.workflow.settings import FILE_NAME, read_settings


@dataclass
class Selection:
    stacks: list[JobStack] = field(default_factory=list)
    reports: list[StackReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def select(checkout: Checkout, branch: str, merged: Inventory, records: dict[str, StackRecord]) -> Selection:
    selection = Selection()
    base = checkout.at(checkout.tip(branch))
    before: dict[str, Stack] = {}
    broken = None
    try:
        before = checkout.stacks(branch)
    except DiagnosticError as failure:
        broken = failure
    try:
        proposed = _proposed(checkout, branch, base, merged, selection)
        if broken and proposed is None:
            raise broken
        after = {} if broken else merged.stacks(checkout.settings, branch)
    except DiagnosticError as failure:
        selection.reports.append(error_report(FILE_NAME, failure.diagnostics))
        return selection

    future = after if proposed is None else proposed
    if proposed is not None:
        selection.notes.append(
            _settings_note([key for key, stack in future.items() if stack != after.get(key)])
        )
    elif branch not in checkout.settings.branches:
        selection.notes.append(f"No stack applies from {code(branch)}.")
    for key in sorted(before.keys() - future.keys()):
        resources = records[key].resources if key in records else None
        notes = (removal_note(resources),)
        selection.reports.append(StackReport(stack=key, kind="removed", resources=resources, notes=notes))
    for key, stack in after.items():
        touch = merged.touch(stack, base) if before.get(key) == stack else Touch.YES
        if touch is Touch.MAYBE and _reads_no_change(checkout, stack, records.get(key), base, merged):
            continue
        if key in future and touch is not Touch.NO:
            selection.stacks.append(JobStack(id=key, stack=stack, tentative=touch is Touch.MAYBE))
    return selection


def _reads_no_change(
    checkout: Checkout, stack: Stack, record: StackRecord | None, base: Inventory, merged: Inventory
) -> bool:
    """The last plan on the branch noted which files the stack reads, which saves a tentative plan."""
    last = record.last if record else None
    return checkout.is_as_planned(stack, last, base) and checkout.is_as_planned(stack, last, merged)


def _proposed(
    checkout: Checkout, branch: str, base: Inventory, merged: Inventory, selection: Selection
) -> dict[str, Stack] | None:
    """The stacks under the pull request's own settings, if it changes them. They are checked, never used."""
    if branch != checkout.default_branch:
        return None
    settings = read_settings(merged.source, branch)
    if not merged.source.differs(base.source, [("read", FILE_NAME)]):
        return None
    for entry in settings.file.stacks:
        if settings.branch_of(entry) == branch and not merged.matches(entry):
            selection.notes.append(f"In `{FILE_NAME}`, {code(entry.path)} matches no root module.")
    return merged.stacks(settings, branch)


def _settings_note(affected: list[str]) -> str:
    note = f"This changes `{FILE_NAME}`, which takes effect once merged."
    if affected:
        names = ", ".join(map(code, affected[:20])) + ", …" * (len(affected) > 20)
        note += f" If that calls for changes in {names}, they wait for a later pull request to review them."
    return note
