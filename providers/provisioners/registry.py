"""The provisioners that the command line offers."""

from collections.abc import Mapping
from pathlib import Path

from engine.ports.provisioner import Provisioner
from providers.provisioners.local_exec import LocalExec
from providers.provisioners.remote import File, RemoteExec


def provisioners(folder: Path, environ: Mapping[str, str]) -> Mapping[str, Provisioner]:
    """Relative paths start at `folder`, and commands get `environ`."""
    return {
        "file": File(folder, environ),
        "local-exec": LocalExec(folder, environ),
        "remote-exec": RemoteExec(folder, environ),
    }
