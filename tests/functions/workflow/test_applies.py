import dataclasses
import json
import uuid

import pytest

from mergeform_functions.apply import live_branch
from mergeform_functions.forges.base import ForgeUnavailable
from mergeform_functions.models.stack_record import StackRecord
from mergeform_functions.runs.supervision import WorkerBusy, WorkerFailed
from mergeform_functions.supervisor.jobs import StackSupervisor
from mergeform_functions.worker import job
from tests.support.runner import CHAIN, Killed, create_table, data, parameter, suspend_after_one
from tests.support.workers import BUCKET


@pytest.mark.parametrize("style", ["merge", "squash", "rebase"])
def test_a_merge_applies_what_was_reviewed(runner, style):
    number = runner.propose({"app/main.tf": data("a", "one")})
    assert "### Applied: 1 added" in runner.merge(number, style)
    assert runner.inputs() == {"a": "one"} and not runner.is_locked()
    assert (runner.apply_status().state, runner.apply_status().description) == ("success", "Applied: 1 added")
    assert runner.applying().step().status == "done"
    assert runner.open_issues() == []


def test_stacks_have_their_own_state_inputs_and_part_of_the_comment(runner):
    settings = """
stacks:
  - {path: app, name: dev, variables: {v: small}}
  - {path: app, name: prod, var_files: [../vars/prod.tfvars]}
  - {path: app, workspace: blue, variables: {v: "1.10"}}
"""
    runner.host.push("main", {"mergeform.yaml": settings, "vars/prod.tfvars": 'v = "large"'})
    config = 'variable "v" {}\nresource "terraform_data" "a" { input = "${terraform.workspace} ${var.v}" }\n'
    number = runner.land({"app/main.tf": config})
    assert "### Applied: 3 added" in runner.outcome(number)
    assert (runner.inputs("dev"), runner.inputs("prod")) == ({"a": "default small"}, {"a": "default large"})
    assert b"blue 1.10" in runner.blobs.get(f"state/{runner.repository}/app/blue.tfstate")
    assert "### Plan: 1 to change\n" in runner.comment(runner.propose({"vars/prod.tfvars": 'v = "huge"'}))


UNKNOWN = 'resource "terraform_data" "b" { input = %s(terraform_data.a.id) }\n'
MOVED = "moved {\n  from = terraform_data.%s\n  to = terraform_data.new\n}\n"
IMPORT = 'import {\n  to = terraform_data.a\n  id = "%s"\n}\nresource "terraform_data" "a" {}\n'
REGION = """
provider "aws" { region = "%s" }
resource "aws_iam_role" "r" {
  name               = "r"
  assume_role_policy = "{}"
}
"""
SECRET = 'resource "terraform_data" "a" { input = sensitive("%s") }\n'
# What was applied, what was reviewed, what is on the branch by the time of the apply, and the reason to hold.
DIFFERENCES = {
    "address": ("", data("a", 1), data("a", 1) + data("b", 1), "**not reviewed** `terraform_data.b`"),
    "action": (data("a", 1), data("a", 2), data("a", 2, "triggers_replace = 1"), "the action"),
    "after": ("", data("a", 1), data("a", "1"), "in the new values\n"),
    "secret": ("", SECRET % "one", SECRET % "two", "in the new values\n"),
    "unknown": ("", data("a", 1) + UNKNOWN % "upper", data("a", 1) + UNKNOWN % "lower", "in the expressions"),
    "move": (
        data("x", 1),
        data("new", 1) + MOVED % "x",
        data("new", 1) + MOVED % "y",
        "the move",
    ),
    "import": ("", IMPORT % "one", IMPORT % "two", "the import"),
    "target": ("", REGION % "us-east-1", REGION % "eu-west-1", "account, region or endpoints"),
    "output": (
        "",
        'output "o" { value = 1 }',
        'output "o" { value = 2 }',
        "`output.o`: this differs from the reviewed plan in the new values",
    ),
}


