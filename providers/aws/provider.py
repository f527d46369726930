"""The native counterpart of hashicorp/aws."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from engine.addresses import Mode
from engine.ports.provider import Attempt, Pending
from engine.schema import Block
from engine.values.value import Value
from providers.aws.catalog import Catalog
from providers.aws.settings import SETTINGS
from providers.sdk.fields import STRINGS, Data, optional, schema, to_block
from providers.sdk.provider import NativeProvider
from providers.sdk.surroundings import Surroundings

if TYPE_CHECKING:
    from providers.aws.connection import AwsConnection

# "Nothing was made" is not believed of a create that began less long ago than this.
SETTLING_SECONDS = 5


class AwsProvider(NativeProvider["AwsConnection"]):
    version = "6.46.0"
    settings = SETTINGS

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__({mode: Catalog(mode) for mode in Mode})
        self._surroundings = surroundings

    def connect(self, settings: Data) -> "AwsConnection":
        from providers.aws.connection import AwsConnection

        return AwsConnection(settings, self._surroundings)

    def meta_schema(self) -> Block:
        return to_block(schema(user_agent=optional(STRINGS)))

    def target(self) -> Mapping[str, str]:
        return self.connection.target()

    def recover(self, type_name: str, planned: Value, attempt: Attempt) -> Pending | None:
        too_soon = SETTLING_SECONDS - (datetime.now(UTC) - attempt.started_at).total_seconds()
        found = super().recover(type_name, planned, attempt)
        if found is None and too_soon > 0:
            time.sleep(min(too_soon, SETTLING_SECONDS))
            return super().recover(type_name, planned, attempt)
        return found
