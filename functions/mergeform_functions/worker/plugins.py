"""A job's plugins: selecting, fetching and starting them."""

import hashlib
import shutil
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mergeform_engine.addresses import ProviderSource
from mergeform_engine.diagnostics import DiagnosticError
from mergeform_engine.ports.files import Files
from mergeform_engine.ports.provider import Provider
from mergeform_functions.models import worker as wire
from mergeform_functions.worker.aws_keys import AwsKeys
from mergeform_functions.worker.folders import Folders
from mergeform_functions.worker.plugin_files import DIGEST, FILES, SCHEMAS, unpack
from mergeform_functions.worker.supervisor import Supervisor
from mergeform_providers.plugin.install.installer import check_locked, concerning
from mergeform_providers.plugin.install.lockfile import Locked, Locks, read_locks
from mergeform_providers.plugin.install.store import binary_in
from mergeform_providers.plugin.install.versions import Wanted

_AT_ONCE = 4


@dataclass
class Plugins:
    supervisor: Supervisor
    keys: AwsKeys
    folders: Folders
    files: Files
    environ: Mapping[str, str]
    confined: bool

    def __post_init__(self) -> None:
        # A release that appears during an apply must not end it.
        self.planned: dict[ProviderSource, str] = {}
        self._selected: dict[ProviderSource, Locked] = {}
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._prepared: dict[ProviderSource, Future[Provider]] = {}

    @cached_property
    def _locks(self) -> Locks:
        return read_locks(self.files)

    def _select(self, source: ProviderSource, wanted: Wanted) -> Locked:
        address, locked = self._locks.address(source), self._locks.find(source)
        if locked:
            check_locked(locked, wanted)
        if source not in self._selected:
            request = wire.SelectPlugin(
                source=str(address),
                constraints=str(wanted),
                locked=locked.version if locked else self.planned.get(source),
            )
            version = self.supervisor.ask(request, wire.Text).text
            self._selected[source] = locked or Locked(address, version)
        return self._selected[source]

    def version(self, source: ProviderSource, wanted: Wanted) -> str:
        return self._select(source, wanted).version

    def start(self, source: ProviderSource, wanted: Wanted) -> Provider:
        entry, prepared = self._select(source, wanted), self._prepared.pop(source, None)
        return prepared.result() if prepared else self._provider(source, entry, launch=False)

    def prepare(self, entry: Locked) -> None:
        """A lock file may name a plugin that nothing uses, so only the aws one is run ahead of need."""
        self._prepared[entry.source] = self._pool.submit(
            lambda: self._provider(entry.source, self._select(entry.source, Wanted(())), launch=True)
        )

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for unused in self._prepared.values():
            if not (unused.cancelled() or unused.exception()):
                unused.result().close()

    def _provider(self, source: ProviderSource, entry: Locked, *, launch: bool) -> Provider:
        from mergeform_functions.worker.aws_plugin import AwsPlugin
        from mergeform_providers.plugin.provider import PluginProvider
        from mergeform_providers.plugin.tuning import AWS

        with concerning(entry.source, entry.version):
            package = self._package(entry)
            binary = binary_in(package / FILES, entry.source)
        arguments = (
            binary,
            source,
            entry.version,
            self.environ,
            self.folders.stack,
            package / SCHEMAS,
            DIGEST,
        )
        if source not in AWS:
            return PluginProvider(*arguments)
        provider = AwsPlugin(self.keys, *arguments, confined=self.confined)
        if launch:
            # Most configurations use the stack's own role. One that does meets any failure again.
            self._pool.submit(self.keys.keys, wire.GetKeys())
            # Its first call reports the failure.
            with suppress(DiagnosticError):
                provider.launch()
        return provider

    def override(self, source: ProviderSource) -> None:
        return None

    def _package(self, entry: Locked) -> Path:
        """Only this tenant's jobs can have touched one that is here, so it is not verified again."""
        versions = self.folders.cache / "plugins" / str(entry.source)
        wanted = (str(entry.source), entry.version, sorted(entry.hashes))
        package = versions / hashlib.sha256(repr(wanted).encode()).hexdigest()
        if not package.exists():
            request = wire.GetPlugin(source=str(entry.source), version=entry.version, checksums=entry.hashes)
            found = self.supervisor.ask(request, wire.PluginPackage)
            shutil.rmtree(versions, ignore_errors=True)
            unpack(found, partial_package := versions / "partial")
            partial_package.rename(package)
        return package
