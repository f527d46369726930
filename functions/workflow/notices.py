"""Telling the forge how a stack's apply ended.

The outcome is recorded first and marked `unreported`, so that whichever run comes next can deliver it.
"""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from functions.forges.base import Forge, ForgeError, ForgeUnavailable
from functions.reports import comments, issues
from functions.stores.models import Notice, OutcomeRecord, StackRecord
from functions.workflow import keys
from functions.workflow.ports import read_document
from functions.workflow.run import Run, logger


def with_notice(run: Run, record: StackRecord, notice: Notice) -> StackRecord:
    """Not saved yet. The same news as last time is not sent again."""
    news = notice.changed(report=notice.report.model_copy(update={"location": None}))
    digest = hashlib.sha256(news.encode()).hexdigest()
    if digest == record.notice_digest:
        return record
    key = f"{keys.apply_folder(run.repository, uuid.uuid4().hex)}/notice.json"
    run.blobs.put(key, notice.encode())
    return record.changed(unreported=key, notice_digest=digest)


def deliver(run: Run, stack: str) -> None:
    with run.exclusive(f"notice/{stack}"):
        record = run.records.get(StackRecord, run.repository, stack)
        if record is None or record.unreported is None:
            return
        if notice := read_document(run.blobs, Notice, record.unreported):
            url = None
            for number in notice.pulls:
                with _unless_refused():
                    url = _comment(run, number, stack, record.unreported)
            with _unless_refused():
                url = _keep_issue(run.forge, record, notice) or url
            with _unless_refused():
                state, description = comments.apply_verdict(notice.report)
                run.forge.set_status(notice.commit, comments.apply_context(stack), state, description, url)
        run.records.save(record.changed(unreported=None))


@contextmanager
def _unless_refused() -> Iterator[None]:
    """A locked conversation, or a repository without issues, must not block the stack for ever."""
    try:
        yield
    except ForgeUnavailable:
        raise
    except ForgeError:
        logger.exception("The forge refused part of a report")


def _comment(run: Run, number: int, stack: str, key: str) -> str:
    with run.exclusive(f"apply/{number}"):
        name = f"{number}/{stack}"
        outcome = run.records.get(OutcomeRecord, run.repository, name)
        outcome = outcome or OutcomeRecord(repository=run.repository, name=name, notice=key)
        run.records.save(outcome.changed(notice=key))
        outcomes = run.records.find(OutcomeRecord, run.repository, f"{number}/")
        notices = (read_document(run.blobs, Notice, item.notice) for item in outcomes)
        reports = [notice.report for notice in notices if notice]
        body = comments.apply_summary(comments.APPLY_MARKER, reports, run.forge.comment_limit)
        if existing := run.forge.own_comment(number, comments.APPLY_MARKER):
            return run.forge.edit_comment(existing.id, body).url
        return run.forge.create_comment(number, body).url


def _keep_issue(forge: Forge, record: StackRecord, notice: Notice) -> str | None:
    marker = issues.held_marker(record.name)
    # Connecting a repository must not open an issue for each example folder in it.
    if notice.report.is_trouble and not notice.pulls and record.applied:
        body = comments.apply_summary(marker, [notice.report], forge.comment_limit)
        return put_issue(forge, marker, issues.held_title(record.name), body)
    if not notice.report.is_trouble:
        close_issue(forge, marker)
    return None


def put_issue(forge: Forge, marker: str, title: str, body: str) -> str:
    issue = forge.own_open_issue(marker)
    if issue is None:
        return forge.create_issue(title, body).url
    if (issue.title, issue.body) != (title, body):
        forge.edit_issue(issue.number, title, body)
    return issue.url


def close_issue(forge: Forge, marker: str) -> None:
    if issue := forge.own_open_issue(marker):
        forge.close_issue(issue.number)
