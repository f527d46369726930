"""What a comment, an issue or a listing says is still so after what happened next."""

from mergeform_engine.diagnostics import error
from mergeform_functions.forges.base import Thread
from mergeform_functions.pages.status import stack_statuses
from tests.support.runner import CHAIN, Queue, data

THROTTLED = error("Throttled", "Try later.")


def check(runner):
    runner.execution("drift").complete()
    return runner.open_issues()


def test_a_retried_apply_reports_the_sum_and_the_attempts(runner, failing_once):
    runner.land({"app/main.tf": data("old", 1)})
    number = runner.propose({"app/main.tf": CHAIN + data("c", 1)})
    failing_once(THROTTLED)
    assert "### Apply failed" in runner.merge(number)
    runner.command(number, "/mergeform apply")
    assert "### Applied: 3 added, 1 destroyed, in 2 attempts\n" in runner.outcome(number)
    assert runner.apply_status().description == "Applied: 3 added, 1 destroyed, in 2 attempts"
    assert "### Applied: 1 added\n" in runner.outcome(runner.land({"app/more.tf": data("d", 1)}))


def test_each_pull_request_of_one_apply_is_credited_with_its_own_changes(runner):
    first, second = runner.propose({"app/a.tf": data("x", 1)}), runner.propose({"app/b.tf": CHAIN})
    runner.host.merge(first)
    assert "### Applied: 2 added\n" in runner.merge(second)
    assert "### Applied: 1 added\n" in runner.outcome(first)
    assert "for other pull requests: 2 added." in runner.outcome(first)
    assert runner.apply_status().description == "Applied: 3 added"


def test_a_plan_made_between_another_merge_and_its_apply_earns_no_credit_for_it(runner):
    runner.host.merge(first := runner.propose({"app/a.tf": data("x", 1)}))
    second = runner.propose({"app/b.tf": data("y", 1)})
    assert "### Plan: 2 to add\n" in runner.comment(second)
    assert "### Applied: 1 added\n" in runner.merge(second)
    assert "### Applied: 1 added\n" in runner.outcome(first)


def test_a_repaired_issue_says_so_and_its_findings_do_not_come_back(runner, failing_once):
    queue = Queue(runner)
    runner.land({"app/main.tf": queue.config()})
    queue.set(DelaySeconds=30)
    [issue] = check(runner)
    for _ in range(2):
        runner.command(Thread("issue", issue.number), "/mergeform apply")
    [closed] = runner.host.issues()
    assert closed.state == "closed" and "**Resolved:**" in closed.body and "Applied: 1 changed" in closed.body
    assert "Nothing was applied" not in closed.body
    [status] = stack_statuses(runner.records, runner.repository)
    assert (status.drift_result, status.needs_attention) == ("repaired", False)

    failing_once(THROTTLED)
    assert "### Apply failed" in runner.merge(runner.propose({"app/chain.tf": CHAIN}))
    assert runner.open_issues() == []
    [issue] = check(runner)
    assert issue.title == "Apply failed for app" and "delay_seconds" not in issue.body


def test_a_clean_check_on_request_closes_a_held_issue(runner):
    queue = Queue(runner)
    runner.land({"app/main.tf": queue.config()})
    queue.set(DelaySeconds=30)
    thread = Thread("issue", check(runner)[0].number)
    runner.command(thread, "/mergeform apply")
    assert "### Apply held" in runner.open_issues()[0].body
    queue.set(DelaySeconds=1)
    runner.command(thread, "/mergeform plan")
    [issue] = runner.host.issues()
    assert issue.state == "closed" and "held" not in issue.body


def test_a_value_that_changes_at_every_apply_is_no_drift(runner):
    queue = Queue(runner)
    stamped = queue.config("tags = { At = timestamp() }\nlifecycle { ignore_changes = [max_message_size] }")
    always = 'resource "terraform_data" "t" { triggers_replace = timestamp() }\n'
    runner.land({"app/main.tf": stamped + always + 'output "t" { value = terraform_data.t.id }'})
    queue.set(MaximumMessageSize=2048)
    assert check(runner) == []
    queue.set(DelaySeconds=30)
    assert "1 -> 30" in check(runner)[0].body
    queue.set(DelaySeconds=1)
    assert check(runner) == []


def test_a_hold_after_a_merge_of_settings_alone_is_told_to_that_pull_request(runner):
    settings = "stacks: [{path: app, variables: {v: %d}}, {path: other}]\n"
    runner.host.push("main", {"mergeform.yaml": settings % 1})
    config = 'variable "v" {}\nresource "terraform_data" "a" { input = var.v }\n'
    runner.land({"app/main.tf": config, "other/main.tf": data("a", 1)})
    outcome = runner.merge(runner.open({"mergeform.yaml": settings % 2}))
    assert "### Apply held" in outcome and "no pull request" not in outcome and "other" not in outcome
    assert runner.open_issues() == []


def test_a_plan_names_what_is_new_by_its_action_and_leaves_no_row_blank(runner):
    runner.land({f"{name}/main.tf": data("a", 1) for name in ("moves", "outputs", "same")})
    moved = data("b", 1) + "moved {\n  from = terraform_data.a\n  to = terraform_data.b\n}\n"
    files = {"moves/main.tf": moved, "outputs/o.tf": 'output "o" { value = 1 }', "same/empty.tf": ""}
    number = runner.propose(files)
    for row in ("`moves` | 1 to move |", "`outputs` | 1 output to change |", "`same` | no changes |"):
        assert row in runner.comment(number)
    runner.push(number, {"same/main.tf": ""})
    news = runner.plan(number).partition("**Since the last plan**")[2]
    assert "**destroy** `terraform_data.a` in `same`: this was not in the last plan" in news
    assert "| `same` | **1 to destroy** |" in runner.comment(number)


def test_a_closed_pull_request_does_not_speak_of_merging_until_it_is_reopened(runner):
    number = runner.propose({"app/main.tf": data("a", 1)})
    assert "Merging applies" in runner.comment(number)
    runner.host.close_pull(number)
    assert "closed without a merge" in runner.plan(number) and "Merging" not in runner.comment(number)
    runner.host.repo.pulls[number].state = "open"
    runner.execution("sweep").complete()
    runner.run_started()
    assert "Merging applies" in runner.comment(number) and "closed" not in runner.comment(number)
    runner.merge(number)
    assert "Merging" not in runner.comment(number)


def test_a_flag_that_a_command_does_not_take_is_refused(runner):
    number = runner.propose({"app/main.tf": data("a", 1)})
    for command in ("apply -replace=a.b", "apply app —target a.b", "cancel --all"):
        assert "does not take" in runner.command(number, f"/mergeform {command}")
