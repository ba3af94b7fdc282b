"""Every way in which the evaluator can fail to judge.

    DecisionEvalError
      ConfigError      settings or the configuration file are wrong
      InputError       an event, file, trace or label sheet cannot be used
      BackendError     the decision model gave no usable answer
        StateTooLarge  it refused, or cut, the state
        Transient      another try may work; BackendTimeout is one
      StoreError       records cannot be read or written
      ServiceError     CloudWatch, Evaluate or another AWS service failed

Messages name the thing, the cause and the cure. They reach logs and records, so they never quote trace text.
"""

from enum import StrEnum


class ErrorCode(StrEnum):
    """AgentCore's `errorCode`, and a record's `error_code`. docs/operations.md gives the cause of each."""

    # The call or the set-up
    INVALID_EVENT = "INVALID_EVENT"
    TARGET_NOT_FOUND = "TARGET_NOT_FOUND"
    UNKNOWN_EVALUATOR = "UNKNOWN_EVALUATOR"
    UNKNOWN_QUESTION = "UNKNOWN_QUESTION"
    WRONG_LEVEL = "WRONG_LEVEL"
    INVALID_CONFIG = "INVALID_CONFIG"

    # The input
    INVALID_INPUT = "INVALID_INPUT"
    NO_CONTENT = "NO_CONTENT"
    UNREADABLE_TRACE = "UNREADABLE_TRACE"
    INPUT_TOO_LARGE = "INPUT_TOO_LARGE"
    INPUT_TOO_DEEP = "INPUT_TOO_DEEP"

    # The decision model
    BACKEND_ERROR = "BACKEND_ERROR"
    BACKEND_AUTH = "BACKEND_AUTH"
    BACKEND_BILLING = "BACKEND_BILLING"
    BACKEND_NOT_FOUND = "BACKEND_NOT_FOUND"
    BACKEND_REJECTED = "BACKEND_REJECTED"
    BACKEND_THROTTLED = "BACKEND_THROTTLED"
    BACKEND_UNAVAILABLE = "BACKEND_UNAVAILABLE"
    BACKEND_TIMEOUT = "BACKEND_TIMEOUT"
    BACKEND_FIREWALL = "BACKEND_FIREWALL"
    BACKEND_MALFORMED = "BACKEND_MALFORMED"
    STATE_TOO_LARGE = "STATE_TOO_LARGE"

    # Everything else
    STORE_ERROR = "STORE_ERROR"
    SERVICE_ERROR = "SERVICE_ERROR"
    INTERNAL_ERROR = "INTERNAL_ERROR"


# Faults of the backend as a whole, which the next request would meet too.
OUTAGES = frozenset(
    (
        ErrorCode.BACKEND_UNAVAILABLE,
        ErrorCode.BACKEND_TIMEOUT,
        ErrorCode.BACKEND_THROTTLED,
        ErrorCode.BACKEND_AUTH,
        ErrorCode.BACKEND_BILLING,
        ErrorCode.BACKEND_NOT_FOUND,
    )
)


class DecisionEvalError(Exception):
    """The base of the tree. `code` becomes AgentCore's `errorCode`."""

    code = ErrorCode.INTERNAL_ERROR

    def __init__(self, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class ConfigError(DecisionEvalError):
    code = ErrorCode.INVALID_CONFIG


class InputError(DecisionEvalError):
    code = ErrorCode.INVALID_INPUT


class BackendError(DecisionEvalError):
    code = ErrorCode.BACKEND_ERROR


class Transient(BackendError):
    code = ErrorCode.BACKEND_UNAVAILABLE


class BackendTimeout(Transient):
    code = ErrorCode.BACKEND_TIMEOUT

    def __init__(self) -> None:
        cure = "check the server, or raise DECISION_EVAL_TIMEOUT and the function's timeout"
        super().__init__(f"the backend did not answer in time; {cure}")


class StateTooLarge(BackendError):
    """`fits` is the share of the state that the backend would have accepted."""

    code = ErrorCode.STATE_TOO_LARGE

    def __init__(self, fits: float = 0.75) -> None:
        super().__init__("the backend refused the state's size even after shrinking; lower DECISION_EVAL_STATE_TOKENS")
        self.fits = fits


class StoreError(DecisionEvalError):
    code = ErrorCode.STORE_ERROR


class ServiceError(DecisionEvalError):
    code = ErrorCode.SERVICE_ERROR


def unexpected(error: BaseException) -> DecisionEvalError:
    """Describe a stray exception by its type and place, since its message may quote a trace or a key."""
    if isinstance(error, DecisionEvalError):
        return error
    place = ""
    frame = error.__traceback__
    while frame:  # to the innermost
        place = f" in {frame.tb_frame.f_code.co_name}, line {frame.tb_lineno}"
        frame = frame.tb_next
    return DecisionEvalError(
        f"unexpected {type(error).__name__}{place}; unless your own backend raised it, please report this as a bug"
    )
