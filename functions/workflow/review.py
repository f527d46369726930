"""What counts as reviewed, and how a plan differs from that."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from engine.plan.model import Plan
from engine.values.value import Mark, Value
from functions.forges.base import Approval, Forge, PullRequest
from functions.reports.model import Item
from functions.reports.summary import changed_outputs, real_changes
from functions.stores.base import Conflict
from functions.stores.models import Posting, Review, ReviewKey
from functions.workflow.ports import Records

# Changing what goes into these makes every stored Review differ, which holds, and never applies.
_ASPECTS = {
    "action": "the action",
    "before": "the present values",
    "after": "the new values",
    "unknowns": "the expressions behind values not yet known",
    "import": "the import",
    "move": "the move",
    "provisioners": "the provisioners",
    "target": "the provider's account, region or endpoints",
    "state": "the state's location",
}


def review_key(records: Records, repository: str) -> bytes:
    """Kept in the table, apart from the hashes, which would otherwise let a short secret be guessed."""
    while (record := records.get(ReviewKey, repository, "review")) is None:
        with suppress(Conflict):
            records.save(ReviewKey(repository=repository, name="review", key=secrets.token_hex(32)))
    return bytes.fromhex(record.key)


def review_of(plan: Plan, key: bytes) -> Review:
    def digest(*data: object) -> str:
        text = json.dumps(data, sort_keys=True).encode()
        return hmac.new(key, text, hashlib.sha256).hexdigest()[:32]

    return Review(
        changes={
            address: {name: digest(address, name, data) for name, data in aspects.items()}
            for address, aspects in _aspects(plan)
        }
    )


def _aspects(plan: Plan) -> Iterator[tuple[str, dict[str, object]]]:
    for change in real_changes(plan):
        source = change.provider.source
        aspects = {
            "action": change.action,
            "before": _canonical(change.before),
            "after": _canonical(change.after),
            "unknowns": dict(change.unknown_sources),
            "import": change.import_id,
            "move": change.moved_from and str(change.moved_from),
            "provisioners": change.provisioners,
            "target": (source.namespace, source.name, dict(plan.provider_targets.get(change.provider, {}))),
            "state": plan.state_location,
        }
        yield str(change.object), aspects
    for output in changed_outputs(plan):
        # An output that stops being sensitive gives a secret away, though its value stays.
        after = (_canonical(output.after), Mark.SENSITIVE in output.after.marks)
        aspects = {"action": output.action, "before": _canonical(output.before), "after": after}
        yield f"output.{output.name}", {**aspects, "state": plan.state_location}


def _canonical(value: Value) -> object:
    """JSON data that tells any two values apart, secrets and unknowns included."""
    raw = value.raw
    if not value.is_known:
        return ["unknown"]
    if isinstance(raw, dict):
        return {key: _canonical(item) for key, item in raw.items()}
    if isinstance(raw, tuple):
        return ["sequence", *map(_canonical, raw)]
    return (
        raw
        if raw is None or isinstance(raw, str | bool)
        else ["number", hex(raw.numerator), hex(raw.denominator)]
    )


def unreviewed(now: Review, reviewed: Sequence[Review]) -> list[Item]:
    """A change must match one reviewed change in every aspect. Parts of several do not add up."""
    found = []
    for address, aspects in now.changes.items():
        candidates = [review.changes[address] for review in reviewed if address in review.changes]
        if not candidates:
            found.append(Item(address=address, label="not reviewed", remark="it is in no reviewed plan"))
        elif differing := min((_differing(aspects, other) for other in candidates), key=len):
            found.append(Item(address=address, label="differs", remark=f"in {' and '.join(differing)}"))
    return found


def _differing(aspects: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return [words for name, words in _ASPECTS.items() if aspects.get(name) != other.get(name)]


def postings_of(records: Records, repository: str, pull: PullRequest) -> list[Posting]:
    """For the head and the branch that were merged, oldest first."""
    found = records.find(Posting, repository, f"{pull.number}/{pull.head_sha}/")
    ours = [posting for posting in found if posting.branch == pull.base_branch]
    return sorted(ours, key=lambda posting: (posting.posted_at, posting.recorded_at))


def reviewed_posting(
    forge: Forge, pull: PullRequest, postings: Sequence[Posting], required: int
) -> Posting | str:
    """The plan that counts for a merged pull request, or the reason why none does."""
    assert pull.merged_at is not None
    standing = [posting for posting in postings if posting.posted_at <= pull.merged_at]
    if not standing:
        return "was merged before a plan was posted for its last commit"
    if not required:
        return standing[-1]
    approvals = [
        approval
        for approval in forge.approvals(pull.number)
        if approval.commit_sha == pull.head_sha
        and approval.submitted_at <= pull.merged_at
        and approval.reviewer.lower() != pull.author.lower()
        and forge.can_write(approval.reviewer)
    ]
    if len(approvals) < required:
        return f"had {len(approvals)} of the {required} required approvals, by writers, of its last commit"
    seen = [posting for posting in standing if any(_follows(approval, posting) for approval in approvals)]
    return seen[-1] if seen else "was approved before its plan was posted"


def _follows(approval: Approval, posting: Posting) -> bool:
    was_there = (approval.reviewer, approval.submitted_at) in posting.earlier_approvals
    return approval.submitted_at >= posting.posted_at and not was_there
