"""An edit behind "(known after apply)" must change the digest that a review compares, and no other may."""

import pytest

from tests.support.stack import Stack, thing

FILES = {
    "main.tf": thing("a")
    + thing("z")
    + """
variable "suffix" { default = "one" }
locals {
  settings = { used = "x", unused = "x" }
  joined   = "${cloud_thing.a.id}-${var.suffix}-${local.settings.used}"
}
module "m" {
  source   = "./m"
  for_each = { k = lower(cloud_thing.a.id) }
  given    = [local.joined, each.value]
}
"""
    + thing(
        "b",
        'note = templatefile("note.tpl", { id = module.m["k"].passed })',
        'password_wo = "first"',
        'provisioner "note" { text = "${file("script")} ${self.id} ${local.settings.used}" }',
    ),
    "m/main.tf": 'variable "given" {}\noutput "passed" { value = join(",", var.given) }\n',
    "note.tpl": "id ${id}",
    "script": "echo",
}


def digests(folder, name="main.tf", old="", new=""):
    stack = Stack(folder)
    assert old in FILES[name]
    for path, text in FILES.items():
        stack.write(text.replace(old, new) if path == name and old else text, path)
    (change,) = (change for change in stack.plan().changes if change.address.resource.name == "b")
    return {**change.unknown_sources, "provisioners": change.provisioners}


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("main.tf", '"one"', '"two"', {"note"}),
        ("main.tf", '{ used = "x"', '{ used = "y"', {"note", "provisioners"}),
        ("main.tf", "${cloud_thing.a.id}-", "${cloud_thing.z.id}-", {"note"}),
        ("main.tf", "lower(", "upper(", {"note"}),
        ("main.tf", '"first"', '"second"', {"password_wo"}),
        ("main.tf", "${self.id}", "${self.name}", {"provisioners"}),
        ("m/main.tf", '","', '";"', {"note"}),
        ("note.tpl", "id $", "key $", {"note", "password_wo"}),
        ("script", "echo", "rm", {"provisioners"}),
        ("main.tf", 'unused = "x"', 'unused = "y"', set()),
        ("main.tf", "locals {", '# A comment.\nresource "terraform_data" "other" {}\nlocals {', set()),
        ("main.tf", "joined   =", "joined =", set()),
    ],
)
def test_what_changes_a_digest(tmp_path, name, old, new, changed):
    before, after = digests(tmp_path / "before"), digests(tmp_path / "after", name, old, new)
    assert {key for key in before if before[key] != after[key]} == changed
