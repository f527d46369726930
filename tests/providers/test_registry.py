import pytest

from engine.addresses import Mode, parse_provider_source
from engine.diagnostics import DiagnosticError
from providers.registry import ProviderRegistry


@pytest.mark.parametrize("mode", ["", "auto", "native"])
@pytest.mark.parametrize(
    ("source", "type_name"),
    [
        ("terraform", "terraform_data"),
        ("registry.terraform.io/hashicorp/null", "null_resource"),
        ("aws", "aws_vpc"),
    ],
)
def test_native_providers(mode, source, type_name):
    registry, source = ProviderRegistry({"MERGEFORM_PROVIDERS": mode}), parse_provider_source(source)
    assert registry.implementation(source) == "native"
    assert registry.create(source).schema(Mode.MANAGED, type_name)
    assert registry.create(source).schema(Mode.MANAGED, "other") is None


@pytest.mark.parametrize(
    ("mode", "source", "message"),
    [
        ("plugin", "aws", "plugins are not supported"),
        ("fast", "aws", 'must be "auto" or "native"'),
        ("auto", "google", "no provider hashicorp/google"),
        ("auto", "someone/aws", "no provider someone/aws"),
    ],
)
def test_refusals(mode, source, message):
    with pytest.raises(DiagnosticError, match=message):
        ProviderRegistry({"MERGEFORM_PROVIDERS": mode}).create(parse_provider_source(source))
