"""mergeform.yaml."""

import posixpath
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from engine.diagnostics import Diagnostic, DiagnosticError, Range, SourceFile, did_you_mean, error
from functions.workflow.settings_access import AccessSettings
from functions.workflow.settings_base import Strict, Text
from functions.workflow.settings_yaml import Document
from functions.workflow.source import Source

FILE_NAME = "mergeform.yaml"
MAX_BYTES = 256 << 10
VERSION = 1


def _folder(text: str) -> str:
    path = posixpath.normpath(text)
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError("must be a relative path inside the repository")
    if "\\" in path:
        raise ValueError('must have "/" between folders')
    return path


def _name(text: str) -> str:
    if len(text) > 200 or not all(re.fullmatch(r"\w[\w.-]*", part) for part in text.split("/")):
        raise ValueError('may hold up to 200 letters, digits, "_", "-" and ".", with "/" between parts')
    return text


def _workspace(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,89}", text, re.ASCII):
        raise ValueError('may hold up to 90 letters, digits, "_", "-" and "."')
    return text


def _version(number: int) -> int:
    if number != VERSION:
        raise ValueError(f"must be {VERSION}, the only version that this release reads")
    return number


Approvals = Annotated[int, Field(ge=0, le=100)]


class StackSettings(AccessSettings):
    path: Annotated[Text, AfterValidator(_folder)]
    name: Annotated[Text, AfterValidator(_name)] | None = None
    workspace: Annotated[Text, AfterValidator(_workspace)] = "default"
    var_files: list[Text] = []
    variables: dict[str, Any] = {}
    branch: Text | None = None
    required_approvals: Approvals | None = None

    @property
    def is_glob(self) -> bool:
        return any(character in self.path for character in "*?[")

    @model_validator(mode="after")
    def _one_folder_per_name(self) -> Self:
        if self.name and self.is_glob:
            raise ValueError("cannot have both a name and a glob, since each stack needs a name of its own")
        return self


class SettingsFile(Strict):
    version: Annotated[int, AfterValidator(_version)] = VERSION
    branch: Text | None = None
    required_approvals: Approvals = 0
    stacks: list[StackSettings] = [StackSettings(path="**")]


@dataclass(frozen=True)
class Settings:
    file: SettingsFile
    default_branch: str
    document: Document | None = None

    def branch_of(self, entry: StackSettings) -> str:
        return entry.branch or self.file.branch or self.default_branch

    @property
    def branches(self) -> set[str]:
        return {self.branch_of(entry) for entry in self.file.stacks}

    def range_of(self, index: int) -> Range | None:
        return self.document.range_of(("stacks", index, "path")) if self.document else None


def read_settings(source: Source, default_branch: str) -> Settings:
    if FILE_NAME in source.tree.entries:
        try:
            return parse_settings(source.files().read(FILE_NAME), default_branch)
        except OSError as failure:
            raise error(f"{FILE_NAME} cannot be read", f"{failure.strerror}.") from None
    for path in source.tree.entries:
        if path.lower().removeprefix(".") in (FILE_NAME, "mergeform.yml"):
            raise error("The settings file has the wrong name", f"Rename {path} to {FILE_NAME}.")
    return Settings(SettingsFile(), default_branch)


def parse_settings(data: bytes, default_branch: str) -> Settings:
    if len(data) > MAX_BYTES:
        raise error("The settings are too large", f"{FILE_NAME} may hold {MAX_BYTES >> 10} KB.")
    try:
        document = Document(SourceFile(FILE_NAME, data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise error("Invalid encoding", f"Save {FILE_NAME} as UTF-8.") from None
    try:
        file = SettingsFile.model_validate({} if document.data is None else document.data)
    except ValidationError as invalid:
        raise DiagnosticError(*(_diagnostic(document, item) for item in invalid.errors())) from None
    return Settings(file, default_branch, document)


_EXPECTED = {
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "int_type": "must be a whole number, without quotes",
    "missing": "is required",
}


def _diagnostic(document: Document, item: ErrorDetails) -> Diagnostic:
    location = item["loc"]
    where = document.range_of(location)
    if item["type"] == "extra_forbidden":
        known = (StackSettings if len(location) > 1 else SettingsFile).model_fields
        advice = did_you_mean(str(location[-1]), known) or f" The settings here are {', '.join(known)}."
        return Diagnostic("Unknown setting", f'There is no setting "{location[-1]}".{advice}', where)
    subject = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)[1:]
    rule = _EXPECTED.get(item["type"]) or re.sub(r"^(Value error,|Input) ", "", item["msg"])
    return Diagnostic("Invalid setting", f"{subject or 'The file'} {rule}.", where)
