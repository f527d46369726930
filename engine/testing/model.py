"""What a test file declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from engine.addresses import ConfigResource, Mode, ModulePath
from engine.config.module import Condition, ProviderBlock, ProviderName, ProviderReference
from engine.diagnostics import Range
from engine.plan.model import PlanOptions
from engine.syntax.body import Argument
from engine.values.value import Value


@dataclass(frozen=True)
class Fixed:
    """Values that a mock or an override gives, by attribute or output."""

    values: Mapping[str, Value]
    range: Range


MockDefaults = Mapping[tuple[Mode, str], Fixed]


@dataclass(frozen=True)
class Overrides:
    resources: Mapping[ConfigResource, Fixed] = field(default_factory=dict)
    modules: Mapping[ModulePath, Fixed] = field(default_factory=dict)


@dataclass(frozen=True)
class FileProvider:
    block: ProviderBlock
    # None unless it is a `mock_provider`.
    defaults: MockDefaults | None = None
    overrides: Overrides = Overrides()


@dataclass(frozen=True)
class ModuleChoice:
    source: str = field(repr=False)
    version: str | None
    range: Range


@dataclass(frozen=True, eq=False)
class RunBlock:
    name: str
    range: Range
    applies: bool
    options: PlanOptions
    # None for the module in the working folder.
    module: ModuleChoice | None
    variables: Mapping[str, Argument]
    providers: Mapping[ProviderName, ProviderReference]
    overrides: Overrides
    assertions: Sequence[Condition]
    # By the address of what must fail.
    expected_failures: Mapping[str, Range]


@dataclass(frozen=True)
class SuiteFile:
    name: str
    variables: Mapping[str, Argument]
    providers: Mapping[ProviderName, FileProvider]
    overrides: Overrides
    runs: Sequence[RunBlock]
