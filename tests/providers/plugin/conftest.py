import json

import pytest

from tests.support.lifecycle import NOTES, Stack, provide_notes

_REQUIREMENTS = f"""
terraform {{
  required_providers {{
    notes = {{ source = "{NOTES}" }}
  }}
}}
"""


class NotesStack(Stack):
    def __init__(self, folder, tofu):
        self._calls = folder.with_suffix(".calls")
        # grpcio cannot do the TLS that OpenTofu would otherwise ask of the plugin.
        super().__init__(folder, tofu, {"NOTES_CALLS": str(self._calls), "TF_DISABLE_PLUGIN_TLS": "1"})
        self.cli.write(_REQUIREMENTS, "versions.tf")
        self.ours("init")

    def write(self, text):
        self.cli.write(text)
        self._calls.write_text("")

    def apply(self, *arguments, fault="", **options):
        return self.ours("apply", "-auto-approve", *arguments, env={"NOTES_FAULT": fault}, **options)

    def calls(self, method):
        lines = self._calls.read_text().split("\n")[:-1]
        return [call for call in map(json.loads, lines) if call["method"] == method]

    def stored(self, name):
        path = self.folder / "notes" / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def store(self, name, text):
        self.cli.write(json.dumps({"text": text}), f"notes/{name}.json")


@pytest.fixture(scope="session")
def notes_program(tofu):
    return provide_notes(tofu.mirror)


@pytest.fixture
def new_notes(tmp_path, tofu, notes_program):
    return lambda name: NotesStack(tmp_path / name, tofu)


@pytest.fixture
def notes(new_notes):
    return new_notes("stack")
