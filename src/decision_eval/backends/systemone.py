"""The HTTP client for `/v1/systemone`, which Jev and Decider both speak."""

import json
import random
import time
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpcore
import httpx
from pydantic_core import to_json

from decision_eval.backends.faults import Busy, fault
from decision_eval.backends.hedge import Hedge
from decision_eval.backends.pool import FAILURES, TIMEOUTS, Pool
from decision_eval.backends.protocol import Reply
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import BackendError, BackendTimeout, ConfigError, ErrorCode, Transient
from decision_eval.base.pace import Pace
from decision_eval.questions.ask import Ask
from decision_eval.state.build import StateFields
from decision_eval.traces.values import as_dict

_TRIES_WHEN_DOWN = 4
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 4.0  # seconds
_BYTES_A_TOKEN = 3  # between Jev's figures for English and for JSON
_MAX_REPLY_BYTES = 4 * 2**20
_GZIP_OR_DEFLATE = zlib.MAX_WBITS + 32
ROUTE = "/v1/systemone"

# Given the method, URL and body, returns the headers that authenticate the request.
Signer = Callable[[str, httpx.URL, bytes], Mapping[str, str]]


def base_url(text: str) -> httpx.URL:
    """A gateway's path prefix is kept."""
    try:
        url = httpx.URL(text.rstrip("/").removesuffix(ROUTE).removesuffix("/v1"))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise ConfigError("DECISION_EVAL_BASE_URL: write http(s)://HOST[:PORT][/PREFIX], with no password or query")
    return url


def below(url: httpx.URL, route: str) -> httpx.URL:
    return url.copy_with(path=url.path.rstrip("/") + route)


class SystemOne:
    """With `hedge`, a request that is long unanswered is sent again (see hedge.py)."""

    def __init__(
        self, name: str, url: httpx.URL, *, pace: Pace, sign: Signer | None = None, hedge: bool = False
    ) -> None:
        self._name = name
        self._url = url
        self._pace = pace
        self._sign = sign
        self._hedge = Hedge() if hedge else None
        self._pool = Pool(url)

    def ask(self, model: str, state: StateFields, asks: Mapping[str, Ask], deadline: Deadline) -> Reply:
        body = to_json({"model": model, "state": state, "questions": {key: ask.wire for key, ask in asks.items()}})
        reply = self.request("POST", self._url, body, deadline, model=model)
        if not isinstance(reply, dict) or not isinstance(reply.get("answers"), dict):
            cure = "check that DECISION_EVAL_BASE_URL is a System One server"
            raise BackendError(f"{self._name} sent a reply without answers; {cure}", ErrorCode.BACKEND_MALFORMED)
        answers = reply["answers"]
        tokens = as_dict(reply.get("usage")).get("input_tokens")
        answered_by = reply.get("model")
        return Reply(
            model=answered_by if isinstance(answered_by, str) else model,
            probabilities={
                key: _distribution(as_dict(answers[key]), ask) for key, ask in asks.items() if key in answers
            },
            input_tokens=tokens if isinstance(tokens, int) and 0 <= tokens < 10**9 else 0,
        )

    def request(self, method: str, url: httpx.URL, body: bytes, deadline: Deadline, *, model: str = "") -> Any:
        """The decoded reply, or None if it is not JSON.

        A busy server is asked until the deadline. One that is down gets only a few tries.
        """
        exchange = partial(self._exchange, method, url, body, model)
        cause: Transient = BackendTimeout()
        failures = 0
        backoff = _FIRST_BACKOFF
        tokens = len(body) / _BYTES_A_TOKEN
        is_retry = False
        while self._pace.wait(deadline, tokens, is_retry=is_retry) and deadline.remaining() > 0:
            wait = backoff * random.uniform(0.5, 1)
            try:
                return _parsed(self._hedge.send(exchange, deadline) if self._hedge else exchange(deadline.remaining()))
            except BackendTimeout:
                break
            except Busy as error:
                self._pace.refused()
                cause = error
                wait = max(wait, error.wait)
            except Transient as error:
                cause = error
                failures += 1
            if failures == _TRIES_WHEN_DOWN or wait + 0.05 >= deadline.remaining():
                raise cause
            time.sleep(wait)
            is_retry = True
            backoff = min(_LONGEST_BACKOFF, 2 * backoff)
        # Where being turned away used the time up, that says more than a timeout does.
        raise cause if isinstance(cause, Busy) else BackendTimeout()

    def _exchange(self, method: str, url: httpx.URL, body: bytes, model: str, seconds: float) -> bytes:
        headers = {"Content-Type": "application/json", "User-Agent": "decision-eval"}
        if self._sign:
            headers.update(self._sign(method, url, body))
        seconds = max(0.001, min(seconds, 86_400))
        deadline = Deadline(seconds)
        try:
            with self._pool.send(method, url, headers, body, seconds=seconds) as response:
                content = _content(response, deadline)
        except TIMEOUTS:
            raise BackendTimeout from None
        except FAILURES as error:
            raise Transient(f"{self._name}: {type(error).__name__} at {url.host}; {_cure(error)}") from None
        if response.status != 200:
            raise fault(self._name, response.status, httpx.Headers(response.headers), content, model=model)
        self._pace.accepted()
        return content


def _cure(failure: Exception) -> str:
    if isinstance(failure, httpcore.ProxyError):
        return "the proxy refused; check HTTPS_PROXY and NO_PROXY"
    if "CERTIFICATE_VERIFY_FAILED" in str(failure):
        return "its certificate is not trusted; set SSL_CERT_FILE to a file with its authority's"
    return "check that the server runs and DECISION_EVAL_BASE_URL names it"


def _content(response: httpcore.Response, deadline: Deadline) -> bytes:
    """The body, decompressed. Nothing if it is damaged, or larger than any answer."""
    content = b""
    for chunk in response.iter_stream():
        if deadline.remaining() <= 0:
            raise BackendTimeout
        content += chunk
        if len(content) > _MAX_REPLY_BYTES:
            return b""
    encodings = [value.lower() for name, value in response.headers if name.lower() == b"content-encoding"]
    if encodings in ([], [b"identity"]):
        return content
    unpacker = zlib.decompressobj(_GZIP_OR_DEFLATE)  # httpx's decoders set no bound on what they unpack
    try:
        unpacked = unpacker.decompress(content, _MAX_REPLY_BYTES)
    except zlib.error:
        return b""
    return unpacked if unpacker.eof else b""


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _distribution(answer: dict[str, Any], ask: Ask) -> Mapping[str, object]:
    """Only the probabilities count. `choice` can trail the largest of them, and `confidence` differs by backend."""
    if answer.get("type", ask.type) != ask.type:
        return {}
    if ask.type != "noul":
        return as_dict(answer.get("probabilities"))
    yes = answer.get("noul")
    return {"true": yes, "false": round(1 - yes, 12) if isinstance(yes, int | float) else None}
