"""Reviewed changes compose, and a comment says who caused each change that is not the pull request's own."""

import json

import pytest

from mergeform_engine.diagnostics import error
from mergeform_functions.models import keys
from mergeform_functions.models.pulls import PostedPlan
from tests.support.runner import CHAIN, Queue, data, suspend_after_one

VARIABLES = 'variable "delay" {}\nvariable "timeout" {}\n'


@pytest.fixture
def queue(runner):
    """Its delay and its timeout are set in a file each, so that git merges any two changes."""
    queue = Queue(runner)
    config = VARIABLES + queue.config("visibility_timeout_seconds = var.timeout", delay="var.delay")
    runner.land({"app/main.tf": config} | delay(1) | timeout(30))
    return queue


def delay(seconds):
    return {"app/delay.auto.tfvars": f"delay = {seconds}"}


def timeout(seconds):
    return {"app/timeout.auto.tfvars": f"timeout = {seconds}"}


def review_of(runner, number):
    return runner.records.find(PostedPlan, runner.repository, f"{number}/")[-1].reviews["app"]


@pytest.mark.parametrize("apply_between", [False, True])
def test_two_pull_requests_change_different_attributes_of_one_queue(runner, queue, apply_between):
    first, second = runner.propose(delay(2)), runner.propose(timeout(60))
    # As the last release stored it.
    stored = json.loads(runner.blobs.get(review_of(runner, first)))
    del stored["along"]
    runner.blobs.put(review_of(runner, first), json.dumps(stored).encode())
    runner.host.merge(first)
    if apply_between:
        runner.applying().complete()
    assert "### Applied: 1 changed" in runner.merge(second) and "### Applied: 1 changed" in runner.outcome(
        first
    )
    assert queue.get("DelaySeconds", "VisibilityTimeout") == [2, 60]


def test_each_part_needs_its_own_approval_and_a_plan_file_that_fits_its_review(runner, queue):
    runner.host.push("main", {"mergeform.yaml": "required_approvals: 1\n"})
    first, second, unmerged = (runner.propose(it) for it in (delay(2), timeout(60), timeout(90)))
    runner.host.approve(first, "writer2")
    runner.host.approve(unmerged, "writer2")
    runner.host.merge(first)
    assert "**not approved** `aws_sqs_queue.q`: it needs 1 more approval" in runner.merge(second)

    runner.host.push("main", {"mergeform.yaml": None} | timeout(90))
    other = runner.blobs.get(keys.reviewed_plan(review_of(runner, unmerged)))
    runner.blobs.put(keys.reviewed_plan(review_of(runner, first)), other)
    runner.host.push("main", delay(1))
    runner.applying().complete()
    assert "### Apply held" in runner.outcome(first) and queue.get("VisibilityTimeout") == [30]


def test_a_hold_names_the_attribute_both_values_and_the_cause(runner, queue):
    number = runner.propose(delay(2))
    queue.set(VisibilityTimeout=600)
    outcome = runner.merge(number)
    assert (
        "`visibility_timeout_seconds` would go from `600` to `30`, but the reviewed plan left it at `30`. "
        "It was changed outside mergeform."
    ) in outcome
    assert "`delay_seconds` would" not in outcome and queue.get("DelaySeconds") == [1]
    assert "someone with write access must comment `/mergeform apply`." in outcome

    queue.set(VisibilityTimeout=30)
    pushed = runner.host.push("main", delay(3))
    runner.applying().complete()
    outcome = runner.outcome(number)
    assert (
        "`delay_seconds` would go from `1` to `3`, but the reviewed plan took it from `1` to `2`." in outcome
    )
    assert f"The commit `{pushed[:7]}` changed this stack, and came from no pull request." in outcome


def test_a_hold_names_the_pull_request_that_came_between_and_no_secret(runner):
    config = (
        'variable "a" {}\nvariable "b" {}\nresource "terraform_data" "x" {\n'
        '  input = { sum = var.a + var.b, key = sensitive("hunter-${var.a + var.b}") }\n}\n'
    )
    runner.land({"app/main.tf": config, "app/a.auto.tfvars": "a = 1", "app/b.auto.tfvars": "b = 10"})
    late = runner.propose({"app/b.auto.tfvars": "b = 20"})
    between = runner.land({"app/a.auto.tfvars": "a = 2"})
    outcome = runner.merge(late)
    assert (
        "`input.sum` would go from `12` to `22`, but the reviewed plan took it from `11` to `21`. "
        f"After the review, pull request {between} was applied."
    ) in outcome
    assert "`input.key` would go from `(sensitive value)`" in outcome and "hunter" not in outcome


def test_undoing_a_hotfix_is_not_passed_off_as_the_authors_change(runner, queue):
    queue.set(VisibilityTimeout=600)
    top, _, diff = runner.comment(runner.propose({"app/more.tf": data("a", 1)})).partition("<details")
    assert "changes that this pull request did not make" in top and "terraform_data" not in top
    assert "`visibility_timeout_seconds` was changed from `30` to `600`. This plan sets it to `30`." in top
    own, _, along = diff.partition("Not from this pull request")
    assert "terraform_data.a" in own and "600 -> 30" not in own and "600 -> 30" in along
    assert "did not make" not in runner.comment(runner.propose(timeout(600) | delay(2)))


def test_what_a_failure_left_and_what_is_held_is_set_apart_and_credited_to_its_own(runner, failing_once):
    failed = runner.propose({"app/main.tf": CHAIN})
    failing_once(error("Throttled", "Try later."))
    runner.merge(failed)
    number = runner.propose({"app/more.tf": data("c", 1)})
    left = f"**left over** `terraform_data.b`: the apply of pull request {failed} ended before"
    assert left in runner.comment(number)
    assert "### Applied: 1 added\n" in runner.merge(number)
    assert "### Applied: 2 added, in 2 attempts\n" in runner.outcome(failed)

    runner.host.push("main", {"app/more.tf": data("c", 2)})
    runner.applying().complete()
    assert "**held** `terraform_data.c`" in runner.comment(runner.propose({"app/d.tf": data("d", 1)}))


def test_what_an_apply_under_way_has_yet_to_do_is_set_apart(runner, creates):
    runner.host.merge(first := runner.propose({"app/main.tf": CHAIN}))
    suspend_after_one(runner.applying().until("work"), creates)
    comment = runner.comment(runner.propose({"app/more.tf": data("c", 1)}))
    assert (
        f"**not applied yet** `terraform_data.b`: the apply of pull request {first} is under way" in comment
    )
    assert "**not applied yet** `terraform_data.c`" not in comment


def test_a_stack_that_destroys_what_another_imports_is_warned_of(runner):
    queue = Queue(runner)
    runner.land({"old/main.tf": queue.config()})
    imports = f'import {{\n  to = aws_sqs_queue.q\n  id = "{queue.url}"\n}}\n'
    number = runner.propose({"old/main.tf": "", "new/main.tf": queue.config() + imports})
    assert "`new` imports this very object** as `aws_sqs_queue.q`" in runner.comment(number)
    runner.push(
        number, {"old/main.tf": "removed {\n  from = aws_sqs_queue.q\n  lifecycle { destroy = false }\n}"}
    )
    assert "1 to forget" in runner.plan(number) and "very object" not in runner.comment(number)
