"""The cases that every AWS type is put through. tests/providers/aws/cases/ has a file for each service."""

import importlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.sampling import sample

PROVIDER = 'provider "aws" {\n  s3_use_path_style = true\n}\n'


@dataclass(frozen=True)
class Case:
    """In the HCL, `local.name` is a name that no other run of a case has."""

    type: str
    # The request that makes the object, such as "CreateVpc".
    creates: str
    # The resource's body, and another that it reaches in place. None for a type with nothing to update.
    before: str
    after: str | None
    # Other resources and data sources that it refers to.
    needs: str = ""
    # Tells several cases of one type apart.
    variant: str = ""
    # Formatted with the stored attributes. None for a type that upstream cannot import.
    import_id: str | None = "{id}"
    # Arguments that AWS does not return, so that the plan after an import sets them.
    not_imported: Sequence[str] = ()
    # Attributes that the real provider stores differently on moto. Say why beside each.
    differs_upstream: Sequence[str] = ()
    # Addresses in `needs` whose computed attributes show this resource, so that they drift as it changes.
    echoed_by: Sequence[str] = ()
    # What a plan does after a deletion by hand. "update" for a setting that is only ever reset.
    once_deleted: str = "create"
    # Attributes that the real provider leaves empty on moto, so that our refresh fills them in.
    unread_upstream: Sequence[str] = ()
    # For a type that adopts an object, and only forgets it on destroy.
    survives_destroy: bool = False
    # The real provider sleeps for half a minute or more over it, so it is compared only when asked for.
    slow_upstream: bool = False

    @property
    def label(self):
        return "_".join(filter(None, (self.type, self.variant)))

    @property
    def address(self):
        return f"{self.type}.it"

    def text(self, name, body):
        resource = "" if body is None else f'resource "{self.type}" "it" {{\n{body}\n}}\n'
        return f'locals {{\n  name = "{name}"\n}}\n{self.needs}\n{resource}'


def unique_name():
    return f"t{secrets.token_hex(5)}"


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


def chosen_cases(config, cases, count, seed):
    """A sample, unless the run is `--full` or picks its tests with `-k`."""
    return list(cases) if config.getoption("keyword") else sample(cases, count, seed)


def all_lookups():
    """By service, HCL with data sources whose results must equal the real provider's."""
    return _collected("LOOKUPS")
