"""The providers that come with mergeform. Each is imported when it is first needed."""

from collections.abc import Callable, Mapping

from engine.addresses import BUILTIN_PROVIDER, ProviderSource, parse_provider_source
from engine.ports.provider import Provider
from providers.sdk.surroundings import Surroundings


def _terraform(surroundings: Surroundings) -> Provider:
    from providers.builtin.terraform import TerraformProvider

    return TerraformProvider(surroundings)


def _null(surroundings: Surroundings) -> Provider:
    from providers.builtin.null import NullProvider

    return NullProvider()


def _aws(surroundings: Surroundings) -> Provider:
    from providers.aws.provider import AwsProvider

    return AwsProvider(surroundings)


NATIVE: Mapping[ProviderSource, Callable[[Surroundings], Provider]] = {
    BUILTIN_PROVIDER: _terraform,
    parse_provider_source("hashicorp/aws"): _aws,
    parse_provider_source("hashicorp/null"): _null,
    # OpenTofu's registry offers the same two under its own name.
    parse_provider_source("opentofu/aws"): _aws,
    parse_provider_source("opentofu/null"): _null,
}
