"""A refusal from a System One server, as an error that says what to do.

Error bodies can echo the request, so their text is searched but never repeated.
"""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from decision_eval.base.errors import BackendError, ErrorCode, StateTooLarge, Transient

# As texts, so that a cold start does not compile them.
_COUNTS = r"prompt of (\d{1,9}) tokens exceeds the context window of (\d{1,9})"
_TOO_LARGE = r"max_tokens_exceeded|context.{0,12}(?:window|length)"
_MODEL = r"(?i)(?<![a-z])model(?![a-z])"
_RETIRED = (
    "set --model, DECISION_EVAL_MODEL or the stack's Model to the full id of a current one "
    "(docs.typesafe.ai/models), then calibrate again"
)
_SLOW = "use a GPU instance, or lower DECISION_EVAL_CONCURRENCY or DECISION_EVAL_STATE_TOKENS"
_KEY = "check TYPESAFE_API_KEY, or the secret that holds the key"
_IAM = "check that the caller may invoke the endpoint (docs/deploy.md)"
_ROUTE = "check that DECISION_EVAL_BASE_URL is the server's root, without /v1/systemone"


class Busy(Transient):
    """The server is up, and asks us to come back: in `wait` seconds, or 0 if it does not say."""

    def __init__(self, message: str, code: ErrorCode, wait: float) -> None:
        super().__init__(message, code)
        self.wait = wait


def fault(name: str, status: int, headers: Mapping[str, str], body: bytes, *, model: str = "") -> BackendError:
    """`model` is the one that was asked for."""
    text = body[:20_000].decode(errors="replace")
    if status == 424:
        status, inner = _unwrapped(text)
        if status == 503 and "invocation timed out" in text:
            # The container is still working on it, so asking again would only lengthen its queue.
            return BackendError(f"{name} took over SageMaker's fixed 60 s; {_SLOW}", ErrorCode.BACKEND_TIMEOUT)
        text = inner
    said = f"{name} answered HTTP {status}"
    if status in (408, 429) or (status >= 500 and status != 501):
        return _passing(said, status, retry_after(headers), is_jev=name == "jev")
    if status in (401, 402, 403):
        return _denied(said, status, text, is_jev=name == "jev")
    if re.search(r'"detail"\s*:\s*\[', text):
        text = ""  # a fault of the schema, which echoes the state
    if status in (400, 422) and (counts := re.search(_COUNTS, text)):
        return StateTooLarge(int(counts[2]) / max(1, int(counts[1])))
    if status == 413 or (status in (400, 422) and re.search(_TOO_LARGE, text)):
        return StateTooLarge()
    if model and status in (400, 404, 410) and re.search(_MODEL, text):
        return BackendError(f"{said}: the model {model} is retired or unknown; {_RETIRED}", ErrorCode.BACKEND_NOT_FOUND)
    if status in (404, 405, 501) or status < 400:
        return BackendError(f"{said}: no such route; {_ROUTE}", ErrorCode.BACKEND_NOT_FOUND)
    if status == 415:
        cure = "a proxy is compressing requests; turn that off"
    else:
        cure = "check DECISION_EVAL_MODEL, and that your questions' criteria are short and not empty"
    return BackendError(f"{said}: it rejected the request; {cure}", ErrorCode.BACKEND_REJECTED)


def _passing(said: str, status: int, wait: float, *, is_jev: bool) -> Transient:
    if status == 429:
        message = f"{said}: rate limited or not ready; lower --rate or --concurrency"
        if is_jev:
            message += ". Jev's limits on tokens and requests are shared by your whole organisation"
        return Busy(message, ErrorCode.BACKEND_THROTTLED, wait)
    message = f"{said}: overloaded or down; check the server, then run again"
    if status == 529 or wait:
        return Busy(message, ErrorCode.BACKEND_UNAVAILABLE, wait)
    return Transient(message)


def _denied(said: str, status: int, text: str, *, is_jev: bool) -> BackendError:
    if status == 402:
        return BackendError(f"{said}: no credit left; add credit to the account", ErrorCode.BACKEND_BILLING)
    if status == 403 and text.lstrip().startswith("<"):
        cure = "the key is not at fault: text like shell commands or URLs sets it off; judge this target with Decider"
        return BackendError(f"{said} from its firewall; {cure}", ErrorCode.BACKEND_FIREWALL)
    return BackendError(f"{said}: not authorised; {_KEY if is_jev else _IAM}", ErrorCode.BACKEND_AUTH)


def _unwrapped(text: str) -> tuple[int, str]:
    """SageMaker reports the container's refusal as its own 424."""
    try:
        wrapper = json.loads(text)
        return int(wrapper["OriginalStatusCode"]) or 503, str(wrapper.get("OriginalMessage"))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return 503, ""


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds to wait; 0 if the server does not say."""
    for header, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[header]) * scale)
        except (KeyError, ValueError):
            continue
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        return 0.0
