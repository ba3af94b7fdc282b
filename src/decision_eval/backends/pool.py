"""Kept-alive connections to one server."""

import ipaddress
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import getproxies, proxy_bypass

import httpx


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


class Pool:
    """A stack of httpx transports with one connection each.

    httpx's own pool polls every idle connection twice in each request, and its client adds cookies and redirects.
    Together they cost more CPU than the request does.
    """

    def __init__(self, url: httpx.URL) -> None:
        proxies = {} if is_loopback(url) or proxy_bypass(url.host) else getproxies()
        self._proxy = proxies.get(url.scheme) or proxies.get("all")
        # Loading the root certificates takes longer than a request, and plain HTTP has no use for them.
        self._tls = httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: list[httpx.HTTPTransport] = []

    @contextmanager
    def send(self, request: httpx.Request) -> Iterator[httpx.Response]:
        try:
            transport = self._idle.pop()
        except IndexError:
            transport = httpx.HTTPTransport(self._tls, proxy=self._proxy, limits=httpx.Limits(keepalive_expiry=30))
        try:
            response = transport.handle_request(request)
            try:
                yield response
            finally:
                response.close()
        finally:
            self._idle.append(transport)
