"""Noticing what a native provider was asked for and lacks."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from engine.diagnostics import Diagnostic, DiagnosticError
from engine.ports.provider import Provider

# By the summary of a refusal: what is lacking, given the name of the type or function and of the argument.
_REFUSALS = {
    "Argument not implemented": "the argument {argument} of {name}",
    "State is too new": "the stored schema version of {name}",
    "Unsupported move": "a move to {name}",
    "Unknown provider function": "the function {name}",
}
_METHODS = (
    "validate_settings configure validate plan upgrade move_object call_function read_data open_ephemeral"
)


def watch(provider: Provider, lacks: Callable[[str], object]) -> None:
    """From now on, `lacks` hears of each refusal that a plugin would not have made."""

    def note(diagnostics: Iterable[Diagnostic], arguments: tuple[Any, ...]) -> None:
        for item in diagnostics:
            if what := _REFUSALS.get(item.summary):
                names = (it if type(it) is str else getattr(it, "type_name", "") for it in arguments)
                name = next(filter(None, names), "the provider block")
                argument = ".".join(step for step in item.path if isinstance(step, str))
                lacks(what.format(name=name, argument=argument))

    def call(method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            answer = method(*arguments, **named)
        except DiagnosticError as failure:
            note(failure.diagnostics, arguments)
            raise
        if isinstance(answer, list):
            note(answer, arguments)
        return answer

    for name in _METHODS.split():
        setattr(provider, name, partial(call, getattr(provider, name)))