@pytest.mark.parametrize("kind", DIFFERENCES)
def test_each_kind_of_difference_holds(runner, kind):
    applied, reviewed, actual, reason = DIFFERENCES[kind]
    if applied:
        runner.land({"app/main.tf": applied})
    before = runner.blobs.get(runner.state_key())
    number = runner.propose({"app/main.tf": reviewed})
    assert runner.plan_status(number).state == "success", runner.comment(number)
    runner.host.merge(number)
    runner.host.push("main", {"app/main.tf": actual})
    runner.applying().complete()
    assert "### Apply held" in runner.outcome(number) and reason in runner.outcome(number)
    assert runner.blobs.get(runner.state_key()) == before and not runner.is_locked()
    assert runner.apply_status().state == "failure"


def test_a_change_made_outside_holds_until_it_is_undone(runner):
    name, ssm = f"/{uuid.uuid4().hex}", runner.aws.client("ssm")
    runner.land({"app/main.tf": parameter(name, "one")})
    number = runner.propose({"app/main.tf": parameter(name, "two")})
    ssm.add_tags_to_resource(ResourceType="Parameter", ResourceId=name, Tags=[{"Key": "by", "Value": "hand"}])
    assert "the present values" in runner.merge(number)
    assert ssm.get_parameter(Name=name)["Parameter"]["Value"] == "one"

    ssm.remove_tags_from_resource(ResourceType="Parameter", ResourceId=name, TagKeys=["by"])
    runner.applying(retry=True).complete()
    assert ssm.get_parameter(Name=name)["Parameter"]["Value"] == "two"
    assert "### Applied" in runner.outcome(number)


def test_a_pull_request_cannot_waive_its_own_approval(runner):
    runner.host.push("main", {"mergeform.yaml": "required_approvals: 1\n"})
    number = runner.propose({"app/main.tf": data("a", 1), "mergeform.yaml": "required_approvals: 0\n"})
    assert "had 0 of the 1 required approvals" in runner.merge(number)


def test_connecting_a_repository_writes_no_state(runner):
    runner.host.push("main", {"app/main.tf": "terraform {}\n"})
    runner.applying().complete()
    assert runner.apply_status().description == "Applied: no changes"
    assert runner.blobs.get(runner.state_key()) is None


@pytest.mark.parametrize("apply_between", [True, False])
def test_an_unrelated_merge_does_not_hold(runner, apply_between):
    first, second = runner.propose({"app/a.tf": data("x", 1)}), runner.propose({"app/b.tf": CHAIN})
    runner.host.merge(first)
    if apply_between:
        runner.applying().complete()
    assert "### Applied" in runner.merge(second) and "### Applied" in runner.outcome(first)
    assert runner.inputs().keys() == {"x", "a", "b"}


def test_a_slow_run_applies_the_tip_not_the_commit_that_started_it(runner, creates):
    runner.host.merge(runner.propose({"app/main.tf": data("a", "old")}))
    slow = runner.applying().until("work")
    runner.land({"app/main.tf": data("a", "new")})
    slow.complete()
    assert runner.inputs() == {"a": "new"} and len(creates) == 1


def test_a_run_that_is_overtaken_before_it_gets_the_lock_starts_again(runner, creates, monkeypatch):
    runner.host.merge(runner.propose({"app/main.tf": data("a", "old")}))
    slow, keep_source = runner.applying().until("work"), live_branch.keep_source

    def overtaken(*arguments):
        monkeypatch.setattr(live_branch, "keep_source", keep_source)
        runner.land({"app/main.tf": data("a", "new")})
        return keep_source(*arguments)

    monkeypatch.setattr(live_branch, "keep_source", overtaken)
    slow.complete()
    assert runner.inputs() == {"a": "new"} and len(creates) == 1


