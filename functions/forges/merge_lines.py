"""The three-way merge of one text file. As in git, changes that overlap or touch conflict.

dulwich leaves this job to the package merge3, whose licence (GPL) a bundle under ours cannot take in.
"""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# difflib is quadratic or worse. A larger stretch without a unique line counts as rewritten.
_MAX_STRETCH_AREA = 40_000

Lines = Sequence[bytes]


class _Change(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int

    def moved(self, lines: int) -> "_Change":
        return _Change(*(position + lines for position in self))

    def through(self, later: "_Change") -> "_Change":
        return _Change(self.start, later.end, self.new_start, later.new_end)


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The merged text, or None on a conflict."""
    old, *sides = (io.BytesIO(content).readlines() for content in (base, ours, theirs))
    changes = sorted((change, side) for side, new in enumerate(sides) for change in _changes(old, new))
    merged: list[bytes] = []
    copied = index = 0
    while index < len(changes):
        start = end = changes[index][0].start
        spans: dict[int, _Change] = {}
        while index < len(changes) and changes[index][0].start <= end:
            change, side = changes[index]
            spans[side] = spans.get(side, change).through(change)
            end = max(end, change.end)
            index += 1
        versions = {
            b"".join(sides[side][span.new_start - (span.start - start) : span.new_end + (end - span.end)])
            for side, span in spans.items()
        }
        if len(versions) > 1:
            return None
        merged += [*old[copied:start], *versions]
        copied = end
    return b"".join([*merged, *old[copied:]])


def _changes(old: Lines, new: Lines) -> list[_Change]:
    changes: list[_Change] = []
    start = new_start = 0
    for end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        changes += _changes_within(old, new, _Change(start, end, new_start, new_end))
        start, new_start = end + 1, new_end + 1
    return _settled(old, new, changes)


def _anchors(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that each text has exactly once."""
    old_counts, new_counts = Counter(old), Counter(new)
    position = {line: index for index, line in enumerate(new) if old_counts[line] == new_counts[line] == 1}
    run_ends: list[int] = []
    previous: dict[int, int | None] = {}
    old_index = {}
    for index, line in enumerate(old):
        if (new_index := position.get(line)) is not None:
            length = bisect_left(run_ends, new_index)
            run_ends[length : length + 1] = [new_index]
            previous[new_index] = run_ends[length - 1] if length else None
            old_index[new_index] = index
    anchors = []
    last = run_ends[-1] if run_ends else None
    while last is not None:
        anchors.append((old_index[last], last))
        last = previous[last]
    return anchors[::-1]


def _changes_within(old: Lines, new: Lines, stretch: _Change) -> Iterator[_Change]:
    start, end, new_start, new_end = stretch
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    if 0 < (end - start) * (new_end - new_start) <= _MAX_STRETCH_AREA:
        matcher = SequenceMatcher(None, old[start:end], new[new_start:new_end], autojunk=False)
        for tag, a, b, c, d in matcher.get_opcodes():
            if tag != "equal":
                yield _Change(start + a, start + b, new_start + c, new_start + d)
    elif start < end or new_start < new_end:
        yield _Change(start, end, new_start, new_end)


def _settled(old: Lines, new: Lines, changes: list[_Change]) -> list[_Change]:
    """Among repeated lines an insertion or removal fits in several places.

    Like git, join it to a neighbouring change if it reaches one, and otherwise put it last.
    """
    settled: list[_Change] = []
    for index, change in enumerate(changes):
        floor = settled[-1].end if settled else 0
        while change.start > floor and _can_move_down(old, new, change.moved(-1)):
            change = change.moved(-1)
        if settled and change.start == floor:
            change = settled.pop().through(change)
        ceiling = changes[index + 1].start if index + 1 < len(changes) else len(old)
        while change.end < ceiling and _can_move_down(old, new, change):
            change = change.moved(1)
        settled.append(change)
    return settled


def _can_move_down(old: Lines, new: Lines, change: _Change) -> bool:
    if change.start == change.end:
        return new[change.new_start] == new[change.new_end]
    return change.new_start == change.new_end and old[change.start] == old[change.end]
