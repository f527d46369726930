"""Git's smart HTTP: dulwich speaks the protocol over our connection, and so under its rules."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import httpx
from dulwich.client import AbstractHttpGitClient
from dulwich.errors import GitProtocolError
from dulwich.object_store import ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.refs import Ref

from functions.forges.base import ForgeError, ForgeUnavailable, GitRemote, NotFound, RepositoryRefused
from functions.forges.http import OUTAGE_WAIT, Connection, hidden


class Transport:
    def __init__(self, remote: GitRemote) -> None:
        self.remote = remote
        self._connection = Connection(remote.url, read_timeout=120)

    def close(self) -> None:
        self._connection.close()

    def fetch(
        self, ref: str, have: Iterable[str], is_known: Callable[[str], bool], write: Callable[[bytes], int]
    ) -> str:
        """Returns the ref's sha and writes a pack of what it reaches beyond the commits in `have`."""
        return self._fetch([ref], None, have, is_known, write, None)

    def fetch_revision(self, revision: str, write: Callable[[bytes], int]) -> str:
        """One commit, without its history: of a tag, a branch or a whole sha, or else of HEAD."""
        names = [f"refs/tags/{revision}", f"refs/heads/{revision}", revision] if revision else ["HEAD"]
        sha = revision if re.fullmatch("[0-9a-f]{40}", revision) else None
        return self._fetch(["HEAD"] if sha else names, sha, (), lambda _: False, write, 1)

    def _fetch(
        self,
        candidates: Sequence[str],
        sha: str | None,
        have: Iterable[str],
        is_known: Callable[[str], bool],
        write: Callable[[bytes], int],
        depth: int | None,
    ) -> str:
        names = [Ref(name.encode()) for name in candidates]

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            nonlocal sha
            sha = sha or next((refs[name].decode() for name in names if refs.get(name)), None)
            if sha is None:
                raise NotFound(f"The repository has no {candidates[-1]}.")
            if len(sha) != 40:
                raise RepositoryRefused("The repository uses SHA-256 object names; only SHA-1 is supported.")
            return [] if is_known(sha) else [ObjectID(sha.encode())]

        walker = ObjectStoreGraphWalker([ObjectID(it.encode()) for it in have], lambda _: [])
        try:
            with ExitStack() as responses:
                client = _Client(self.remote, self._connection, responses)
                client.fetch_pack("", wants, walker, write, depth=depth, ref_prefix=names)
        except GitProtocolError as error:
            # A dropped connection, or a ref that moved between the listing and the fetch.
            reason = hidden(str(error), self.remote.password)[:300]
            raise ForgeUnavailable(f"Fetching {candidates[-1]} failed: {reason}", OUTAGE_WAIT) from None
        return sha or ""


class _Client(AbstractHttpGitClient):
    def __init__(self, remote: GitRemote, connection: Connection, responses: ExitStack) -> None:
        super().__init__(remote.url, thin_packs=False, quiet=True)
        self._remote = remote
        self._connection = connection
        self._responses = responses

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterator[bytes] | None = None,
        raise_for_status: bool = True,
    ) -> tuple[Any, Callable[[int], bytes]]:
        login = base64.b64encode(f"{self._remote.username}:{self._remote.password}".encode()).decode()
        response = self._responses.enter_context(
            self._connection.open(
                "GET" if data is None else "POST",
                httpx.URL(url),
                {**(headers or {}), **({"Authorization": f"Basic {login}"} if self._remote.username else {})},
                data if data is None or isinstance(data, bytes) else b"".join(data),
                self._remote.password,
            )
        )
        body = _Body(response)
        if not body.content_type.startswith("application/x-git-"):
            raise ForgeError(f"{self._remote.url} does not answer as a git repository.")
        return body, body.read


class _Body:
    """A response in the shape that dulwich reads."""

    redirect_location = ""

    def __init__(self, response: httpx.Response) -> None:
        self.content_type: str = response.headers.get("content-type", "")
        self.close = response.close
        self._chunks = response.iter_bytes()
        self._buffer = bytearray()

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data