def test_a_review_is_spent_by_its_apply(runner):
    runner.land({"app/main.tf": data("a", 1), "app/keep.tf": ""})
    runner.land({"app/main.tf": None})
    runner.host.push("main", {"app/main.tf": data("a", 1)})
    runner.applying().complete()
    assert runner.inputs() == {} and runner.apply_status().description == "Held: 1 change not reviewed"


def test_the_plan_of_an_earlier_head_authorises_nothing(runner):
    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.push(number, {"README.md": "one more commit"})
    assert "was merged before a plan was posted for its last commit" in runner.merge(number)
    assert runner.inputs() == {}


def test_an_approval_counts_only_from_a_writer_after_the_plan(runner):
    runner.host.push("main", {"mergeform.yaml": "required_approvals: 1\n"})
    by_reader = runner.propose({"one/main.tf": data("a", 1)})
    runner.host.approve(by_reader, "reader")
    assert "had 0 of the 1 required approvals" in runner.merge(by_reader)

    early = runner.open({"two/main.tf": data("a", 1)})
    runner.host.approve(early)
    runner.plan(early)
    assert "was approved before its plan was posted" in runner.merge(early)

    proper = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.approve(proper)
    assert "### Applied" in runner.merge(proper)
    assert (runner.inputs("one"), runner.inputs("two"), runner.inputs()) == ({}, {}, {"a": 1})


def test_an_approval_does_not_cover_what_came_after_it(runner):
    runner.host.push("main", {"mergeform.yaml": "required_approvals: 1\n"})
    pushed = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.approve(pushed)
    runner.push(pushed, {"more/main.tf": data("a", 1)})
    runner.plan(pushed)
    assert "### Apply held" in runner.merge(pushed)
    assert runner.inputs("more") == {}

    replanned = runner.propose({"third/main.tf": data("a", 1)})
    runner.host.approve(replanned)
    runner.host.push("main", {"third/more.tf": data("b", 1)})
    assert "2 to add" in runner.plan(replanned)
    assert "**not approved** `terraform_data.b`" in runner.merge(replanned)


def test_a_direct_push_is_held_until_a_pull_request_reviews_it(runner):
    runner.land({"app/main.tf": data("a", 1)})
    runner.host.push("main", {"app/main.tf": data("a", 2)})
    runner.applying().complete()
    runner.applying(retry=True).complete()
    [issue] = runner.open_issues()
    assert "came from no pull request" in issue.body and runner.apply_status().url.endswith(str(issue.number))
    assert runner.inputs() == {"a": 1}

    runner.land({"app/reviewed.tf": ""})
    assert runner.inputs() == {"a": 2} and runner.open_issues() == []


def test_a_stack_that_was_there_before_the_runner_is_not_applied_unasked(runner):
    runner.host.push("main", {"app/main.tf": data("a", 1)})
    number = runner.land({"other/main.tf": data("a", 1)})
    assert runner.inputs() == {} and runner.apply_status().state == "failure"
    assert "<code>app<" not in runner.outcome(number) and runner.open_issues() == []


def test_a_hold_lifts_when_the_forge_owns_up_to_the_merge(runner, monkeypatch):
    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    with monkeypatch.context() as patch:
        patch.setattr(runner.services().connect(""), "merged_pull_requests", lambda *_: [])
        assert runner.applying().complete().waits == [3]
    assert runner.inputs() == {}
    runner.applying().complete()
    assert runner.inputs() == {"a": 1} and runner.apply_status().state == "success"


def test_an_apply_suspends_at_the_deadline_and_resumes_without_the_forge(runner, creates):
    number = runner.propose({"app/main.tf": CHAIN})
    runner.host.merge(number)
    run = runner.applying().until("work")
    suspend_after_one(run, creates)
    assert len(creates) == 1 and runner.is_locked() and runner.apply_status().state == "pending"

    rival = runner.applying().until("work")
    assert rival.step().status == "wait" and len(creates) == 1
    run.step(open_repository=None)
    assert len(creates) == 2 and not runner.is_locked()
    run.complete(), rival.complete()
    assert "### Applied: 2 added" in runner.outcome(number) and len(creates) == 2


