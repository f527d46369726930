"""Python providers in packages that pip has really installed."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.cli import Cli

MANUAL = (Path(__file__).parents[2] / "docs/installing-providers.md").read_text()
PACKAGES = {
    "greeter": (re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], ["acme/greeter"]),
    "broken": ("import nonesuch", ["acme/broken", "acme/twice", "hashicorp/null", "not a source"]),
    "empty": ("create = lambda surroundings: None", ["acme/empty", "acme/twice"]),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for name, (code, sources) in PACKAGES.items():
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: acme-{name}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[mergeform.providers]\n"
            + "".join(f"{it} = acme_{name}:create\n" for it in sources),
            "RECORD": "",
        }
        with zipfile.ZipFile(folder / f"acme_{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"acme_{name}.py", code)
            for file, text in about.items():
                wheel.writestr(f"acme_{name}-1.0.dist-info/{file}", text)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [*install, "--target", folder / "site", *folder.glob("*.whl")], check=True, capture_output=True
    )
    return folder / "site"


@pytest.fixture
def using(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)

    def write(source, rest="", type_name="note"):
        cli, name = Cli(tmp_path / "work"), source.partition("/")[2]
        cli.write(
            f'terraform {{\n required_providers {{\n {name} = {{ source = "{source}" }}\n}}\n}}\n'
            f'resource "{name}_{type_name}" "a" {{ name = "Ada" }}\n{rest}\n'
        )
        return cli

    yield write
    for name in PACKAGES:
        sys.modules.pop(f"acme_{name}", None)


@pytest.mark.parametrize("mode", ["auto", "plugin"])
def test_the_manuals_provider_runs_and_no_other_is_imported(using, mode):
    cli = using("acme/greeter", 'output "text" { value = greeter_note.a.text }')
    cli.env["MERGEFORM_PROVIDERS"] = mode
    assert 'text = "Hello, Ada"' in cli.apply().out
    cli("plan", "-detailed-exitcode")
    assert "native 1.0.0" in cli("init").out
    assert "acme_empty" not in sys.modules


def test_a_type_that_it_lacks_sends_nobody_to_a_registry(using):
    cli = using("acme/greeter", type_name="nose")
    cli("init")
    said = cli.fails("plan")
    assert 'Did you mean "greeter_note"' in said and "plugin" not in said


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            "acme/broken",
            "acme-broken 1.0 registers acme_broken:create for acme/broken, which failed: ModuleNot",
        ),
        ("acme/empty", "it gave a NoneType"),
        ("acme/twice", "the package acme-broken 1.0 and the package acme-empty 1.0 each provide"),
        ("hashicorp/null", "mergeform itself and the package acme-broken 1.0 each provide"),
        ("acme/other", 'registers "not a source"'),
    ],
)
def test_a_package_that_cannot_serve_is_named(using, source, said):
    assert said in using(source).fails("plan")
