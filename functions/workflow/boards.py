"""A pull request's one comment and a stack's one issue.

Several kinds of run have a say in each, so each is written whole, from what all of them have stored.
"""

from collections.abc import Mapping

from functions.forges.base import Comment, Forge, Issue, Thread
from functions.reports import comments, issues
from functions.reports.model import PlanSummary, StackReport
from functions.stores.history import DriftRecord
from functions.stores.jobs import Finding
from functions.stores.models import Notice, OutcomeRecord, PullRecord, StackRecord, Summary
from functions.workflow.ports import read_document
from functions.workflow.run import Run


def comment_turn(number: int) -> str:
    return f"comment/{number}"


def _linked(run: Run, report: StackReport) -> StackReport:
    return report.changed(link=run.services.link(run.repository, report.folder)) if report.folder else report


def write_comment(
    run: Run, number: int, plan: PlanSummary | None, latest: Mapping[str, Notice] | None = None
) -> Comment:
    """In the comment's turn. `latest` holds notices, by stack, that no OutcomeRecord names yet."""
    notices = {}
    for outcome in run.records.find(OutcomeRecord, run.repository, f"{Thread('pull', number)}/"):
        if outcome.notice and (notice := read_document(run.blobs, Notice, outcome.notice)):
            notices[outcome.stack] = notice
    notices |= latest or {}
    body = comments.whole_comment(
        plan and plan.changed(reports=tuple(_linked(run, report) for report in plan.reports)),
        [_linked(run, notice.report) for _, notice in sorted(notices.items())],
        any(not notice.early for notice in notices.values()),
        run.forge.comment_limit,
    )
    if existing := run.forge.own_comment(number, comments.MARKER):
        return run.forge.edit_comment(existing.id, body)
    return run.forge.create_comment(number, body)


def show_in_comment(run: Run, number: int, key: str, notice: Notice) -> str:
    with run.exclusive(comment_turn(number)):
        claim = run.records.get(PullRecord, run.repository, str(number))
        summary = read_document(run.blobs, Summary, claim.summary) if claim and claim.summary else None
        stack = notice.report.stack
        comment = write_comment(run, number, summary.plan if summary else None, {stack: notice})
        _note_shown(run, Thread("pull", number), stack, key, notice.hold)
        return comment.url


def last_remark(forge: Forge, thread: Thread) -> int:
    return max((remark.id for remark in forge.remarks(thread)), default=0)


def _note_shown(run: Run, thread: Thread, stack: str, notice: str | None, hold: str | None) -> None:
    """After the writing, so that a remark which may have come before it confirms nothing."""
    name = f"{thread}/{stack}"
    outcome = run.records.get(OutcomeRecord, run.repository, name)
    outcome = outcome or OutcomeRecord(repository=run.repository, name=name, stack=stack)
    if hold and hold != outcome.hold:
        outcome = outcome.changed(last_remark=last_remark(run.forge, thread))
    run.records.save(outcome.changed(notice=notice, hold=hold))


def update_issue(run: Run, stack: str) -> str | None:
    """Opens, updates or closes it. Returns its address while it is open."""
    with run.exclusive(f"issue/{stack}"):
        record = run.records.get(StackRecord, run.repository, stack)
        finding = _standing_finding(run, stack, record)
        notice = _trouble(run, record, finding)
        if finding is None and notice is None:
            close_issue(run.forge, stack)
            return None
        finding = finding or Finding()
        text = issues.stack_issue(
            stack,
            finding.report and _linked(run, finding.report),
            finding.unapplied,
            finding.problems,
            _linked(run, notice.report) if notice else None,
            run.forge.comment_limit,
        )
        issue = put_issue(run.forge, stack, *text)
        _note_shown(run, Thread("issue", issue.number), stack, None, notice.hold if notice else None)
        return issue.url


def _standing_finding(run: Run, stack: str, record: StackRecord | None) -> Finding | None:
    check = run.records.get(DriftRecord, run.repository, stack)
    if check is None or check.finding is None:
        return None
    # A plan that was applied whole has left nothing to find.
    if (
        record
        and record.outcome in ("applied", "removed")
        and (record.settled_at or record.since) > check.checked_at
    ):
        return None
    return read_document(run.blobs, Finding, check.finding)


def _trouble(run: Run, record: StackRecord | None, finding: Finding | None) -> Notice | None:
    notice = read_document(run.blobs, Notice, record.notice) if record and record.notice else None
    if record is None or notice is None or notice.early or not notice.report.is_trouble:
        return None
    # Connecting a repository must not open an issue for each example folder in it.
    told_nobody = not notice.pulls and (record.applied or record.applies) and notice.report.kind != "waiting"
    return notice if finding or told_nobody else None


def put_issue(forge: Forge, stack: str, title: str, body: str) -> Issue:
    issue = forge.own_open_issue(issues.marker(stack))
    if issue is None:
        return forge.create_issue(title, body)
    return (
        issue if (issue.title, issue.body) == (title, body) else forge.edit_issue(issue.number, title, body)
    )


def close_issue(forge: Forge, stack: str) -> None:
    if issue := forge.own_open_issue(issues.marker(stack)):
        forge.close_issue(issue.number)
