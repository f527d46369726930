"""Adding an apply to the attempts before it, and crediting each pull request with its own changes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mergeform_functions.models.notices import Notice, Share
from mergeform_functions.models.reviews import PlanFingerprint, ReviewedPull
from mergeform_functions.models.stores import Blobs, read_document
from mergeform_functions.reports import advice


def tallied(blobs: Blobs, notice: Notice, pulls: Sequence[ReviewedPull], earlier: Notice | None) -> Notice:
    """`earlier` is of the apply before it, if that ended early or preceded the merge.

    What is no one's own counts for all.
    """
    is_a_retry = earlier is None or earlier.report.kind != "applied"
    report, shares = notice.report, {}
    owned = _own_changes(blobs, pulls) if pulls[1:] else {}
    claimed = set[str]().union(*owned.values())
    for pull in pulls:
        so_far = earlier.shares.get(pull.number, Share()) if earlier else Share()
        theirs = claimed - owned.get(pull.number, set())
        shares[pull.number] = Share(
            counts=_plus(so_far.counts, [keys for it, keys in report.made.items() if it not in theirs]),
            others=_plus(so_far.others, [keys for it, keys in report.made.items() if it in theirs]),
            attempts=so_far.attempts + 1 if is_a_retry else max(so_far.attempts, 1),
        )
    if earlier:
        counts = _plus(earlier.report.counts, list(report.made.values()))
        report = report.changed(counts=counts, attempts=earlier.report.attempts + is_a_retry)
        if not is_a_retry and earlier.report.counts:
            report = report.with_notes(advice.applied_earlier(earlier.report.counts, earlier.commit))
    return notice.changed(report=report, shares=shares)


def _own_changes(blobs: Blobs, pulls: Sequence[ReviewedPull]) -> dict[int, set[str]]:
    """A plan shows what was merged before it and not applied yet, which stays the earlier one's."""
    owned, earlier = {}, defaultdict[str, list[object]](list)
    for pull in pulls:
        if pull.sign_offs and (review := read_document(blobs, PlanFingerprint, pull.sign_offs[0].review)):
            own = {at for at in review.changes.keys() - review.along if review.changes[at] not in earlier[at]}
            owned[pull.number] = own
            for address in own:
                earlier[address].append(review.changes[address])
    return owned


def _plus(counts: Mapping[str, int], made: Sequence[Sequence[str]]) -> dict[str, int]:
    return dict(Counter(counts) + Counter(key for keys in made for key in keys))
