"""AWS clients, made once each. botocore alone is used: importing boto3 too would add a third to its start-up."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from decision_eval.base.errors import DecisionEvalError

_QUICK = Config(connect_timeout=2, read_timeout=3, retries={"mode": "standard", "total_max_attempts": 3})
_CONFIGS = {
    # The service checks requests too, and botocore's own check is a tenth of the CPU of each.
    "dynamodb": _QUICK.merge(Config(max_pool_connections=64, parameter_validation=False)),
    "sqs": _QUICK,
    "secretsmanager": _QUICK,
    # Evaluate is billed and slow. Repeating a call that timed out would pay twice.
    "bedrock-agentcore": Config(read_timeout=280, retries={"total_max_attempts": 1}),
}
_lock = threading.Lock()


@cache
def session() -> Any:
    found = botocore.session.get_session()
    if region := os.environ.get("AWS_REGION"):  # which botocore, unlike other SDKs, does not read
        found.set_config_variable("region", region)
    return found


@cache
def client(service: str) -> Any:
    with _lock:  # a session is not safe to share between threads; its clients are
        return session().create_client(service, config=_CONFIGS.get(service) or Config(retries={"mode": "standard"}))


def error_code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", "unknown"))


@contextmanager
def translated(kind: type[DecisionEvalError], thing: str) -> Iterator[None]:
    """Turn botocore's errors into ours. A service's own message may quote the request, so only its code is kept."""
    try:
        yield
    except ClientError as error:
        cause = f"{error.operation_name} failed with {error_code(error)}"
        raise kind(f"{thing}: {cause}; check the name, the Region and your IAM permissions") from None
    except BotoCoreError as error:
        raise kind(f"{thing}: {type(error).__name__}; check your AWS credentials, Region and network") from None
