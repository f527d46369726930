"""What plugins are spared, held against what they would have said."""

from contextlib import closing

import pytest

from mergeform_engine.addresses import Mode, parse_provider_source
from mergeform_engine.diagnostics import DiagnosticError
from mergeform_engine.schema import Attribute, Block, Nested, Nesting
from mergeform_engine.values.codec import from_data, to_data
from mergeform_engine.values.types import DYNAMIC, STRING
from mergeform_providers.plugin import tuning
from mergeform_providers.plugin.plugin import Plugin
from mergeform_providers.plugin.provider import PluginProvider

AWS = parse_provider_source("hashicorp/aws")
INNER = Block({"name": Attribute(STRING, optional=True)})
BLOCK = Block(
    {"key": Attribute(STRING, optional=True, write_only=True)}, {"rule": Nested(INNER, Nesting.LIST)}
)


def test_the_aws_plugin_would_say_the_same(tofu, moto, monkeypatch):
    [binary] = tofu.provide("aws").glob("*/*/terraform-provider-aws*")
    asked, call = [], Plugin.call
    monkeypatch.setattr(
        Plugin, "call", lambda self, it, **fields: asked.append(it.name) or call(self, it, **fields)
    )
    with closing(PluginProvider(binary, AWS, None, moto.env, None, None)) as provider:
        provider.configure(provider.settings_schema().empty)
        schemas = {
            name: provider.schema(Mode.MANAGED, name)
            for name in sorted(provider.type_names(Mode.MANAGED))[::40]
        }
        stored = [
            (
                name,
                it.version,
                to_data(it.block.empty) | ({"id": "it"} if "id" in it.block.attributes else {}),
            )
            for name, it in schemas.items()
            if not it.block.type.has_dynamic
        ]
        asked.clear()
        spared = [provider.upgrade(*it) for it in stored]
        block = provider.schema(Mode.MANAGED, "aws_vpc").block
        valid, invalid = (from_data({"cidr_block": it}, block.type) for it in ("10.0.0.0/16", "ten"))
        said = [bool(provider.validate(Mode.MANAGED, "aws_vpc", it)) for it in (valid, invalid) * 2]
        assert (said, asked) == ([False, True] * 2, ["ValidateResourceConfig"] * 3)
        settings = provider.settings_schema().empty
        assert [*provider.validate_settings(settings), *provider.validate_settings(settings)] == []
        assert asked.count("ValidateProviderConfig") == 1

        monkeypatch.setattr(tuning, "already_upgraded", lambda block, attributes: None)
        assert [provider.upgrade(*it) for it in stored] == spared
        assert asked.count("UpgradeResourceState") == len(stored) > 30


@pytest.mark.parametrize(
    ("block", "attributes"),
    [
        (BLOCK, {"key": None, "rule": None}),
        (BLOCK, {"key": "secret", "rule": []}),
        (BLOCK, {"rule": []}),
        (BLOCK, {"key": None, "rule": [{"removed": 1}]}),
        (Block({"any": Attribute(DYNAMIC, optional=True)}), {"any": None}),
    ],
    ids=["null blocks", "write-only", "a new attribute", "a removed attribute", "an open type"],
)
def test_what_a_plugin_might_mend_is_sent_to_it(block, attributes):
    assert tuning.already_upgraded(block, attributes) is None


@pytest.mark.parametrize(
    ("environ", "seen"),
    [
        ({}, "400,768MiB,warn"),
        ({"GOGC": "50", "TF_LOG_PROVIDER_GOOGLE_BETA": "debug"}, "50,,debug"),
    ],
)
def test_the_users_own_settings_win(tmp_path, environ, seen):
    program = tmp_path / "plugin"
    program.write_text('#!/bin/sh\necho "$GOGC,$GOMEMLIMIT,$TF_LOG_PROVIDER_GOOGLE_BETA"\n')
    program.chmod(0o755)
    provider = PluginProvider(
        program, parse_provider_source("hashicorp/google-beta"), None, environ, None, None
    )
    with closing(provider), pytest.raises(DiagnosticError, match=seen):
        provider.settings_schema()
