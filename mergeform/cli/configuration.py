"""The commands that read the configuration and change nothing."""

from collections.abc import Iterator

import click

from engine.addresses import ModulePath
from engine.config.tree import Config
from engine.diagnostics import Diagnostics
from engine.render.diagnostics import diagnostic_to_json
from engine.render.graph import as_dot, as_mermaid
from engine.render.lines import Line, Span, Style
from engine.values.jsontext import dump_json
from mergeform.cli.command import command, variable_flags
from mergeform.cli.flags import switch, valued
from mergeform.cli.session import Session


@command("validate")
@switch("-json", "Print JSON.", to="as_json")
@switch("-compact-warnings", "Show only the summaries of warnings.")
@variable_flags
def validate(session: Session, as_json: bool) -> int:
    """Check the configuration, without reading state or calling any service."""
    from engine.plan.validate import validate as check

    found = Diagnostics()
    with found.catching(), session.folder.context() as context:
        if session.folder.has_configuration:
            config = session.config()
            found.add(*config.warnings, *check(config, context))
    errors = sum(item.is_error for item in found)
    if as_json:
        data = {
            "format_version": "1.0",
            "valid": not errors,
            "error_count": errors,
            "warning_count": len(list(found)) - errors,
            "diagnostics": [diagnostic_to_json(item) for item in found],
        }
        session.out.write(dump_json(data, indent=True) + "\n")
        return 1 if errors else 0
    session.view.diagnostics(found)
    if not errors:
        verdict = (
            "The configuration is valid."
            if session.folder.has_configuration
            else "There is no configuration."
        )
        session.out.show([Line(Span("Success!", Style.SUCCESS), f" {verdict}")])
    return 1 if errors else 0


@command("graph")
@valued(
    "-format", "FORMAT", "dot (the default) or mermaid.", to="language", type=click.Choice(["dot", "mermaid"])
)
@variable_flags
def graph(session: Session, language: str | None) -> None:
    """Print what depends on what, for Graphviz or Mermaid."""
    from engine.plan.graph import declaration_edges

    with session.folder.context() as context:
        edges = declaration_edges(session.config(), context)
    session.out.write(as_mermaid(edges) if language == "mermaid" else as_dot(edges))


@command("providers")
@variable_flags
def providers(session: Session) -> None:
    """Show the providers that the configuration and the state need."""
    from engine.state.ledger import read_state

    config = session.config()
    session.out.say("Providers required by configuration:", ".", *_provider_tree(config, (), ""))
    stored = {str(item.provider.source) for _, item in read_state(session.store(config)).objects()}
    if stored:
        session.out.say(
            "", "Providers required by state:", *(f"    provider[{name}]" for name in sorted(stored))
        )


def _provider_tree(config: Config, path: ModulePath, margin: str) -> Iterator[str]:
    module = config.modules[path]
    names = {
        *module.requirements,
        *(provider.name for provider in module.providers),
        *(resource.provider.provider.name for resource in module.resources.values()),
    }
    branches: list[tuple[str, ModulePath | None]] = []
    for name in sorted(names):
        required = module.requirements.get(name)
        version = f" {required.version.text}" if required and required.version else ""
        branches.append((f"provider[{module.provider_source(name)}]{version}", None))
    branches += [(f"module.{name}", (*path, name)) for name in sorted(module.calls)]
    for number, (label, child) in enumerate(branches, 1):
        last = number == len(branches)
        yield f"{margin}{'└──' if last else '├──'} {label}"
        if child:
            yield from _provider_tree(config, child, margin + ("    " if last else "│   "))
