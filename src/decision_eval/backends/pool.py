"""Kept-alive connections to one server."""

import ipaddress
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx

from decision_eval.backends.one_write import OneWriteBackend
from decision_eval.base.errors import ConfigError

_CONNECT_SECONDS = 5
_KEEP_ALIVE_SECONDS = 30
TIMEOUTS = (httpcore.ReadTimeout, httpcore.WriteTimeout)
FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, httpcore.TimeoutException)


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


class Pool:
    """A stack of connections from httpcore, which is the layer below httpx.

    Their own pool polls every idle connection twice in each request, and httpx's client adds cookies and redirects.
    Together they cost more CPU than the request does.
    """

    def __init__(self, url: httpx.URL) -> None:
        # Loading the root certificates takes longer than a request, and plain HTTP has no use for them.
        tls = httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        maker = httpcore.ConnectionPool(
            tls, proxy=_proxy_for(url), keepalive_expiry=_KEEP_ALIVE_SECONDS, network_backend=OneWriteBackend()
        )
        self._new_connection = partial(maker.create_connection, _address(url).origin)
        self._idle: list[httpcore.ConnectionInterface] = []

    @contextmanager
    def send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes, *, seconds: float
    ) -> Iterator[httpcore.Response]:
        """Each read and write may take `seconds`."""
        timeout = {"connect": min(seconds, _CONNECT_SECONDS), "read": seconds, "write": seconds, "pool": seconds}
        framing = {"Host": url.netloc.decode(), "Content-Length": str(len(body))}
        request = httpcore.Request(
            method,
            _address(url),
            headers=list({**framing, **headers}.items()),
            content=body,
            extensions={"timeout": timeout},
        )
        connection = self._take()
        try:
            response = connection.handle_request(request)
            try:
                yield response
            finally:
                response.close()
        finally:
            self._idle.append(connection)

    def _take(self) -> httpcore.ConnectionInterface:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._new_connection()
            if connection.is_available() and not connection.has_expired():
                return connection
            connection.close()


def _address(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


def _proxy_for(url: httpx.URL) -> httpcore.Proxy | None:
    """The one that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY choose."""
    if is_loopback(url) or proxy_bypass(url.host):
        return None
    proxies = getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    address = proxies.get(scheme)
    if not address:
        return None
    variable = f"{scheme.upper()}_PROXY"
    try:
        # As for curl and pip, a proxy that is written without a scheme speaks plain HTTP.
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx.InvalidURL):
        raise ConfigError(f"{variable}: write http://[USER:PASSWORD@]HOST:PORT") from None
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise ConfigError(f'{variable} names a SOCKS proxy; run pip install "httpx[socks]"')
    return httpcore.Proxy(_address(proxy.url), auth=proxy.raw_auth)
