"""Requests to a state server. Messages name it by host and path only, since the rest can hold a secret."""

import os
import ssl
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from engine.diagnostics import DiagnosticError, error
from providers.backends.settings import Settings

_TIMEOUT = httpx.Timeout(60, connect=10)
_PASSING = (429, 500, 502, 503, 504)
_LOOPBACK = "localhost,127.0.0.1,::1"


@dataclass(frozen=True)
class Retries:
    count: int = 2
    first_wait: float = 1
    longest_wait: float = 30


def parse_url(settings: Settings, name: str, text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise settings.invalid(name, "must be an http or https URL")
    return url


def shown(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def tls_context(
    environ: Mapping[str, str], verify: bool, authority: str | None, identity: str | None
) -> ssl.SSLContext:
    """`authority`, and `identity` (a certificate with its key), are PEM text."""
    try:
        if authority or environ.get("SSL_CERT_FILE") or environ.get("SSL_CERT_DIR"):
            trusted = (
                (None, None) if authority else (environ.get("SSL_CERT_FILE"), environ.get("SSL_CERT_DIR"))
            )
            context = ssl.create_default_context(
                cafile=trusted[0], capath=trusted[1], cadata=authority or None
            )
        else:
            context = httpx.create_ssl_context(trust_env=False)
            context.load_default_certs()
        # Go does not insist on the extensions that strict checking wants of a private authority.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if identity:
            with tempfile.NamedTemporaryFile() as file:
                file.write(os.fsencode(identity))
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (OSError, ValueError, TypeError) as failure:
        detail = f"Certificates and keys must be in PEM form, without a passphrase: {failure}."
        raise error("Cannot use the backend's certificates", detail) from None
    return context


class Server:
    def __init__(
        self,
        url: httpx.URL,
        environ: Mapping[str, str],
        tls: ssl.SSLContext,
        headers: Mapping[str, str],
        auth: tuple[str, str] | None,
        retries: Retries,
    ) -> None:
        self._retries = retries
        try:
            self._client = httpx.Client(
                verify=tls,
                proxy=proxy_for(url, environ),
                headers=headers,
                auth=auth,
                timeout=_TIMEOUT,
                trust_env=False,
                # Nothing closes a backend, so it keeps no connection open.
                limits=httpx.Limits(max_keepalive_connections=0),
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            raise error("Invalid proxy", "HTTP_PROXY and HTTPS_PROXY must be http or https URLs.") from None

    def request(
        self, purpose: str, method: str, url: httpx.URL, accepted: Collection[int], **options: Any
    ) -> httpx.Response:
        """Retries what may pass. `purpose` is such as "read the state"."""
        wait = self._retries.first_wait
        for remaining in range(self._retries.count, -1, -1):
            try:
                reply = self._send(method, url, options)
            except httpx.HTTPError as failure:
                reason = f"{type(failure).__name__}: {failure}"
            else:
                if reply.status_code in accepted:
                    return reply
                reason = _refusal(reply)
                if reply.status_code not in _PASSING:
                    break
                if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    wait = max(wait, float(asked))
            if remaining:
                time.sleep(min(wait, self._retries.longest_wait))
                wait *= 2
        raise _failed(purpose, method, url, reason)

    def _send(self, method: str, url: httpx.URL, options: Mapping[str, Any]) -> httpx.Response:
        reply = self._client.request(method, url, **options)
        for _ in range(5):
            # Another host must not get our headers, and a write that a redirect turns into a GET is lost.
            onward = reply.next_request
            if not onward or onward.method != method or not _same_server(url, onward.url):
                break
            reply = self._client.send(onward)
        return reply


def _same_server(first: httpx.URL, second: httpx.URL) -> bool:
    return first.netloc == second.netloc and second.scheme in (first.scheme, "https")


def _refusal(reply: httpx.Response) -> str:
    """Never the body, which could repeat the state that we sent."""
    answer = f"the server answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
    if reply.next_request:
        return f"{answer}, leading to {shown(reply.next_request.url)}. Use the final address"
    return answer + (". Check the credentials and their rights" if reply.status_code in (401, 403) else "")


def _failed(purpose: str, method: str, url: httpx.URL, reason: str) -> DiagnosticError:
    return error(f"Cannot {purpose}", f"{method} {shown(url)}: {reason.rstrip('.')}.")


def proxy_for(url: httpx.URL, environ: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name, "")

    proxy, exempt = variable(f"{url.scheme}_proxy"), variable("no_proxy")
    if not proxy or any(proxy_bypass_environment(url.host, {"no": hosts}) for hosts in (exempt, _LOOPBACK)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
