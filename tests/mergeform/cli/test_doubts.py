"""A provisioner that a kill cut off."""

import pytest

from tests.support.cli import PATIENCE

# The first time, it kills the mergeform that started it.
CUT_OFF = """
resource "terraform_data" "a" {
  for_each = { key = 1 }
  provisioner "local-exec" {
    command = "echo run >> runs; [ -e killed ] || { touch killed; kill -9 $PPID; }"
  }
}
"""
ADDRESS = 'terraform_data.a["key"]'


@pytest.fixture
def held(cli):
    cli.write(CUT_OFF)
    with cli.process("apply", "-auto-approve") as child:
        assert child.wait(PATIENCE) < 0
    return cli


def test_it_holds_the_stack_until_it_is_retried(held):
    for command in (["plan"], ["apply", "-auto-approve"], ["destroy", "-auto-approve"]):
        assert f"mergeform apply -retry='{ADDRESS}'" in held.fails(*command)
    held("plan", f"-retry={ADDRESS}", "-out=saved")
    assert "cannot be changed" in held.fails("apply", f"-retry={ADDRESS}", "saved")
    held("apply", "saved")
    assert (held.folder / "runs").read_text() == "run\nrun\n"
    held("plan", "-detailed-exitcode")


def test_untainting_keeps_the_object_as_it_is(held):
    held("untaint", ADDRESS)
    held("plan", "-detailed-exitcode")
    assert (held("journal", "list").out, (held.folder / "runs").read_text()) == ("", "run\n")
