"""Issues: one for a drifted stack, and one for trouble that no pull request can be told about."""

import hashlib
from collections.abc import Callable, Sequence

from functions.reports.markdown import code, paragraphs, title
from functions.reports.model import Problem, StackReport
from functions.reports.sections import count_words, danger_alert, diff, problems

_FINDINGS = "<!-- mergeform:findings -->"
# Kept free, so that a failed check can be reported above the last findings.
_FAILURE_ROOM = 6000


def every_stack(branch: str) -> str:
    """Stands for a branch's stacks when they cannot even be listed. No stack's id starts with a slash."""
    return f"/{branch}"


def _marker(kind: str, stack: str) -> str:
    return f"<!-- mergeform:{kind} {hashlib.sha256(stack.encode()).hexdigest()[:24]} -->"


def _name(stack: str, quote: Callable[[str], str] = title) -> str:
    if stack.startswith("/"):
        return "every stack" if stack == "/" else f"every stack on {quote(stack[1:])}"
    return "the top folder" if stack == "." else quote(stack)


def drift_marker(stack: str) -> str:
    return _marker("drift", stack)


def held_marker(stack: str) -> str:
    return _marker("held", stack)


def held_title(stack: str) -> str:
    return f"Changes to {_name(stack)} are not applied"


def drift_issue(report: StackReport, branch: str, limit: int) -> tuple[str, str]:
    room = limit - _FAILURE_ROOM - 2000
    alert = danger_alert([report], "Restoring it", room // 3)
    outside = diff(report.drift, report.location, room // 3)
    body = paragraphs(
        f"{drift_marker(report.stack)}\n{_FINDINGS}",
        f"{code(report.stack)} no longer matches its configuration on {code(branch)}.",
        outside and f"### Changed outside mergeform\n\n{outside}",
        f"### To restore it: {count_words(report.counts)}",
        alert,
        diff(report.diff, report.location, room - len(alert) - len(outside)),
        "To restore it, merge a pull request that touches the stack. To keep the change, write it into the "
        "configuration. This issue closes once a check finds no drift.",
    )
    return f"Drift in {_name(report.stack)}", body


def failed_check_issue(stack: str, found: Sequence[Problem], previous_body: str) -> tuple[str, str]:
    _, has_findings, findings = previous_body.partition(f"\n{_FINDINGS}\n")
    subject = _name(stack, code)
    body = paragraphs(
        drift_marker(stack),
        f"> [!WARNING]\n> **The latest check of {subject} failed, so it may have drifted.**",
        # A problem's text must not pass for the findings at the next failure.
        problems(found, _FAILURE_ROOM - 1000).replace(_FINDINGS, ""),
        has_findings and f"The last check that worked found this:\n\n{_FINDINGS}\n{findings}",
    )
    return f"{'Drift in' if has_findings else 'Drift check failed for'} {_name(stack)}", body
