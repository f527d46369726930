"""The provider port, answered by a plugin."""

import copy
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mergeform_engine.addresses import Mode, ProviderSource, parse_provider_source
from mergeform_engine.config.versions import COMPATIBLE_VERSION
from mergeform_engine.diagnostics import Diagnostic, DiagnosticError, did_you_mean, error, warning
from mergeform_engine.ports import provider as port
from mergeform_engine.ports.provider import Caller, Provider, RemoteObject
from mergeform_engine.schema import Block, ResourceSchema
from mergeform_engine.values.codec import from_data
from mergeform_engine.values.value import Value, unknown
from mergeform_providers.extras import missing_extra
from mergeform_providers.plugin import changes, messages, tuning, wire
from mergeform_providers.plugin.exchange import CLIENT, Exchange, raw
from mergeform_providers.plugin.leases import Lease
from mergeform_providers.plugin.normalize import with_empty_blocks, without_removed
from mergeform_providers.plugin.plugin import Launch, Plugin
from mergeform_providers.plugin.replies import diagnostics_of
from mergeform_providers.plugin.secrets import leaves
from mergeform_providers.plugin.target import classified, target_of
from mergeform_providers.plugin.timeouts import expected_seconds

_VALIDATORS = {
    Mode.MANAGED: messages.VALIDATE_RESOURCE,
    Mode.DATA: messages.VALIDATE_DATA,
    Mode.EPHEMERAL: messages.VALIDATE_EPHEMERAL,
    Mode.ACTION: messages.VALIDATE_ACTION,
}
# Their objects exist only in state, so a create that was cut off has made nothing.
_STATE_ONLY = {
    parse_provider_source(f"{namespace}/{name}")
    for namespace in ("hashicorp", "opentofu")
    for name in ("null", "random", "time", "tls")
}


def require_extra() -> None:
    # Looking for a submodule imports its parent, so that has to be there first.
    if not all(map(find_spec, ("grpc", "msgpack", "google", "google.protobuf"))):
        raise missing_extra("Running provider plugins", "plugins")


@dataclass
class _Configuration:
    """What a provider shares with the views that `serving` makes of it."""

    # None until it is configured.
    target: Mapping[str, str] | None = None
    leases: dict[bytes, Lease] = field(default_factory=dict)
    process_lent: bool = False


