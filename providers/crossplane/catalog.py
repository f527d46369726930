"""The kinds that manifests may have."""

from collections.abc import Sequence

from engine.ports.kinds import Family


def native_kinds() -> Sequence[Family]:
    from providers.ionos.crossplane import FAMILY

    return [FAMILY]
