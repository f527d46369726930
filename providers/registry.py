"""Which code answers for each provider."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from engine.addresses import BUILTIN_PROVIDER, ProviderSource, parse_provider_source
from engine.diagnostics import did_you_mean, error
from engine.ports.provider import Provider
from providers.sdk.surroundings import Surroundings

MODE_VARIABLE = "MERGEFORM_PROVIDERS"


def _terraform(surroundings: Surroundings) -> Provider:
    from providers.builtin.terraform import TerraformProvider

    return TerraformProvider(surroundings)


def _null(surroundings: Surroundings) -> Provider:
    from providers.builtin.null import NullProvider

    return NullProvider()


def _aws(surroundings: Surroundings) -> Provider:
    from providers.aws.provider import AwsProvider

    return AwsProvider(surroundings)


_NATIVE: Mapping[ProviderSource, Callable[[Surroundings], Provider]] = {
    BUILTIN_PROVIDER: _terraform,
    parse_provider_source("hashicorp/aws"): _aws,
    parse_provider_source("hashicorp/null"): _null,
    # OpenTofu's registry offers the same two under its own name.
    parse_provider_source("opentofu/aws"): _aws,
    parse_provider_source("opentofu/null"): _null,
}


class ProviderRegistry:
    def __init__(
        self,
        environ: Mapping[str, str],
        folder: Path | None = None,
        confined: bool = False,
        aws_session: Callable[[], Any] | None = None,
    ) -> None:
        self._surroundings = Surroundings(environ, folder, confined, aws_session)

    def create(self, source: ProviderSource) -> Provider:
        self.implementation(source)
        return _NATIVE[source](self._surroundings)

    def implementation(self, source: ProviderSource) -> str:
        mode = self._surroundings.environ.get(MODE_VARIABLE) or "auto"
        if mode == "plugin":
            raise error(
                "Provider plugins are not supported",
                f'{MODE_VARIABLE} is "plugin", but mergeform runs only its native providers. '
                'Unset it, or set it to "auto" or "native".',
            )
        if mode not in ("auto", "native"):
            raise error(f"Invalid {MODE_VARIABLE}", f'It is "{mode}", and must be "auto" or "native".')
        if source not in _NATIVE:
            raise error(
                "Provider not available",
                f"mergeform has no provider {source.namespace}/{source.name} from {source.host}. It has "
                "hashicorp/aws, hashicorp/null and the built-in terraform provider, and does not run "
                f"provider plugins.{_suggestion(source)}",
            )
        return "native"


def _suggestion(source: ProviderSource) -> str:
    names = ["aws", "null"]
    return "" if source.name in names else did_you_mean(source.name, names)
