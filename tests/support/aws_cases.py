"""The cases that every AWS type is put through. tests/providers/aws/cases/ has a file for each service."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support import contract
from tests.support.contract import chosen_cases as chosen_cases
from tests.support.contract import unique_name as unique_name

PROVIDER = 'provider "aws" {\n  s3_use_path_style = true\n}\n'


@dataclass(frozen=True)
class Case(contract.Case):
    """With what the comparison with the real provider needs. `creates` is such as "CreateVpc"."""

    # Attributes that the real provider stores differently on moto. Say why beside each.
    differs_upstream: Sequence[str] = ()
    # Attributes that the real provider leaves empty on moto, so that our refresh fills them in.
    unread_upstream: Sequence[str] = ()
    # The real provider sleeps for half a minute or more over it, so it is compared only when asked for.
    slow_upstream: bool = False


def _collected(name):
    files = sorted(Path(__file__).parents[1].glob("providers/aws/cases/*.py"))
    modules = [importlib.import_module(f"tests.providers.aws.cases.{file.stem}") for file in files]
    return {
        file.stem: getattr(module, name)
        for file, module in zip(files, modules, strict=True)
        if hasattr(module, name)
    }


def all_cases():
    return [case for cases in _collected("CASES").values() for case in cases]


def all_lookups():
    """By service, HCL with data sources whose results must equal the real provider's."""
    return _collected("LOOKUPS")
