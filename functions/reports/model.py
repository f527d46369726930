"""What there is to say about a stack. Every text here is untrusted, and none holds a secret."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Problem(_Frozen):
    summary: str
    # The excerpt and the advice.
    text: str = ""
    # From the repository's top.
    file: str | None = None
    line: int | None = None


class Item(_Frozen):
    address: str
    label: str
    # Plain words of ours, and the names that they speak of.
    remark: str = ""
    names: tuple[str, ...] = ()


class StackReport(_Frozen):
    stack: str
    kind: Literal["planned", "error", "removed", "applied", "held", "failed"]
    # By the fields of the engine's Counts, and "outputs". Zeros are left out.
    counts: dict[str, int] = {}
    # What is destroyed, replaced or forgotten.
    dangers: tuple[Item, ...] = ()
    diff: str = ""
    # What changed outside.
    drift: str = ""
    # Where the whole diff is kept.
    location: str | None = None
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    # For a hold, the changes that were not reviewed. For a failure, what became of each change.
    items: tuple[Item, ...] = ()
    # In Markdown.
    notes: tuple[str, ...] = ()
    # For a removed stack, how many objects its state holds, if that is known.
    resources: int | None = None

    @property
    def is_trouble(self) -> bool:
        return self.resources != 0 if self.kind == "removed" else self.kind not in ("planned", "applied")
