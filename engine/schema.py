"""The shape of a provider's settings and resources, as Terraform's plugin protocol describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from engine.values.types import DYNAMIC, ListType, MapType, ObjectType, SetType, Type, has_dynamic


class Nesting(StrEnum):
    SINGLE = "single"
    # Like SINGLE, but empty rather than null when the block is left out.
    GROUP = "group"
    LIST = "list"
    SET = "set"
    MAP = "map"


@dataclass(frozen=True)
class Attribute:
    """With `nested`, `type` is `nested.type`, and the inner attributes have flags of their own."""

    type: Type
    required: bool = False
    optional: bool = False
    computed: bool = False
    sensitive: bool = False
    write_only: bool = False
    deprecated: bool = False
    nested: "Nested | None" = None


@dataclass(frozen=True)
class Nested:
    block: "Block"
    nesting: Nesting
    min_items: int = 0
    # Zero means no limit.
    max_items: int = 0

    @cached_property
    def type(self) -> Type:
        element = self.block.type
        if self.nesting in (Nesting.SINGLE, Nesting.GROUP):
            return element
        if self.nesting is Nesting.SET:
            return SetType(element)
        if has_dynamic(element):
            # The elements may differ in type, so the value is a tuple or an object.
            return DYNAMIC
        return ListType(element) if self.nesting is Nesting.LIST else MapType(element)


@dataclass(frozen=True)
class Block:
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    blocks: Mapping[str, Nested] = field(default_factory=dict)

    @cached_property
    def type(self) -> ObjectType:
        members: dict[str, Attribute | Nested] = {**self.attributes, **self.blocks}
        return ObjectType({name: member.type for name, member in members.items()})

    @cached_property
    def nested(self) -> Mapping[str, Nested]:
        """Nested blocks, and attributes with nested attributes."""
        return {name: item.nested for name, item in self.attributes.items() if item.nested} | dict(
            self.blocks
        )

    @cached_property
    def hides_anything(self) -> bool:
        """Whether an attribute, at any depth, is sensitive or write-only."""
        own = any(item.sensitive or item.write_only for item in self.attributes.values())
        return own or any(nested.block.hides_anything for nested in self.nested.values())


@dataclass(frozen=True)
class ResourceSchema:
    block: Block
    version: int = 0
    # Computed attributes that repeat an argument, and so are as sensitive as it is.
    copies: Mapping[str, str] = field(default_factory=dict)
