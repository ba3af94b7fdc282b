"""Strands Decider: a plain server, a SageMaker endpoint or a Lambda URL."""

import json
import os
import re
import threading
import time
from collections.abc import Mapping
from functools import partial

import httpx

from decision_eval.backends.protocol import Profile, Reply
from decision_eval.backends.systemone import ROUTE, SystemOne, base_url, below
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import BackendError, ConfigError, ErrorCode, StateTooLarge, Transient
from decision_eval.base.pace import Pace, alone
from decision_eval.base.settings import Settings
from decision_eval.questions.ask import Ask
from decision_eval.state.build import StateFields
from decision_eval.state.tokens import estimate
from decision_eval.traces.values import as_dict, short_name

_DEFAULT_WINDOW = 4096
_HEALTH_SECONDS = 300
_SERVICES = {"http": None, "sagemaker": "sagemaker", "lambda_url": "lambda"}
_REGION = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.")
_WRAPPERS = 200  # bytes that Decider puts around the state and a question, at most
_QUESTION_WRAPPER = 25  # tokens, at least
_FIRST_HEALTH = {
    *("status", "model", "checkpoint", "base_model", "num_slots"),
    *("max_length", "temperature", "device", "prefix_cache"),
}
FIRST_RELEASE = (
    "the server runs strands-decider 0.1.0, which can give wrong answers when two requests overlap; "
    'run pip install "strands-decider>=0.2" there'
)
_LOCKS: dict[str, threading.Lock] = {}  # by server


def _kind_of_host(url: httpx.URL) -> str:
    if re.fullmatch(r"/endpoints/[^/]+/invocations", url.path):
        return "sagemaker"
    return "lambda_url" if ".lambda-url." in url.host else "http"


class Decider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = url = base_url(settings.base_url or "")
        host = settings.host or _kind_of_host(url)
        if host not in _SERVICES:
            raise ConfigError(f"DECISION_EVAL_HOST: use one of {', '.join(_SERVICES)}")
        self._host = host
        service = _SERVICES[host]
        # Not hedged. A slow answer is still being computed: asking again would only lengthen the server's queue.
        self._client = SystemOne(
            "decider",
            url if host == "sagemaker" else below(url, ROUTE),
            pace=Pace(settings.rate),
            sign=partial(_sigv4, service) if service else None,
        )
        self._stated = bool(settings.window and settings.model)  # by the user, so `/health` need not say
        self._health: Mapping[str, object] = {}
        self._health_expires = 0.0
        self._profile = self._profile_from({})

    def describe(self, deadline: Deadline) -> Profile:
        needs_health = self._host == "http" or (self._host == "lambda_url" and not self._stated)
        if needs_health and time.monotonic() >= self._health_expires:
            self._health = self._read_health(deadline)
            self._profile = self._profile_from({} if self._stated else self._health)
            if self._health or self._stated:
                self._health_expires = time.monotonic() + _HEALTH_SECONDS
        if self.is_first_release and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
            # Invocations run side by side, and cannot take turns.
            self._health_expires = 0.0
            raise ConfigError(FIRST_RELEASE)
        return self._profile

    @property
    def is_first_release(self) -> bool:
        """`/health` gives no version, but each release has had its own keys."""
        return self._may_mix_requests and "prefix_cache" in self._health and self._health.keys() <= _FIRST_HEALTH

    @property
    def _may_mix_requests(self) -> bool:
        """A Lambda gives each request its own process, and 0.1.0 cannot serve SageMaker."""
        return self._host == "http" and "vision" not in self._health

    def _read_health(self, deadline: Deadline) -> Mapping[str, object]:
        try:
            return as_dict(self._client.request("GET", below(self._url, "/health"), b"", deadline))
        except BackendError as error:
            if isinstance(error, Transient) and not self._stated:
                raise  # guessing the window now would give the same trace another state later
            return {}  # a proxy may expose the one route only

    def _profile_from(self, health: Mapping[str, object]) -> Profile:
        model = short_name(health.get("model")) or self._settings.model or "strands-decider"
        profile = decider_profile(
            model, endpoint=str(self._url), served_window=health.get("max_length"), window=self._settings.window
        )
        return profile._replace(concurrency=1) if self._may_mix_requests else profile

    def ask(self, state: StateFields, asks: Mapping[str, Ask], deadline: Deadline) -> Reply:
        # Of a server that hides `/health`, the user knows more than we do, and may set --concurrency.
        if self._may_mix_requests and self._health:
            with alone(_LOCKS.setdefault(str(self._url), threading.Lock()), deadline):
                return self._ask_whole(state, asks, deadline)
        return self._ask_whole(state, asks, deadline)

    def _ask_whole(self, state: StateFields, asks: Mapping[str, Ask], deadline: Deadline) -> Reply:
        """A server without --strict-window drops the end of a long state and answers 200. Its token count tells."""
        window = self._profile.window
        reply = self._client.ask(self._profile.model, state, asks, deadline)
        if reply.input_tokens < window:
            return reply
        texts = {key: _printed(ask) for key, ask in asks.items()}
        longest = max(texts, key=lambda key: len(texts[key]))
        if len((json.dumps(state, indent=2, ensure_ascii=False) + texts[longest]).encode()) + _WRAPPERS < window:
            return reply
        # A cut state counts as the window plus the other questions. Asked alone, the longest question settles it.
        others = sum(0.8 * estimate(text) + _QUESTION_WRAPPER for key, text in texts.items() if key != longest)
        if reply.input_tokens < window + others:
            return reply
        single = self._client.ask(self._profile.model, state, {longest: asks[longest]}, deadline) if others else reply
        if single.input_tokens >= window:
            raise StateTooLarge
        return reply._replace(input_tokens=reply.input_tokens + single.input_tokens)


def decider_profile(model: str, *, endpoint: str, served_window: object, window: int | None) -> Profile:
    """`window` is the user's, which can only lower the model's own."""
    served = served_window if isinstance(served_window, int) and served_window > 1 else None
    return Profile(
        "decider",
        model,
        window=min(filter(None, (served, window)), default=_DEFAULT_WINDOW),
        endpoint=endpoint,
        pinned=re.search(r"[-_]v\d", model) is not None,  # otherwise it is only a folder's name
        pass_at=0.75,  # at 0.6 it passed 63% of HaluEval's hallucinations, and at 0.75, 19%
        fail_at=0.55,
        concurrency=4,
        timeout=120,
    )


def _printed(ask: Ask) -> str:
    criteria = ask.criteria.items() if isinstance(ask.criteria, dict) else enumerate(ask.criteria or ())
    return "\n".join((ask.instructions, *(f"1. {option} — {text}" for option, text in criteria)))


def _sigv4(service: str, method: str, url: httpx.URL, body: bytes) -> Mapping[str, str]:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    from decision_eval.base import aws

    with aws.translated(BackendError, "signing for decider"):
        named = _REGION.search(url.host)
        region = named[1] if named else aws.session().get_config_variable("region")
        credentials = aws.session().get_credentials()
        if credentials is None or region is None:
            raise BackendError("decider on AWS needs credentials and a Region; configure them", ErrorCode.BACKEND_AUTH)
        request = AWSRequest(method, str(url), data=body, headers={"Content-Type": "application/json"})
        SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(request)
    return dict(request.headers)
