"""TypeSafe's Jev, direct or through a gateway."""

import os
import re
import time
from collections.abc import Mapping

import httpx

from decision_eval.backends.pool import is_loopback
from decision_eval.backends.protocol import Profile, Reply
from decision_eval.backends.systemone import ROUTE, SystemOne, base_url, below
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import BackendError, ConfigError, ErrorCode
from decision_eval.base.pace import Pace
from decision_eval.base.settings import Settings
from decision_eval.questions.ask import Ask
from decision_eval.state.build import StateFields

DEFAULT_MODEL = "jev-1.14.0"
# Half of the limits last published for an organisation, which leaves the rest to its deployed evaluator.
_REQUESTS_A_MINUTE = 2400
_TOKENS_A_SECOND = 50_000
_SECRET_SECONDS = 300  # how soon a rotated key is picked up


def pace_for(url: httpx.URL, rate: float | None) -> Pace:
    # Lambda invocations do not share a pace, and a server on loopback is not TypeSafe's.
    if rate is not None or is_loopback(url) or "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
        return Pace(rate)
    return Pace(_REQUESTS_A_MINUTE, _TOKENS_A_SECOND)


class Jev:
    def __init__(self, settings: Settings) -> None:
        url = base_url(settings.base_url or os.environ.get("TYPESAFE_BASE_URL") or "https://api.typesafe.ai")
        if url.scheme == "http" and not is_loopback(url):
            raise ConfigError("DECISION_EVAL_BASE_URL: the key would travel unencrypted; use https")
        self._secret_arn = None if settings.api_key else settings.secret_arn
        self._key = settings.api_key
        self._key_expires = 0.0
        model = settings.model or DEFAULT_MODEL
        self._profile = Profile(
            "jev",
            model,
            # The documented 32k is counted by an unknown tokenizer; about 30k is known to pass.
            window=settings.window or 30_000,
            endpoint=str(url),
            pinned=re.search(r"\d+[.-]\d+[.-]\d+$", model) is not None,
            pass_at=0.7,
            fail_at=0.6,
            concurrency=16,
            timeout=60,
        )
        pace = pace_for(url, settings.rate)
        self._client = SystemOne("jev", below(url, ROUTE), pace=pace, sign=self._bearer, hedge=True)

    def describe(self, deadline: Deadline) -> Profile:
        if self._secret_arn and time.monotonic() >= self._key_expires:
            from decision_eval.base import aws

            with aws.translated(ConfigError, "the Jev key's secret"):
                secret = aws.client("secretsmanager").get_secret_value(SecretId=self._secret_arn)
            self._key = secret.get("SecretString", "").strip()
            self._key_expires = time.monotonic() + _SECRET_SECONDS
        return self._profile

    def _bearer(self, method: str, url: httpx.URL, body: bytes) -> Mapping[str, str]:
        if not self._key:
            raise BackendError("no Jev key; set TYPESAFE_API_KEY or DECISION_EVAL_SECRET_ARN", ErrorCode.BACKEND_AUTH)
        if not (self._key.isascii() and self._key.isprintable()) or self._key.startswith("{"):
            raise BackendError("the Jev key is malformed; store the key alone, as plain text", ErrorCode.BACKEND_AUTH)
        return {"Authorization": f"Bearer {self._key}"}

    def ask(self, state: StateFields, asks: Mapping[str, Ask], deadline: Deadline) -> Reply:
        try:
            return self._client.ask(self._profile.model, state, asks, deadline)
        except BackendError as error:
            if error.code == ErrorCode.BACKEND_AUTH:
                self._key_expires = 0.0
            raise
