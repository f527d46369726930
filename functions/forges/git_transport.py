"""Git's smart HTTP: dulwich speaks the protocol over our connection, and so under its rules."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import httpx
from dulwich.client import AbstractHttpGitClient
from dulwich.errors import GitProtocolError
from dulwich.object_store import ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.refs import Ref

from functions.forges.base import ForgeError, ForgeUnavailable, GitRemote, NotFound, RepositoryRefused
from functions.forges.http import OUTAGE_WAIT, Connection


class Transport:
    def __init__(self, remote: GitRemote) -> None:
        self._remote = remote
        self._connection = Connection(remote.url, read_timeout=120)

    def close(self) -> None:
        self._connection.close()

    def fetch(
        self, ref: str, have: Iterable[str], is_known: Callable[[str], bool], write: Callable[[bytes], int]
    ) -> str:
        """Returns the ref's sha and writes a pack of what it reaches beyond the commits in `have`."""
        name = Ref(ref.encode())

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            if name not in refs:
                raise NotFound(f"The repository has no {ref}.")
            if len(refs[name]) != 40:
                raise RepositoryRefused("The repository uses SHA-256 object names; only SHA-1 is supported.")
            return [] if is_known(refs[name].decode()) else [refs[name]]

        walker = ObjectStoreGraphWalker([ObjectID(sha.encode()) for sha in have], lambda _: [])
        try:
            with ExitStack() as responses:
                client = _Client(self._remote, self._connection, responses)
                result = client.fetch_pack("", wants, walker, write, ref_prefix=[name])
        except GitProtocolError as error:
            # A dropped connection, or a ref that moved between the listing and the fetch.
            reason = str(error).replace(self._remote.password, "***")[:300]
            raise ForgeUnavailable(f"Fetching {ref} failed: {reason}", OUTAGE_WAIT) from None
        return (result.refs[name] or b"").decode()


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
                {**(headers or {}), "Authorization": f"Basic {login}"},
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
