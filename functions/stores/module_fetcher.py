"""Fetching a module on an untrusted word: listed hosts only, no program, and none of the function's files."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import httpx

from engine.config.sources import Package
from engine.diagnostics import error
from functions.forges.base import ForgeError, GitRemote, RepositoryRefused
from functions.forges.git import open_repository
from providers.sources import archives
from providers.sources.bucket import Bucket
from providers.sources.fetching import Fetcher
from providers.sources.repositories import check_parameters
from providers.sources.web import Web

_REFUSED = "Module source not allowed in the runner"


class ConfinedFetcher(Fetcher):
    def __init__(
        self, hosts: Collection[str], environ: Mapping[str, str], aws_session: Callable[[], Any]
    ) -> None:
        super().__init__(environ, Web(environ, self._admit))
        self._hosts, self._aws_session = hosts, aws_session

    def _admit(self, url: httpx.URL) -> None:
        host = url.netloc.decode().lower()
        if host not in self._hosts:
            raise error("Module host not allowed", f"{host} is not among the deployment's ModuleHosts.")
        if url.scheme != "https" and (url.scheme, url.host) != ("http", "127.0.0.1"):
            raise error(_REFUSED, f"The runner fetches modules over HTTPS, not {url.scheme}.")

    def check(self, package: Package) -> None:
        if package.getter not in ("git", "http", "s3"):
            raise error(_REFUSED, "The runner takes modules from a registry, git, an HTTP archive or S3.")

    def bucket(self, package: Package) -> Bucket:
        check_parameters(package, ("archive", "checksum", "region", "version"))
        bucket = Bucket(package, self._environ, self._aws_session())
        if bucket.settings.endpoints:
            raise error(
                _REFUSED, "An S3 source must be on Amazon S3, since the request is signed as the plan role."
            )
        return bucket

    def clone_git(self, package: Package, destination: Path) -> None:
        check_parameters(package, ("ref", "depth"))
        try:
            url = httpx.URL(package.url)
        except httpx.InvalidURL:
            raise error("Invalid module source", "It is not a valid URL.") from None
        self._admit(url)
        unpacked = archives.Tree(destination)
        try:
            with open_repository(
                GitRemote(str(url.copy_with(userinfo=b"")), url.username, url.password)
            ) as git:
                tree = git.tree(git.fetch_revision(package.parameter("ref")))
                for path, entry in tree.entries.items():
                    if entry.kind == "file":
                        unpacked.add_file(path, entry.size, [tree.read(path)])
                    elif entry.kind == "symlink":
                        unpacked.add_link(path, os.fsdecode(tree.read(path)).replace("\0", ""))
        except (ForgeError, RepositoryRefused) as failure:
            detail = f"{package}: {failure} The runner has no credential for private repositories."
            raise error("Cannot download the module", detail) from None
        unpacked.finish()
