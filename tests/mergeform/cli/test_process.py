"""What takes a process of its own: terminals, signals, pipes and locks."""

import os
import signal
import subprocess

import pytest

from tests.support.cli import PATIENCE, wait_until

# `slow` runs until the test lets it go. Its shell ignores Ctrl-C, which a terminal sends to it as well.
SLOW = """
resource "terraform_data" "first" {}
resource "terraform_data" "slow" {
  input = terraform_data.first.id
  provisioner "local-exec" {
    command = "trap '' INT HUP; touch started; for i in $(seq 2400); do [ -e go ] && break; sleep 0.05; done"
  }
}
resource "terraform_data" "last" { input = terraform_data.slow.id }
"""


@pytest.fixture
def slow(cli):
    cli.write(SLOW)
    yield cli
    (cli.folder / "go").touch()


def started(cli):
    wait_until((cli.folder / "started").exists)


def test_prompts_hide_secrets_and_the_diff_is_coloured(cli):
    cli.write("""
        variable "name" { description = "Who is it for?" }
        variable "secret" { sensitive = true }
        resource "terraform_data" "a" { input = [var.name, var.secret] }
        output "length" { value = nonsensitive(length(var.secret)) }
    """)
    with cli.terminal("apply") as screen:
        for question, answer in (("Who is it for?", "ada"), ("var.secret", "hunter2"), ("Only 'yes'", "yes")):
            screen.expect(question)
            screen.expect("Enter a value: ")
            screen.type(f"{answer}\n")
        assert screen.finish() == 0
    assert "Creation complete" in screen.text
    assert "length = 7" in screen.text
    assert "hunter2" not in screen.text
    assert b"\x1b[32m+" in screen.raw


def test_no_prompt_without_a_terminal(cli):
    cli.write('variable "name" {}')
    assert "No value for required variable" in cli.fails("plan", input="ada\n")


def test_ctrl_c_at_the_prompt_releases_the_lock(slow):
    with slow.terminal("apply") as screen:
        screen.expect("Enter a value: ")
        assert "lock" in slow.fails("plan")
        assert "lock" in slow.fails("state", "rm", "a.b", "-lock-timeout=10ms")
        slow("plan", "-lock=false")
        screen.type("\x03")
        assert screen.finish() == 1
    assert "Traceback" not in screen.text
    assert [path.name for path in slow.folder.iterdir()] == ["main.tf"]


def test_the_first_ctrl_c_finishes_what_is_running_and_saves(slow):
    with slow.terminal("apply", "-auto-approve") as screen:
        started(slow)
        screen.expect("terraform_data.slow: Still ")
        screen.type("\x03")
        screen.expect("Interrupt received")
        (slow.folder / "go").touch()
        assert screen.finish() == 1
    assert "Apply interrupted" in screen.text
    assert slow.listed() == ["terraform_data.first", "terraform_data.slow"]
    assert slow("journal", "list").out == ""


def test_the_second_signal_exits_at_once_and_loses_nothing(slow):
    with slow.process("apply", "-auto-approve") as child:
        started(slow)
        child.send_signal(signal.SIGTERM)
        assert any(b"Interrupt received" in line for line in child.stdout)
        child.send_signal(signal.SIGTERM)
        assert child.wait(PATIENCE) == 1
    (slow.folder / "go").touch()
    assert "terraform_data.first" in slow("journal", "list").out
    assert "terraform_data.first" in slow.listed()
    assert '"first"' in slow("state", "pull").out
    assert "Cancelled" in slow.fails("journal", "discard", input="no\n")
    slow("journal", "discard", "-force")
    assert slow("journal", "list").out == ""
    assert "terraform_data.first: Creating" not in slow.apply().out
    assert len(slow.listed()) == 3


def test_an_apply_outlives_the_reader_of_its_output(cli):
    cli.write('resource "terraform_data" "a" { count = 3 }')
    reading, writing = os.pipe()
    os.close(reading)
    with cli.process("apply", "-auto-approve", stdout=writing, stderr=subprocess.PIPE) as child:
        os.close(writing)
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"", 0)
    assert len(cli.listed()) == 3


def test_output_that_cannot_be_written_is_an_error(cli):
    cli.write("")
    with (
        (cli.folder / "main.tf").open() as read_only,
        cli.process("version", stdout=read_only, stderr=subprocess.PIPE) as child,
    ):
        assert b"Cannot write the output" in child.stderr.read()
        assert child.wait(PATIENCE) == 1


def test_the_console_carries_on_after_a_mistake(cli):
    with cli.terminal("console") as screen:
        for typed, answer in (("nope(1)", "Error"), ("nope(1)", "Error"), ("6 * 7", "42")):
            screen.expect("> ")
            screen.type(f"{typed}\n")
            screen.expect(answer)
        screen.type("exit\n")
        assert screen.finish() == 0
