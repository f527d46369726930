"""The module registry protocol: find the service, list the versions, ask where one is."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, urljoin

import httpx

from engine.config.sources import Package, RegistrySource
from engine.config.versions import Constraints, Version
from engine.diagnostics import error
from providers.backends.web import shown
from providers.sources.cli_config import HostSettings, host_name, read_host_settings, token_variable
from providers.sources.web import Page, Refusal, Web, onward_package

_SERVICE = "modules.v1"
_BROKEN = "Invalid answer from the registry"


class ModuleRegistries:
    def __init__(self, web: Web, environ: Mapping[str, str]) -> None:
        self._web, self._environ = web, environ
        self._pages: dict[str, Page] = {}

    def newest(self, source: RegistrySource, constraints: Constraints | None) -> str:
        """The version as the registry spells it."""
        page = self._ask(source, "versions", f"{source.host} has no module {source.name}.")
        try:
            listed = [str(item["version"]) for item in _json(page)["modules"][0]["versions"] or ()]
        except (LookupError, TypeError):
            raise error(_BROKEN, f"{shown(page.url)} is not a list of versions.") from None
        versions = {}
        for text in listed:
            with suppress(ValueError):
                versions[Version.parse(text)] = text
        allowed = [it for it in versions if (constraints.allows(it) if constraints else not it.prerelease)]
        if not allowed:
            wanted = f'matches "{constraints.text}"' if constraints else "is a release"
            newest = f" The newest is {max(versions)}." if versions else ""
            raise error("No suitable module version", f"No version of {source} {wanted}.{newest}")
        return versions[max(allowed)]

    def package(self, source: RegistrySource, version: str) -> Package:
        page = self._ask(source, f"{quote(version, '+')}/download", f"{source} {version} has no download.")
        location = _json(page).get("location") or page.headers.get("X-Terraform-Get")
        if not isinstance(location, str):
            raise error(_BROKEN, f"{shown(page.url)} does not say where the module is.")
        return onward_package(location, page.url)

    @cached_property
    def _settings(self) -> HostSettings:
        return read_host_settings(self._environ)

    def _ask(self, source: RegistrySource, path: str, absent: str) -> Page:
        host = host_name(source.host)
        return self._read(host, f"{self._service(host).rstrip('/')}/{source.name}/{path}", absent)

    def _service(self, host: str) -> str:
        base, absent = f"https://{host}/.well-known/terraform.json", f"{host} is not a module registry."
        services = self._settings.services.get(host)
        if services is None:
            page = self._read(host, base, absent)
            base, services = str(page.url), _json(page)
        with suppress(ValueError):
            if isinstance(services.get(_SERVICE), str):
                return urljoin(base, str(services[_SERVICE]))
        raise error("Module not found", f'{absent} It names no valid "{_SERVICE}" service.')

    def _read(self, host: str, url: str, absent: str) -> Page:
        if url not in self._pages:
            try:
                self._pages[url] = self._web.read(url, lambda hop: self._token(host, hop))
            except Refusal as refusal:
                advice = self._advice(host, refusal.url)
                if refusal.status == 404:
                    raise error("Module not found", f"{absent} If it is private: {advice}") from None
                if refusal.status in (401, 403):
                    raise error(
                        "The registry refused access", f"{refusal.diagnostics[0].detail} {advice}"
                    ) from None
                raise
        return self._pages[url]

    def _token(self, host: str, url: httpx.URL) -> str | None:
        """A token goes to its own host by TLS, or to where the user's own `host` block sends it."""
        own = str(self._settings.services.get(host, {}).get(_SERVICE, ""))
        if not f"{own}/".startswith(f"{url.scheme}://{url.netloc.decode()}/"):
            host = host_name(url.netloc.decode()) if url.scheme == "https" else ""
        token = self._settings.tokens.get(host) if host else None
        if token and not (token.isascii() and token.isprintable()):
            raise error("Invalid registry token", f"The token for {host} must be one line of ASCII.")
        return token

    def _advice(self, host: str, url: httpx.URL) -> str:
        if self._token(host, url):
            return "Check that the token is valid and may read this module."
        asked = host if host in self._settings.services else host_name(url.netloc.decode())
        helper = " mergeform does not run a credentials_helper." if self._settings.has_helper else ""
        return f'Set {token_variable(asked)}, or add a credentials "{asked}" block to ~/.tofurc.{helper}'


def _json(page: Page) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(page.text), dict):
            return found
    return {}
