"""Finding remote modules where `init` put them, by the manifest that OpenTofu keeps too."""

import json
from functools import cache
from typing import Any

from engine.config.tree import ModuleLocator, ModuleRequest
from engine.config.versions import Constraints, Version
from engine.diagnostics import error
from engine.ports.files import Files

MANIFEST = ".terraform/modules/modules.json"


def installed_modules(files: Files) -> ModuleLocator:
    @cache
    def records() -> dict[str, Any]:
        if files.kind(MANIFEST) is None:
            return {}
        return {record["Key"]: record for record in json.loads(files.read(MANIFEST))["Modules"]}

    def locate(request: ModuleRequest) -> str:
        try:
            record = records().get(".".join(request.path))
            problem = "is not installed yet" if record is None else _staleness(record, request)
            if record is not None and problem is None:
                return str(record["Dir"])
        except (OSError, ValueError, KeyError, TypeError) as damage:
            problem = f"cannot be found through {MANIFEST} ({damage})"
        raise error("Module not installed", f'This module {problem}. Run "mergeform init".', request.range)

    return locate


def _staleness(record: dict[str, Any], request: ModuleRequest) -> str | None:
    if canonical_source(record["Source"]) != canonical_source(request.source):
        return "has a new source since it was installed"
    if request.version and not Constraints.parse(request.version).allows(Version.parse(record["Version"])):
        return f"is installed at version {record['Version']}, which its constraint rules out"
    return None


def canonical_source(source: str) -> str:
    """Equal for the spellings that OpenTofu writes and users type."""
    for host in ("registry.opentofu.org/", "registry.terraform.io/"):
        source = source.removeprefix(host)
    return source
