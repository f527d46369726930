import re
import subprocess
import sys
from pathlib import Path

import pytest

import mergeform

CONFIG = """
variable "sizes" { type = list(number) }
resource "terraform_data" "a" { input = var.sizes }
output "sizes" { value = terraform_data.a.output }
"""


def test_plan_and_apply_share_the_folder_with_the_command_line(cli, capsys):
    cli.write(CONFIG)
    stack = mergeform.Stack(cli.folder, variables={"sizes": [1, 2.5]}, workspace="blue")
    stack.init()
    assert stack.validate() == []
    plan = stack.plan()
    assert plan.changes == [mergeform.ResourceChange("terraform_data.a", "create")]
    assert "terraform_data.a will be created" in str(plan)
    plan.save(cli.folder / "saved")
    assert plan.to_json() == cli("show", "-json", "saved").json
    assert stack.apply(stack.load_plan(cli.folder / "saved")) == stack.outputs() == {"sizes": [1, 2.5]}
    assert not stack.plan().has_changes
    assert cli.listed(env={"TF_WORKSPACE": "blue"}) == ["terraform_data.a"]
    with pytest.raises(mergeform.MergeformError, match="stale"):
        stack.apply(plan)
    assert stack.apply(stack.plan(destroy=True)) == {}
    assert capsys.readouterr() == ("", "")


def test_failures_carry_their_problems(cli):
    cli.write('\noutput "x" { value = var.nonesuch }')
    stack = mergeform.Stack(cli.folder)
    with pytest.raises(mergeform.MergeformError, match=r"main\.tf line 2") as caught:
        stack.plan()
    assert caught.value.problems == stack.validate()
    assert [(problem.severity, problem.file, problem.line) for problem in stack.validate()] == [
        ("error", "main.tf", 2)
    ]


def test_a_failed_apply_raises(cli):
    cli.write('resource "null_resource" "a" {\n provisioner "local-exec" { command = "false" }\n}')
    stack = mergeform.Stack(cli.folder)
    with pytest.raises(mergeform.MergeformError) as caught:
        stack.apply(stack.plan())
    assert caught.value.problems[0].address == "null_resource.a"


def test_bad_arguments(cli, tmp_path):
    cli.write(CONFIG)
    with pytest.raises(mergeform.MergeformError, match="JSON data"):
        mergeform.Stack(cli.folder, variables={"sizes": object()}).plan()
    with pytest.raises(mergeform.MergeformError, match="nowhere"):
        mergeform.Stack(tmp_path / "nowhere").outputs()


def test_the_documented_example_runs(cli):
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text()
    cli.write('variable "size" {}\noutput "url" { value = "size-${var.size}" }', "stacks/app/main.tf")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=cli.folder, env=cli.env, text=True)
    assert printed.endswith("\nsize-3\n")
