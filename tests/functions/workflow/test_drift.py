import uuid

import pytest

from functions.workflow.messages import Trigger
from tests.support.runner import Execution, data

QUEUE = 'resource "aws_sqs_queue" "q" {\n  name = "%s"\n  delay_seconds = 1\n}\n'


@pytest.fixture
def set_delay(runner):
    name, sqs = uuid.uuid4().hex, runner.aws.client("sqs")
    runner.land({"app/main.tf": QUEUE % name})
    url = sqs.get_queue_url(QueueName=name)["QueueUrl"]
    return lambda seconds: sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": str(seconds)})


def check(runner):
    runner.execution("drift").complete()
    return runner.open_issues()


def test_an_issue_follows_the_drift(runner, set_delay):
    state = runner.blobs.get(runner.state_key())
    assert check(runner) == []
    set_delay(30)
    [issue] = check(runner)
    assert (
        issue.title == "Drift in app"
        and "1 -> 30" in issue.body
        and "To restore it: 1 to change" in issue.body
    )
    set_delay(45)
    [updated] = check(runner)
    assert updated.number == issue.number and "1 -> 45" in updated.body
    set_delay(1)
    assert check(runner) == [] and len(runner.host.issues()) == 1
    assert runner.blobs.get(runner.state_key()) == state


def test_a_failed_check_is_never_clean(runner, set_delay):
    set_delay(30)
    check(runner)
    for _ in range(2):
        run = runner.execution("drift")
        run.planner = lambda *_: None
        run.complete()
    [issue] = runner.open_issues()
    assert issue.body.count("may have drifted") == 1 and issue.body.count("1 -> 30") == 1


def test_a_check_that_cannot_list_the_stacks_says_so(runner):
    runner.host.push("main", {"mergeform.yaml": "stack: []\n"})
    [issue] = check(runner)
    assert issue.title == "Drift check failed for every stack" and "`mergeform.yaml:1`" in issue.body
    runner.host.push("main", {"mergeform.yaml": None})
    assert check(runner) == []


def test_an_apply_that_is_due_held_or_under_way_is_not_drift(runner):
    runner.land({"app/main.tf": data("a", 1)})
    overtaken = runner.execution("drift").until("work")
    number = runner.propose({"app/main.tf": data("a", 2)})
    runner.host.merge(number)
    assert check(runner) == []
    runner.applying().complete()
    overtaken.complete()
    assert runner.open_issues() == []

    runner.merge(runner.open({"app/main.tf": data("a", 3)}))
    assert check(runner) == []


def test_the_sweep_finds_what_no_webhook_announced(runner):
    merged, unplanned = (
        runner.propose({"app/main.tf": data("a", 1)}),
        runner.open({"b/main.tf": data("b", 1)}),
    )
    runner.propose({"c/main.tf": data("c", 1)})
    runner.host.merge(merged)
    Execution(runner, Trigger(kind="sweep")).complete()
    Execution(runner, runner.started.pop()).complete()
    assert [(trigger.kind, trigger.number) for trigger in runner.started] == [
        ("pull_request", unplanned),
        ("branch", 0),
    ]
    runner.run_started()
    assert runner.inputs() == {"a": 1} and "1 to add" in runner.comment(unplanned)


def test_a_stack_on_another_branch_is_applied_and_checked_there(runner):
    runner.host.push("main", {"mergeform.yaml": "stacks:\n  - {path: app, branch: live}\n"})
    runner.host.push("live", {"README.md": "live"})
    number = runner.open({"app/main.tf": data("a", 1)}, base="live")
    runner.plan(number)
    runner.host.merge(number)
    check(runner)
    assert Trigger(kind="drift", repository=runner.repository, branch="live") in runner.started
    runner.run_started()
    assert runner.inputs() == {"a": 1}