def test_an_apply_that_an_earlier_release_suspended_resumes(runner, creates):
    """That kept the source in the apply's own folder, and not the backend's settings."""
    number = runner.propose({"app/main.tf": CHAIN})
    runner.host.merge(number)
    run = runner.applying().until("work")
    suspend_after_one(run, creates)
    record = runner.records.get(StackRecord, runner.repository, "app")
    applying = record.applying
    runner.blobs.put(f"{applying.folder}/source.zip", runner.blobs.get(applying.source))
    runner.aws.client("s3").delete_object(Bucket=BUCKET, Key=f"{applying.folder}/preparation.json")
    runner.records.save(record.changed(applying=applying.changed(source=None)))
    run.step(open_repository=None)
    assert "### Applied: 2 added" in runner.outcome(number) and len(creates) == 2


@pytest.mark.parametrize("resumed_by", ["the same run", "a later run"])
def test_a_crashed_apply_is_carried_on(runner, creates, monkeypatch, resumed_by):
    number = runner.propose({"app/main.tf": CHAIN})
    runner.host.merge(number)
    run, apply_plan, supervise = runner.applying().until("work"), job.apply_plan, StackSupervisor.apply

    def keeps_the_lock(supervisor, order):
        # As after a kill: the first create is in the journal, and the lock is left to lapse.
        monkeypatch.setattr(order.lock, "release", lambda: order.lock.suspend(0))
        return supervise(supervisor, order)

    def dies(plan, store, lock, context, *rest):
        return apply_plan(plan, store, lock, dataclasses.replace(context, observe=observe), *rest)

    def observe(progress):
        if str(progress.address) == "terraform_data.b":
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(StackSupervisor, "apply", keeps_the_lock)
        patch.setattr(job, "apply_plan", dies)
        run.complete()
    assert runner.is_locked()
    runner.seconds_ahead = 600
    (run if resumed_by == "the same run" else runner.applying()).complete()
    assert "### Applied: 2 added" in runner.outcome(number) and not runner.is_locked()
    assert runner.inputs().keys() == {"a", "b"}


@pytest.mark.parametrize("lost", ["once", "every time"])
def test_the_lock_is_kept_until_a_lost_workers_calls_have_ended(runner, creates, monkeypatch, lost):
    def dies(*_):
        raise WorkerFailed

    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    run = runner.applying().until("work")
    with monkeypatch.context() as patch:
        patch.setattr(job, "apply_plan", dies)
        answer = run.step()
        assert (answer.status, answer.seconds) == ("wait", 90) and runner.is_locked()
        assert runner.applying().until("work").step().status == "wait"
        if lost == "every time":
            run.items[0] = answer.model_copy(update={"waits": 99})
            run.complete()
            assert "did not finish" in runner.outcome(number) and runner.is_locked()
            runner.seconds_ahead = 600
            run = runner.applying()
    run.complete()
    assert "### Applied: 1 added" in runner.outcome(number) and len(creates) == 1


def test_an_apply_that_waits_for_a_worker_is_not_taken_for_a_crashed_one(runner, creates, monkeypatch):
    def is_throttled(*_):
        raise WorkerBusy

    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    run = runner.applying().until("work")
    with monkeypatch.context() as patch:
        patch.setattr(StackSupervisor, "apply", is_throttled)
        assert [run.step().seconds for _ in range(2)] == [1, 2]
    assert runner.applying().until("work").step().status == "wait"
    assert runner.apply_status().state == "pending"
    run.complete()
    assert "### Applied: 1 added" in runner.outcome(number) and len(creates) == 1
    assert [it.result for it in runner.history("apply")] == ["applied"] and not runner.is_locked()


