"""Styled lines of text, which a terminal, a log and a Markdown comment each show in their own way."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Style(StrEnum):
    PLAIN = "plain"
    STRONG = "strong"
    FAINT = "faint"
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    READ = "read"
    SUCCESS = "success"
    WARNING = "warning"
    DANGER = "danger"
    # The part of an excerpt that a diagnostic is about.
    HIGHLIGHT = "highlight"


class Span(NamedTuple):
    text: str
    style: Style = Style.PLAIN


_SYMBOL_STYLES = {
    "+": Style.CREATE,
    "~": Style.UPDATE,
    "-": Style.DELETE,
    ".": Style.DELETE,
    "<": Style.READ,
    "=": Style.READ,
}
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\t"}


def printable(text: str) -> str:
    """Escapes whatever could move the cursor, start a line or reorder the text around it."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escape(character) for character in text)


def _escape(character: str) -> str:
    code = ord(character)
    return _SHORT_ESCAPES.get(character) or (f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}")


@dataclass(frozen=True, slots=True, init=False)
class Line:
    """The text starts in column `indent`, and `symbol` (such as "+" or "-/+") stands just left of it."""

    spans: tuple[Span, ...]
    indent: int
    symbol: str

    def __init__(self, *parts: Span | str, indent: int = 0, symbol: str = "") -> None:
        spans = (Span(part) if isinstance(part, str) else part for part in parts)
        object.__setattr__(
            self, "spans", tuple(Span(printable(text), style) for text, style in spans if text)
        )
        object.__setattr__(self, "indent", indent)
        object.__setattr__(self, "symbol", symbol)

    @property
    def text(self) -> str:
        """Without the indent and the symbol."""
        return "".join(span.text for span in self.spans)

    def laid_out(self) -> list[Span]:
        """With the indent and the symbol."""
        if not self.symbol:
            return [Span(" " * self.indent), *self.spans] if self.spans else []
        return [
            Span(" " * (self.indent - len(self.symbol) - 1)),
            *(Span(character, _SYMBOL_STYLES.get(character, Style.PLAIN)) for character in self.symbol),
            *((Span(" "), *self.spans) if self.spans else ()),
        ]


BLANK = Line()


def paragraphs(sections: Iterable[list[Line]]) -> list[Line]:
    """The sections that are not empty, with a blank line between each two."""
    return [line for section in sections if section for line in (BLANK, *section)][1:]


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(span.text for span in line.laid_out()) for line in lines)


def as_diff(lines: Iterable[Line]) -> str:
    """For a Markdown diff fence, which colours a line by its first character."""
    return "\n".join(
        line.symbol.replace("~", "!").ljust(line.indent) + line.text if line.spans else line.symbol
        for line in lines
    )
