"""terraform.io/builtin/terraform."""

from collections.abc import Sequence

from engine.addresses import Mode
from engine.values.value import Value
from providers.builtin.remote_state import RemoteState
from providers.builtin.terraform_data import TerraformData
from providers.sdk.fields import Data
from providers.sdk.provider import NativeProvider
from providers.sdk.surroundings import Surroundings


class TerraformProvider(NativeProvider[Surroundings]):
    has_remote_objects = False

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(
            {
                Mode.MANAGED: {"terraform_data": TerraformData},
                Mode.DATA: {"terraform_remote_state": RemoteState},
            }
        )
        self._surroundings = surroundings

    def connect(self, settings: Data) -> Surroundings:
        return self._surroundings

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        from engine.eval.functions.tfvars import terraform_provider_functions

        function = terraform_provider_functions().get(name)
        return function.call(arguments) if function else super().call_function(name, arguments)
