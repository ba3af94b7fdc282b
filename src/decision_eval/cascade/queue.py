"""The evaluator's part in the cascade: it queues ids, and nothing else."""

import json
from collections.abc import Sequence

from decision_eval.base import aws
from decision_eval.base.deadline import within
from decision_eval.base.errors import ServiceError
from decision_eval.cascade.rule import concerns
from decision_eval.questions.cascade import Cascade
from decision_eval.records.record import Record

PATIENCE = 8.0  # seconds
_MOST_IDS = 1000  # the worker only checks that these are stored, and then reads the whole session


def enqueue(records: Sequence[Record], cascade: Cascade, queue_url: str, seconds: float) -> int:
    """How many messages were sent. The worker applies the rule, since only it sees every turn of the session."""
    ids = [record.id for record in records if concerns(record, cascade)]
    if not ids or records[0].is_example:  # the example is not in CloudWatch, so no LLM judge could be shown it
        return 0
    body = json.dumps({"session_id": records[0].session_id, "record_ids": ids[:_MOST_IDS]})

    def send() -> None:
        with aws.translated(ServiceError, "the cascade's queue"):
            aws.client("sqs").send_message(QueueUrl=queue_url, MessageBody=body)

    try:
        within(min(seconds, PATIENCE), send)
    except TimeoutError:
        raise ServiceError("the cascade's queue did not answer in time; check the network path to SQS") from None
    return 1
