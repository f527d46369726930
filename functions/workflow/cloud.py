"""What a stack needs from the outside: its state, its providers and its modules."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from engine.config.tree import ModuleRequest
from engine.ports.provider import Providers
from engine.ports.store import StateStore
from functions.stores.models import Stack
from providers.sources.mounted import Download


class Modules(Protocol):
    def download(self, request: ModuleRequest) -> Download:
        """A remote module, if the deployment allows its host."""


class Cloud(Protocol):
    """A repository's access to state and resources. Without `write`, all of it is read-only."""

    def store(
        self, repository: str, stack: Stack, backend: Mapping[str, Any] | None, write: bool
    ) -> StateStore:
        """`backend` holds an s3 backend's settings. Without it, the state is in the runner's bucket."""

    def providers(self, repository: str, write: bool) -> Providers: ...

    def modules(self, repository: str) -> AbstractContextManager[Modules]: ...