class PluginProvider(Provider):
    """`environ` is the plugin's whole environment, and `digest` any hash that identifies `binary`."""

    calls_block = True

    def __init__(
        self,
        binary: Path,
        source: ProviderSource,
        version: str | None,
        environ: Mapping[str, str],
        folder: Path | None,
        schema_cache: Path | None,
        digest: str | None = None,
    ) -> None:
        require_extra()
        self.version, self._source = version, source
        title = f"{source.namespace}/{source.name} {version or ''}".strip()
        self._plugin = Plugin(
            Launch(binary, title, tuning.quiet_log(source) | dict(environ), folder, schema_cache, digest)
        )
        self._caller, self._configuration = Caller(), _Configuration()
        self.outwaits_throttling = self._is_aws = source in tuning.AWS
        # A block is validated with its references unknown, and again for each instance, often to the same.
        self._valid: set[tuple[str, str | None, bytes]] = set()

    @property
    def _exchange(self) -> Exchange:
        return Exchange(self._plugin, self._caller)

    def launch(self) -> None:
        """Starts its process ahead of the first call."""
        self._plugin.start()

    def serving(self, caller: Caller) -> Provider:
        self._plugin.secrets.add(caller.secrets)
        view = copy.copy(self)
        view._caller = caller
        return view

    def sibling(self) -> Provider:
        """A process can be configured once, so the first sibling gets ours and later ones their own."""
        other = copy.copy(self)
        other._configuration = _Configuration(process_lent=True)
        if self._configuration.process_lent:
            other._plugin = Plugin(self._plugin.launch, self._plugin.catalog)
        self._configuration.process_lent = True
        return other

    def settings_schema(self) -> Block:
        return self._plugin.catalog.settings

    def meta_schema(self) -> Block | None:
        return self._plugin.catalog.meta

    def type_names(self, mode: Mode) -> Collection[str]:
        return self._plugin.catalog.type_names(mode)

    def schema(self, mode: Mode, type_name: str) -> ResourceSchema | None:
        return self._plugin.catalog.schema(mode, type_name)

    def identity_schema(self, type_name: str) -> Block | None:
        schema = self._plugin.catalog.identity(type_name)
        return schema.block if schema else None

    def _packed_settings(self, settings: Value) -> dict[str, bytes]:
        found = classified(self.settings_schema(), settings, ())
        self._plugin.secrets.add(text for _, text, secret in found if secret)
        return self._exchange.pack(self.settings_schema(), settings)

    def validate_settings(self, settings: Value) -> Sequence[Diagnostic]:
        return self._validated(messages.VALIDATE_SETTINGS, self._packed_settings(settings))

    def validate(self, mode: Mode, type_name: str, config: Value) -> Sequence[Diagnostic]:
        client = {"client": CLIENT} if mode is Mode.MANAGED else {}
        packed = self._exchange.pack(self._exchange.schema(mode, type_name).block, config)
        return self._validated(_VALIDATORS[mode], packed, type_name=type_name, **client)

    def _validated(
        self, method: messages.Method, packed: dict[str, bytes], **fields: Any
    ) -> Sequence[Diagnostic]:
        question = (method.name, fields.get("type_name"), packed["msgpack"])
        if question in self._valid:
            return ()
        reply = self._plugin.call(method, config=packed, **fields)
        if self._is_aws and not reply.diagnostics:
            self._valid.add(question)
        return diagnostics_of(reply, self._plugin.secrets)

    def configure(self, settings: Value) -> None:
        self._configuration.process_lent = True
        packed = self._packed_settings(settings)
        self._exchange.ask(
            messages.CONFIGURE, terraform_version=COMPATIBLE_VERSION, config=packed, client=CLIENT
        )
        self._configuration.target = target_of(
            self._source.name,
            self.settings_schema(),
            settings,
            self._caller.secrets,
            self._plugin.launch.environ,
        )

    def target(self) -> Mapping[str, str]:
        return self._configuration.target or {}

    def upgrade(self, type_name: str, version: int, attributes: Mapping[str, Any]) -> Value:
        exchange = self._exchange
        schema = exchange.schema(Mode.MANAGED, type_name)
        if version == schema.version:
            if self._is_aws and (value := tuning.already_upgraded(schema.block, attributes)):
                return value
            attributes = without_removed(dict(attributes), schema.block.type)
            # The engine is only looking a value up, and some providers cannot answer until configured.
            if self._configuration.target is None:
                return from_data(attributes, schema.block.type)
        self._plugin.secrets.add_stored(schema.block, dict(attributes))
        reply = exchange.ask(messages.UPGRADE, type_name=type_name, version=version, raw=raw(attributes))
        return exchange.known(exchange.state(schema.block, reply.state))

    def read(self, type_name: str, prior: RemoteObject) -> RemoteObject | None:
        exchange = self._exchange
        block = exchange.schema(Mode.MANAGED, type_name).block
        reply = exchange.ask(
            messages.READ,
            type_name=type_name,
            state=exchange.pack(block, prior.value),
            private=prior.private,
            meta=exchange.meta(),
            client=CLIENT,
            identity=exchange.identity_out(type_name, prior.identity),
        )
        found = exchange.remote(type_name, reply, prior.identity)
        if found.value.is_null:
            return None
        exchange.refuse_write_only(block, exchange.known(found.value))
        return replace(found, value=with_empty_blocks(block, found.value))

    def plan(self, request: port.PlanRequest) -> port.PlannedObject:
        return changes.plan(self._exchange, request)

    def plan_destroy(self, type_name: str, prior: RemoteObject) -> None:
        changes.plan_destroy(self._exchange, type_name, prior)

    def apply(self, request: port.ApplyRequest) -> port.Applied:
        return changes.apply(self._exchange, request)

    def blocks_for(self, type_name: str, step: str, value: Value) -> float:
        return expected_seconds(step, value)

    def recover(self, type_name: str, planned: Value, attempt: port.Attempt) -> port.Pending | None:
        return None if self._source in _STATE_ONLY else super().recover(type_name, planned, attempt)

    def import_object(self, type_name: str, import_id: str) -> RemoteObject:
        return self._imported(type_name, id=import_id)

    def import_by_identity(self, type_name: str, identity: Value) -> RemoteObject:
        return self._imported(type_name, identity={"data": wire.pack(identity, identity.type)})

    def _imported(self, type_name: str, **named: Any) -> RemoteObject:
        found = self._exchange.ask(messages.IMPORT, type_name=type_name, client=CLIENT, **named).imported
        wanted = [it for it in found if it.type_name in (type_name, "")]
        if len(wanted) > 1:
            raise error("Multiple import states not supported", f"That names {len(wanted)} {type_name}.")
        remote = self._exchange.remote(type_name, wanted[0]) if wanted else None
        if remote is None or remote.value.is_null:
            raise error(
                "Cannot import non-existent remote object", f"The provider found no such {type_name}."
            )
        if others := sorted({it.type_name for it in found} - {type_name, ""}):
            detail = f"The provider also offered {', '.join(others)}. Import each of those by itself."
            self._caller.warn(warning("Related objects were not imported", detail))
        return remote

    def move_object(self, type_name: str, moved: port.Moved) -> RemoteObject:
        if not self._plugin.catalog.moves:
            return super().move_object(type_name, moved)
        reply = self._exchange.ask(
            messages.MOVE,
            source_provider=str(moved.provider),
            source_type=moved.type_name,
            version=moved.version,
            raw=raw(moved.attributes),
            type_name=type_name,
            private=moved.private,
            raw_identity=raw(moved.identity.data) if moved.identity else None,
            identity_version=moved.identity.version if moved.identity else 0,
        )
        remote = self._exchange.remote(type_name, reply)
        self._exchange.known(remote.value)
        return remote

    def read_data(self, type_name: str, config: Value) -> Value:
        exchange = self._exchange
        block = exchange.schema(Mode.DATA, type_name).block
        packed, meta = exchange.pack(block, config), exchange.meta()
        reply = exchange.ask(messages.READ_DATA, type_name=type_name, config=packed, meta=meta, client=CLIENT)
        return exchange.known(exchange.state(block, reply.state))

    def open_ephemeral(self, type_name: str, config: Value) -> port.Opened:
        exchange = self._exchange
        block = exchange.schema(Mode.EPHEMERAL, type_name).block
        packed = exchange.pack(block, config)
        reply = exchange.ask(messages.OPEN, type_name=type_name, config=packed, client=CLIENT)
        # A renewal replaces the plugin's private data, so the engine holds only a key to it.
        key = uuid.uuid4().bytes
        self._configuration.leases[key] = Lease(exchange.ask, type_name, reply)
        value = exchange.known(exchange.state(block, reply.state))
        given = {text for _, text, _ in leaves(config)}
        self._plugin.secrets.add(text for _, text, _ in leaves(value) if text not in given)
        return port.Opened(value, key)

    def close_ephemeral(self, type_name: str, private: bytes) -> None:
        self._configuration.leases.pop(private).close()

    def plan_action(self, type_name: str, config: Value) -> None:
        exchange = self._exchange
        packed = exchange.pack(exchange.schema(Mode.ACTION, type_name).block, config)
        exchange.ask(messages.PLAN_ACTION, type_name=type_name, config=packed, client=CLIENT)

    def invoke(self, type_name: str, config: Value, show: Callable[[str], None]) -> None:
        def hear(event: Any) -> None:
            for line in filter(str.strip, self._plugin.secrets.hide(event.progress.text).splitlines()):
                show(line)

        exchange = self._exchange
        packed = exchange.pack(exchange.schema(Mode.ACTION, type_name).block, config)
        last = self._plugin.stream(messages.INVOKE, hear, type_name=type_name, config=packed, client=CLIENT)
        if not last.HasField("completed"):
            raise exchange.fault("The action did not finish", "ended its answer without a result")
        if errors := exchange.errors(last.completed):
            raise DiagnosticError(*errors)

    def function_names(self) -> Collection[str]:
        return self._plugin.catalog.function_names()

    def signature(self, name: str) -> port.Signature | None:
        return self._plugin.catalog.function(name)

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        signature, packed = self.signature(name), []
        if signature is None:
            hint = did_you_mean(name, self.function_names())
            raise error("Unknown provider function", f'The provider has no function named "{name}".{hint}')
        for position, argument in enumerate(arguments):
            parameter = signature.parameter(position)
            if not (parameter.unknown or argument.wholly_known):
                return unknown(signature.result)
            packed.append(wire.pack(argument, parameter.type))
        reply = self._plugin.call(messages.CALL, name=name, arguments=packed)
        if reply.HasField("error"):
            path = (reply.error.argument,) if reply.error.HasField("argument") else ()
            raise error(self._plugin.secrets.hide(reply.error.text), path=path)
        return self._exchange.unpack(reply.result, signature.result)

    def stop(self) -> None:
        self._plugin.stop()

    def close(self) -> None:
        for lease in self._configuration.leases.values():
            lease.abandon()
        self._plugin.close()
