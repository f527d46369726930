"""A note of the backend that a stack's configuration names, by which the command line reaches its state."""

import hashlib
from collections.abc import Mapping
from typing import Any

from mergeform_engine.ports.store import StateStore
from mergeform_functions.models.base import Versioned
from mergeform_functions.models.scope import Scope
from mergeform_functions.models.stores import Blobs, read_document

# Whoever uses the note brings their own.
_CREDENTIALS = (
    *("access_key", "secret_key", "token", "sse_customer_key", "username", "password", "http_auth"),
    *("client_certificate_pem", "client_private_key_pem", "access_token", "credentials", "encryption_key"),
    *("sas_token", "client_secret", "client_certificate", "client_certificate_password", "oidc_token"),
    *("use_oidc", "oidc_request_token", "customer_provided_key"),
)


class OwnBackend(Versioned):
    kind: str
    settings: dict[str, Any]
    workspace: str
    # Where the runner's bucket keeps the lease and the journal for a backend that cannot.
    beside: str | None = None
    has_lock: bool = True


def _key(repository: str, location: str) -> str:
    return f"outputs/{repository}/{hashlib.sha256(location.encode()).hexdigest()[:32]}.backend.json"


def note_backend(blobs: Blobs, scope: Scope, kind: str, block: Mapping[str, Any], store: StateStore) -> None:
    settings = {**block, **scope.access.backend_config}
    beside = getattr(store, "beside", None)
    note = OwnBackend(
        kind=kind,
        settings={name: it for name, it in settings.items() if name not in _CREDENTIALS},
        workspace=scope.stack.workspace,
        beside=beside and beside.location,
        has_lock=getattr(store, "has_lock", True),
    )
    blobs.put(_key(scope.repository, store.location), note.encode())


def noted_backend(blobs: Blobs, repository: str, location: str) -> OwnBackend | None:
    return read_document(blobs, OwnBackend, _key(repository, location))
