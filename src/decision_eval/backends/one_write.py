"""Sockets that send a request's head and body together.

httpcore writes them one after the other. Each write lets another thread take the interpreter, and wakes the server
for half a request, which slows a batch by about a tenth.
"""

import ssl
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import httpcore


class OneWriteBackend(httpcore.SyncBackend):
    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        return _OneWriteStream(super().connect_tcp(host, port, timeout, local_address, socket_options))


class _OneWriteStream(httpcore.NetworkStream):
    """Holds what is written until the reply is read."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream
        self._unsent = b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        request, self._unsent = self._unsent, b""
        # A server may refuse a request and close before it has read all of it. Its refusal is then there to be read.
        with suppress(httpcore.WriteError):
            self._stream.write(request, timeout)
        return self._stream.read(max_bytes, timeout)

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        return _OneWriteStream(self._stream.start_tls(ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()
