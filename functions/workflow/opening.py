"""Opening one stack within the runner's rules, for the planner and the apply function alike."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from engine.config.inputs import VariableInput, automatic_inputs, input_from_value, inputs_from_file
from engine.config.loader import read_file
from engine.config.static import backend_settings, load_config
from engine.config.tree import Config
from engine.diagnostics import DiagnosticError, Diagnostics, error
from engine.plan.context import Context
from engine.plan.model import Plan, PlanOptions
from engine.plan.planfile import plan_config
from engine.plan.planner import make_plan
from engine.ports.files import Files
from engine.ports.store import StateStore
from engine.values.codec import from_untyped
from engine.values.value import Value
from functions.stores.models import Stack
from functions.workflow.cloud import Cloud
from providers.sources.mounted import MountedModules


@dataclass(frozen=True)
class Neighbours:
    """What a stack is told of the repository's others. None of it comes from a pull request."""

    # By stack id, its own included: where the state was when the stack was last planned on its branch.
    states: Mapping[str, str] = field(default_factory=dict)
    # By variable, upstream stacks' outputs, marked where they are sensitive.
    inputs: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenStack:
    config: Config
    store: StateStore
    # The repository's, with remote modules where `init` would put them.
    files: Files


def open_stack(
    cloud: Cloud,
    repository: str,
    stack: Stack,
    files: Files,
    neighbours: Neighbours,
    write: bool,
    planned: Plan | None = None,
) -> OpenStack:
    """With `planned`, the configuration is that plan's, and nothing is downloaded."""
    inputs = _inputs(stack, files) + [input_from_value(*item) for item in neighbours.inputs.items()]
    if planned:
        config = plan_config(planned, files, inputs)
    else:
        with cloud.modules(repository) as modules:
            files = mounted = MountedModules(files, modules.download)
            config = load_config(files, inputs, stack.workspace, mounted.locate)
        if mounted.records:
            # This time through the manifest, so that the plan's snapshot has all that apply looks for.
            config = load_config(files, inputs, stack.workspace)
    _refuse_provisioners(config)
    backend = backend_settings(config)
    if backend is None:
        store = cloud.store(repository, stack, None, write)
        _refuse_committed_state(stack, files, store)
        return OpenStack(config, store, files)
    try:
        _check_backend(backend.type, backend.values)
        return OpenStack(config, cloud.store(repository, stack, backend.values, write), files)
    except DiagnosticError as failure:
        placed = (replace(item, range=item.range or backend.range) for item in failure.diagnostics)
        raise DiagnosticError(*placed) from None


def plan_stack(cloud: Cloud, repository: str, opened: OpenStack, options: PlanOptions | None = None) -> Plan:
    """Always with read-only access, so that a plan comes out the same whichever function makes it."""
    return make_plan(opened.config, opened.store, Context(cloud.providers(repository, write=False)), options)


def apply_context(cloud: Cloud, repository: str, opened: OpenStack, plan: Plan) -> Context:
    return Context(cloud.providers(repository, write=plan.has_changes))


def _inputs(stack: Stack, files: Files) -> list[VariableInput]:
    inputs = automatic_inputs(files)
    for name in stack.var_files:
        inputs += inputs_from_file(name, read_file(files, name))
    return inputs + [input_from_value(name, from_untyped(data)) for name, data in stack.variables.items()]


def _refuse_provisioners(config: Config) -> None:
    found = Diagnostics()
    detail = "The runner starts no program and opens no connection on a repository's behalf."
    for module in config.modules.values():
        blocks = [block for resource in module.resources.values() for block in resource.provisioners]
        for block in blocks + [block for removed in module.removed for block in removed.provisioners]:
            found.error("Provisioners are not supported in the runner", detail, block.range)
    found.raise_errors()


def _refuse_committed_state(stack: Stack, files: Files, store: StateStore) -> None:
    folder = "" if stack.workspace == "default" else f"terraform.tfstate.d/{stack.workspace}"
    name = posixpath.join(folder, "terraform.tfstate")
    try:
        if files.kind(name) is None:
            return
    except OSError:
        pass  # a link that leads out of the repository counts too
    raise error(
        "The state is committed to the repository",
        f"The runner keeps this stack's state at {store.location}, and cannot update a file in git. "
        f"Copy {posixpath.normpath(posixpath.join(stack.path, name))} there, then delete it here.",
    )


def _check_backend(kind: str, settings: Mapping[str, Any]) -> None:
    if kind != "s3":
        raise error(
            f"The {kind} backend is not supported in the runner",
            "Move the state to an s3 backend, or to the runner's bucket by declaring no backend.",
        )
    if not settings.get("dynamodb_table") and settings.get("use_lockfile") not in (True, "true"):
        detail = "Two applies could overwrite each other. Add use_lockfile = true, or a dynamodb_table."
        raise error("The backend has no lock", detail)
