"""What our libraries cost before any of our code runs: importing them, making their clients, and a call with each."""

import gc
import os


def main():
    import botocore.session
    import httpx
    from aws_lambda_powertools import Logger
    from aws_lambda_powertools.metrics import EphemeralMetrics
    from pydantic import BaseModel

    class Answer(BaseModel):
        model: str

    Logger(service="floor")
    EphemeralMetrics(namespace="floor")
    session = botocore.session.get_session()
    session.create_client("secretsmanager").get_secret_value(SecretId=os.environ["DECISION_EVAL_SECRET_ARN"])
    session.create_client("dynamodb").batch_get_item(RequestItems={"records": {"Keys": [{"pk": {"S": "a"}}]}})
    reply = httpx.Client().post(os.environ["TYPESAFE_BASE_URL"] + "/v1/systemone", json={"questions": {}})
    Answer.model_validate_json(reply.content)


gc.disable()  # as the handler does while it loads
main()
os._exit(0)  # Lambda does not pay for the interpreter's shutdown
