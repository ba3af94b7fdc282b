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


class DecisionEvalError(Exception):
    """The base of the tree. `code` becomes AgentCore's `errorCode`."""

    code = "INTERNAL_ERROR"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class ConfigError(DecisionEvalError):
    code = "INVALID_CONFIG"


class InputError(DecisionEvalError):
    code = "INVALID_INPUT"


class BackendError(DecisionEvalError):
    code = "BACKEND_ERROR"


class Transient(BackendError):
    code = "BACKEND_UNAVAILABLE"


class BackendTimeout(Transient):
    code = "BACKEND_TIMEOUT"

    def __init__(self) -> None:
        cure = "check the server, or raise DECISION_EVAL_TIMEOUT and the function's timeout"
        super().__init__(f"the backend did not answer in time; {cure}")


class StateTooLarge(BackendError):
    """`fits` is the share of the state that the backend would have accepted."""

    code = "STATE_TOO_LARGE"

    def __init__(self, fits: float = 0.75) -> None:
        super().__init__("the backend refused the state's size even after shrinking; lower DECISION_EVAL_STATE_TOKENS")
        self.fits = fits


class StoreError(DecisionEvalError):
    code = "STORE_ERROR"


class ServiceError(DecisionEvalError):
    code = "SERVICE_ERROR"


def unexpected(error: BaseException) -> DecisionEvalError:
    """Describe a stray exception by its type and place, since its message may quote a trace or a key."""
    if isinstance(error, DecisionEvalError):
        return error
    place, frame = "", error.__traceback__
    while frame:
        place, frame = f" in {frame.tb_frame.f_code.co_name}, line {frame.tb_lineno}", frame.tb_next
    return DecisionEvalError(f"unexpected {type(error).__name__}{place}; please report this as a bug")
