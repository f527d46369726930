"""What the commands that work on a deployed runner share: the flags that find it, and AWS's errors."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from mergeform.cli.flags import GIVEN, together, valued
from mergeform.cli.session import Session

if TYPE_CHECKING:
    from infra.installed import Account

Callback = Callable[..., int | None]

_flags = together(
    valued("-stack-name", "NAME", 'The runner\'s stack. "mergeform" by default.', default="mergeform"),
    valued("-region", "REGION", "Its AWS region. AWS_REGION or the profile's by default."),
    valued("-profile", "NAME", "The AWS profile to use."),
)


def in_account(function: Callback) -> Callback:
    """Adds the flags. `function` takes the `Account` and the stack's name after the session."""

    @functools.wraps(function)
    def run(session: Session, stack_name: str, region: str | None, profile: str | None, **own: Any) -> Any:
        from infra.installed import aws_errors, open_account

        # boto3 itself reads only AWS_DEFAULT_REGION.
        account = open_account(region or session.environ.get("AWS_REGION") or None, profile)
        with aws_errors():
            return function(session, account, stack_name, **own)

    return _flags(run)


def on_runner(function: Callback) -> Callback:
    """Adds the flags. `function` takes the `Installed` runner after the session."""

    @functools.wraps(function)
    def run(session: Session, account: Account, stack_name: str, **own: Any) -> Any:
        from infra.installed import find_installed

        return function(session, find_installed(account, stack_name), **own)

    return in_account(run)


def next_command(name: str, *arguments: str) -> str:
    """A command line for the same runner as the command that is running."""
    given = click.get_current_context().meta[GIVEN]
    flags = [f"-{flag}={value}" for flag, value in given if flag in ("stack-name", "region", "profile")]
    return shlex.join(["mergeform", name, *flags, *arguments])
