"""The changes in a pull request's plan that it did not cause, and that merging it would apply too."""

from collections.abc import Iterator
from typing import NamedTuple

from mergeform_engine.plan.model import Plan
from mergeform_engine.plan.saved.planfile import decode_plan
from mergeform_functions.models.jobs import JobStack
from mergeform_functions.models.reports import Item
from mergeform_functions.models.reviews import PlanFingerprint
from mergeform_functions.models.stack_record import Attempt, StackRecord
from mergeform_functions.models.stores import Blobs, read_document
from mergeform_functions.reports import holds
from mergeform_functions.reports.attributes import (
    Undoing,
    at,
    configured_paths,
    overlap,
    path_text,
    same,
    undoings,
    value_texts,
)
from mergeform_functions.reports.markdown import MAX_NAME, code, pull_requests
from mergeform_functions.review.exemptions import continuing

_MAX_ATTRIBUTES = 5


class Along(NamedTuple):
    items: tuple[Item, ...]
    # Those of which the pull request causes no part.
    addresses: tuple[str, ...]


def comes_along(blobs: Blobs, plan: Plan, review: PlanFingerprint, record: StackRecord | None) -> Along:
    undone = undoings(plan)
    items = {str(it.change.object): _undoing(it, plan) for it in undone}
    addresses = {str(it.change.object) for it in undone if _only_restores(it)}
    if record and not record.reserved:
        for item in (*_under_way(blobs, plan, record), *_pending(blobs, plan, review, record)):
            items.setdefault(item.address, item)
            addresses.add(item.address)
    return Along(tuple(items.values()), tuple(sorted(addresses)))


def leaving_out(entry: JobStack, along: Along) -> str:
    """The command that plans again without what comes along, if there is one that fits on a line."""
    addresses = [it for it in along.addresses if not it.startswith("output.") and " (deposed" not in it]
    if not addresses or entry.flags.target or entry.destroy_from:
        return ""
    flags = entry.flags.changed(exclude=(*entry.flags.exclude, *addresses))
    command = f"/mergeform plan {entry.id} {' '.join(flags.words)}"
    return command if len(command) <= MAX_NAME else ""


def _undoing(undoing: Undoing, plan: Plan) -> Item:
    change, drift, paths = undoing
    lines = []
    for path in paths[:_MAX_ATTRIBUTES]:
        sides = (at(side, path) for side in (drift.before, drift.after, change.after))
        stored, found, planned = map(code, value_texts(plan.secrets, *sides))
        name = code(path_text(path, plan.secrets))
        lines.append(f"{name} was changed from {stored} to {found}. This plan sets it to {planned}.")
    return Item(
        address=str(change.object),
        label="changed outside mergeform" if paths else "deleted outside mergeform",
        detail="" if paths else "this plan creates it again",
        lines=(*lines, *holds.more(len(paths) - len(lines))),
    )


def _only_restores(undoing: Undoing) -> bool:
    change, drift, paths = undoing
    return not paths or all(
        any(overlap(path, it) for it in paths) and same(at(change.after, path), at(drift.before, path))
        for path in configured_paths(change)
    )


def _origin(attempt: Attempt) -> str:
    return pull_requests(attempt.numbers) if attempt.pulls else f"the commit {attempt.commit[:7]}"


def _under_way(blobs: Blobs, plan: Plan, record: StackRecord) -> Iterator[Item]:
    if record.applying and (data := blobs.get(f"{record.applying.folder}/plan")):
        detail = f"the apply of {_origin(record.applying.attempt)} is under way"
        for address in sorted(continuing(plan, decode_plan(data))):
            yield Item(address=address, label="not applied yet", detail=detail)


def _pending(blobs: Blobs, plan: Plan, review: PlanFingerprint, record: StackRecord) -> Iterator[Item]:
    """What the branch would apply without this pull request, as far as its last attempt shows."""
    if (last := record.last) is None or record.outcome == "applied":
        return
    origin = _origin(last)

    def shared(key: str) -> list[str]:
        other = read_document(blobs, PlanFingerprint, key) or PlanFingerprint(changes={})
        return [
            address for address, aspects in review.changes.items() if other.changes.get(address) == aspects
        ]

    if record.unfinished and (data := blobs.get(f"{record.unfinished}/plan")):
        detail = f"the apply of {origin} ended before making this change"
        for address in sorted(continuing(plan, decode_plan(data))):
            yield Item(address=address, label="left over", detail=detail)
    for address in shared(record.hold) if record.hold else ():
        yield Item(address=address, label="held", detail=f"the apply of {origin} waits for a confirmation")
    for pull in last.pulls:
        detail = f"it comes from {pull_requests([pull.number])}, which is merged"
        for address in shared(pull.sign_offs[0].review) if pull.sign_offs else ():
            yield Item(address=address, label="not applied yet", detail=detail)