def test_a_lock_that_someone_else_holds_is_waited_for_then_reported(runner):
    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    lock = runner.store().lock("OperationTypeApply")
    run = runner.applying().until("work")
    assert [run.step().seconds for _ in range(3)] == [1, 2, 4]
    run.items[0] = run.next.model_copy(update={"waits": 99})
    run.complete()
    assert lock.id in runner.outcome(number) and runner.apply_status().state == "error"

    lock.release()
    runner.applying().complete()
    assert runner.inputs() == {"a": 1} and runner.apply_status().state == "success"


def test_a_failed_apply_says_what_is_done_and_is_not_repeated_unasked(runner):
    failing = data("a", 1) + (
        'resource "terraform_data" "b" {\n  input = terraform_data.a.id\n  lifecycle {\n    precondition {\n'
        '      condition = terraform_data.a.id == ""\n      error_message = "Not today."\n    }\n  }\n}\n'
    )
    number = runner.propose({"app/main.tf": failing})
    outcome = runner.merge(number)
    assert "### Apply failed" in outcome and "Not today." in outcome and "`app/main.tf:" in outcome
    assert "**done** `terraform_data.a`" in outcome and "**failed** `terraform_data.b`" in outcome
    assert runner.inputs() == {"a": 1} and not runner.is_locked() and runner.apply_status().state == "failure"
    assert runner.applying(retry=True).step().status == "done"

    runner.land({"app/main.tf": CHAIN})
    assert runner.inputs().keys() == {"a", "b"}


def test_the_finaliser_ends_an_applys_status_and_the_sweep_tries_again(runner, monkeypatch):
    def dies(*_):
        raise Killed

    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    run = runner.applying()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(job, "apply_plan", dies)
        run.complete()
    run.step(finalise=True)
    assert runner.apply_status().state == "error" and "did not finish" in runner.outcome(number)
    assert run.complete().message.status == "failed"
    runner.applying().complete()
    assert runner.inputs() == {"a": 1} and runner.apply_status().state == "success"


def test_an_outcome_that_the_forge_missed_is_delivered_by_the_next_run(runner, monkeypatch):
    def down(*_):
        raise ForgeUnavailable("down", 1)

    number = runner.propose({"app/main.tf": data("a", 1)})
    runner.host.merge(number)
    with monkeypatch.context() as patch:
        patch.setattr(runner.services().connect(""), "edit_comment", down)
        assert runner.applying().until("work").step().status == "wait"
    assert runner.inputs() == {"a": 1} and runner.outcome(number) is None
    runner.applying().complete()
    assert "### Applied: 1 added" in runner.outcome(number)


def test_a_declared_backend_is_honoured_and_its_state_is_never_assumed_empty(runner):
    name, s3 = f"theirs-{uuid.uuid4().hex[:8]}", runner.aws.client("s3")
    s3.create_bucket(Bucket=name)
    create_table(runner.aws.client("dynamodb"), name, "LockID")
    backend = 'terraform {\n backend "s3" {\n bucket = "%s"\n key = "%s"\n dynamodb_table = "%s"\n }\n}\n'
    runner.land({"app/main.tf": data("a", 1), "app/backend.tf": backend % (name, "app", name)})
    assert len(json.load(s3.get_object(Bucket=name, Key="app")["Body"])["resources"]) == 1
    assert runner.blobs.get(runner.state_key()) is None

    moved = f"stacks: [{{path: app, state_location: 's3://{name}/elsewhere'}}]"
    runner.host.push("main", {"mergeform.yaml": moved})
    number = runner.propose({"app/backend.tf": backend % (name, "elsewhere", name)})
    assert f"There is no state at s3://{name}/elsewhere" in runner.comment(number)
    assert "state is missing" in runner.merge(number)
    assert [
        item["Key"] for item in s3.list_objects_v2(Bucket=name, Prefix="elsewhere").get("Contents", [])
    ] == []
