"""The same suites through OpenTofu and mergeform."""

import json

import pytest

from tests.support.cli import Cli
from tests.support.sampling import sample
from tests.support.suites import CASES, FLAGS, MODULES, holds, run

JSON_FILE = {
    "variables": {"name": "json"},
    "run": {
        "r": {"command": "plan", "assert": [{"condition": '${local.loud == "JSON"}', "error_message": "No."}]}
    },
}
FALSE = run(holds('var.name == "x"'))
OTHER_FILES = {
    "beside.tftest.hcl": (run(), "pass"),
    "tests/in_json.tftest.json": (json.dumps(JSON_FILE), "pass"),
    "tests/twin.tftest.hcl": (FALSE, None),
    "tests/twin.tofutest.hcl": (run(), "pass"),
    "tests/deeper/unseen.tftest.hcl": (FALSE, None),
    "tests/.hidden.tftest.hcl": (FALSE, None),
    "elsewhere/false.tftest.hcl": (FALSE, None),
}
COMPARED = sorted({*sample(list(CASES), 12), "error_skips", "false_goes_on"})
FILES = {f"tests/{name}.tftest.hcl": CASES[name] for name in COMPARED} | OTHER_FILES


def messages(output):
    return [json.loads(line) for line in output.splitlines()]


def bodies(output, kind):
    return [message[kind] for message in messages(output) if message["type"] == kind]


def statuses(output):
    runs = {file["path"]: [] for file in bodies(output, "test_file")}
    for ended in bodies(output, "test_run"):
        runs[ended["path"]].append(ended["status"])
    return {path: " ".join(found) for path, found in runs.items()}


@pytest.fixture(scope="module")
def both(tofu, tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("suites"))
    for name, text in (MODULES | {name: text for name, (text, _) in FILES.items()}).items():
        cli.write(text, name)
    tofu.run(cli.folder, "init")

    def test(*flags):
        theirs = tofu.run(cli.folder, "test", *flags, check=False)
        ours = cli("test", *flags, code=theirs.returncode)
        assert not list(cli.folder.glob("*.tfstate"))
        return ours.out, theirs.stdout, ours.code

    return test


@pytest.fixture(scope="module")
def everything(both):
    return both("-json", *FLAGS)


@pytest.mark.parametrize("name", CASES)
def test_each_run_ends_as_the_table_says(tmp_path, name):
    cli, (text, expected) = Cli(tmp_path), CASES[name]
    for path, content in (MODULES | {"a.tftest.hcl": text}).items():
        cli.write(content, path)
    result = cli("test", "-json", *FLAGS, code=int(bool(set(expected.split()) - {"pass"})))
    assert statuses(result.out) == {"a.tftest.hcl": expected}, result.out
    assert "Internal error" not in result.out


@pytest.mark.parametrize("name", FILES)
def test_each_run_ends_as_in_opentofu(everything, name):
    ours, theirs, _ = everything
    said = [it for it in messages(ours + theirs) if it.get("@testfile") == name and "diagnostic" in it]
    expected = FILES[name][1]
    assert (statuses(ours).get(name), statuses(theirs).get(name)) == (expected, expected), "\n".join(
        f"{it['@module']}: {it['@message']}: {it['diagnostic']['detail']}" for it in said
    )


@pytest.mark.parametrize("kind", ["test_abstract", "test_file", "test_summary"])
def test_the_messages_are_opentofus(everything, kind):
    ours, theirs, code = everything
    # OpenTofu lists a file without runs as null.
    assert bodies(ours, kind) == bodies(theirs.replace('.hcl":null', '.hcl":[]'), kind)
    assert code == 1


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["-filter=beside.tftest.hcl", "-filter=tests/twin.tofutest.hcl"], 0),
        (["-filter=tests/error_skips.tftest.hcl", "-filter=tests/false_goes_on.tftest.hcl"], 1),
        (["-test-directory=elsewhere"], 1),
    ],
)
def test_the_text_and_exit_code_are_opentofus(both, flags, code):
    def outline(output):
        return [line for line in output.splitlines() if "... " in line or " passed, " in line]

    ours, theirs, ended = both(*flags)
    assert outline(ours) == outline(theirs) != []
    assert ended == code
