"""Commands about mergeform itself."""

import json
import platform

import click

from mergeform.cli.command import command
from mergeform.cli.flags import switch
from mergeform.cli.session import Session

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def own_version() -> str:
    from importlib.metadata import version

    return version("mergeform")


@command("version")
@switch("-json", "Print JSON.", to="as_json")
def version(session: Session, as_json: bool) -> None:
    """Show the version."""
    from engine.config.versions import COMPATIBLE_VERSION

    machine = platform.machine().lower()
    system = f"{platform.system().lower()}_{_ARCHITECTURES.get(machine, machine)}"
    if as_json:
        data = {
            "mergeform_version": own_version(),
            "terraform_version": COMPATIBLE_VERSION,
            "platform": system,
            "provider_selections": {},
        }
        session.out.write(json.dumps(data, indent=2) + "\n")
    else:
        session.out.say(
            f"mergeform v{own_version()}", f"on {system}", f"compatible with OpenTofu v{COMPATIBLE_VERSION}"
        )


@command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(session: Session, shell: str) -> None:
    """Print the script that makes a shell complete commands and flags."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    session.out.write(completer(root, {}, "mergeform", "_MERGEFORM_COMPLETE").source() + "\n")
