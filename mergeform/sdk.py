"""The names for writing a native provider. docs/providers.md explains them."""

from engine.addresses import Mode
from engine.diagnostics import error
from engine.schema import Nesting
from engine.values.types import BOOL, NUMBER, STRING, ListType, MapType, SetType
from providers.sdk.compare import is_known
from providers.sdk.fields import Data, block, computed, durations, optional, required, schema, unsupported
from providers.sdk.planning import Plan
from providers.sdk.provider import NativeProvider
from providers.sdk.resource import Change, DataSource, NoAnswer, NotYet, Resource
from providers.sdk.surroundings import Surroundings

__all__ = [
    "BOOL",
    "NUMBER",
    "STRING",
    "Change",
    "Data",
    "DataSource",
    "ListType",
    "MapType",
    "Mode",
    "NativeProvider",
    "Nesting",
    "NoAnswer",
    "NotYet",
    "Plan",
    "Resource",
    "SetType",
    "Surroundings",
    "block",
    "computed",
    "durations",
    "error",
    "is_known",
    "optional",
    "required",
    "schema",
    "unsupported",
]
