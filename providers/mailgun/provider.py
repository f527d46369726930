"""wgebis/mailgun, as far as its domains go."""

from engine.addresses import Mode
from engine.values.types import STRING
from providers.mailgun.connection import Connection
from providers.mailgun.domain import Domain
from providers.sdk.fields import Data, optional, schema
from providers.sdk.provider import NativeProvider, Types
from providers.sdk.surroundings import Surroundings

TYPES: Types = {"mailgun_domain": Domain}


class MailgunProvider(NativeProvider[Connection]):
    version = "0.10.0"
    settling_seconds = 5
    settings = schema(api_key=optional(STRING, sensitive=True))

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__({Mode.MANAGED: TYPES})
        self._surroundings = surroundings

    def connect(self, settings: Data) -> Connection:
        return Connection(settings, self._surroundings)
