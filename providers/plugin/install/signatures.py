"""The OpenPGP signature on a registry's list of checksums."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import pysequoia

from engine.diagnostics import DiagnosticError, error


class Signer(NamedTuple):
    key_id: str
    # It was valid when it signed.
    expired: bool


def find_signer(document: bytes, signature: bytes, keys: Sequence[str]) -> Signer:
    try:
        certificates = [it for key in keys for it in pysequoia.Cert.split_bytes(key.encode())]
        detached = pysequoia.Sig.from_bytes(signature)
    except RuntimeError as problem:
        raise _unsigned(f"The signature or a key cannot be read: {_first_line(problem)}") from None
    signers, cause = [], "The registry names no signing key"
    # One key may be listed twice, before and after its life was extended.
    for certificate in certificates:
        try:
            signers.append(_verify(document, detached, certificate))
        except RuntimeError as problem:
            cause = f"No key that the registry names made a valid signature: {_first_line(problem)}"
    if not signers:
        raise _unsigned(cause)
    return min(signers, key=lambda signer: signer.expired)


def _verify(document: bytes, signature: pysequoia.Sig, certificate: pysequoia.Cert) -> Signer:
    if certificate.is_revoked:
        raise RuntimeError("the key is revoked")
    if not pysequoia.verify(document, lambda ids: [certificate], signature=signature).valid_sigs:
        raise RuntimeError("the signature does not match")
    end = certificate.expiration
    return Signer(certificate.fingerprint[-16:].upper(), end is not None and end < datetime.now(UTC))


def _first_line(problem: RuntimeError) -> str:
    return str(problem).partition("\n")[0].rstrip(".")


def _unsigned(cause: str) -> DiagnosticError:
    return error("Provider signature refused", f"{cause}.")
