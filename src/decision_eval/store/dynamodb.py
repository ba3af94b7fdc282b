"""The store in one DynamoDB table.

    pk                   sk             holds
    S#<session id>       R#<record id>  a record
    S#<session id>       V#<review id>  a review
    A#<state key>        A              the first answers for a state, one attribute each
    C#<day>              C              the day's count of escalations

The index `by_time` has the keys `shard` and `time`. Ids are hashed over the shards, so no partition takes more
than a small share of the writes, and any range of time is one query a shard.
"""

import random
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from botocore.exceptions import ClientError
from pydantic import ValidationError

from decision_eval.base import aws
from decision_eval.base.deadline import together
from decision_eval.base.errors import StoreError
from decision_eval.records.record import Query, Record
from decision_eval.records.review import Review
from decision_eval.store.protocol import Offer, PartlyFailed, Slots

SHARDS = 32
_READS_A_BATCH = 100
_WRITES_A_BATCH = 25
_BATCH_TRIES = 7
_SLOT = "q_"


class DynamoStore:
    remote = True

    def __init__(self, table: str, retention_days: int | None) -> None:
        self._table = table
        self._retention_days = retention_days

    def _call(self, operation: str, **request: Any) -> Any:
        """None if the request's condition does not hold."""
        if "RequestItems" not in request:
            request["TableName"] = self._table
        with aws.translated(StoreError, f"table {self._table}"):
            try:
                return getattr(aws.client("dynamodb"), operation)(**request)
            except ClientError as error:
                if aws.error_code(error) == "ConditionalCheckFailedException":
                    return None
                raise

    def _batch(self, operation: str, items: object, unprocessed: str) -> Iterator[Any]:
        """The replies to a batch call, and to those that take up what DynamoDB left `unprocessed`."""
        pending = {self._table: items}
        for attempt in range(_BATCH_TRIES):
            if attempt:
                time.sleep(random.uniform(0, 0.025 * 2**attempt))
            reply = self._call(operation, RequestItems=pending)
            yield reply
            pending = reply.get(unprocessed)
            if not pending:
                return
        raise StoreError(f"table {self._table}: requests are throttled; raise its capacity")

    def answers(self, state_keys: Sequence[str]) -> Mapping[str, Slots]:
        known: dict[str, Slots] = {}
        try:
            for item in self._answer_items(state_keys):
                if not _has_expired(item):
                    known[item["pk"]["S"].removeprefix("A#")] = _slots(item)
        except StoreError as error:
            raise PartlyFailed(error, known) from None
        return known

    def _answer_items(self, state_keys: Sequence[str]) -> Iterator[Any]:
        for start in range(0, len(state_keys), _READS_A_BATCH):
            keys = [_key(f"A#{state_key}", "A") for state_key in state_keys[start : start + _READS_A_BATCH]]
            for reply in self._batch("batch_get_item", {"Keys": keys, "ConsistentRead": True}, "UnprocessedKeys"):
                yield from reply.get("Responses", {}).get(self._table, [])

    def settle(self, offers: Sequence[Offer]) -> Mapping[str, Slots]:
        """DynamoDB has no batch of conditional writes, so they are made side by side."""
        held: dict[str, Slots] = {}
        failures: list[StoreError] = []

        def settle_one(offer: Offer) -> None:
            try:
                held[offer.state_key] = self._settle(offer)
            except StoreError as error:
                failures.append(error)

        for start in range(0, len(offers), _WRITES_A_BATCH):
            together([partial(settle_one, offer) for offer in offers[start : start + _WRITES_A_BATCH]])
        if failures:
            raise PartlyFailed(failures[0], held)
        return held

    def _settle(self, offer: Offer) -> Slots:
        key = _key(f"A#{offer.state_key}", "A")
        now = {":now": _number(time.time())}
        fresh = {_SLOT + slot: {"S": text} for slot, text in offer.slots.items()}
        if offer.expires:
            fresh["expires"] = _number(offer.expires)
        for _ in range(3):
            if updated := self._call(
                "update_item",
                Key=key,
                UpdateExpression="SET " + ", ".join(f"#{n} = if_not_exists(#{n}, :{n})" for n in range(len(fresh))),
                ConditionExpression="attribute_not_exists(expires) OR expires > :now",
                ExpressionAttributeNames={f"#{n}": name for n, name in enumerate(fresh)},
                ExpressionAttributeValues={f":{n}": value for n, value in enumerate(fresh.values())} | now,
                ReturnValues="ALL_NEW",
            ):
                return _slots(updated["Attributes"])
            # DynamoDB deletes expired items only in its own time.
            if self._call(
                "put_item", Item=key | fresh, ConditionExpression="expires <= :now", ExpressionAttributeValues=now
            ):
                return offer.slots
        raise StoreError(f"table {self._table}: an answer keeps expiring as it is written; check this machine's clock")

    def put(self, records: Sequence[Record]) -> None:
        unique = {record.id: {"PutRequest": {"Item": self._item("R", record)}} for record in records}
        writes = list(unique.values())
        for start in range(0, len(writes), _WRITES_A_BATCH):
            list(self._batch("batch_write_item", writes[start : start + _WRITES_A_BATCH], "UnprocessedItems"))

    def _item(self, kind: str, stored: Record | Review) -> dict[str, Any]:
        item = _key(f"S#{stored.session_id}", f"{kind}#{stored.id}") | {
            "time": {"S": stored.time},
            "body": {"S": stored.model_dump_json()},
        }
        if isinstance(stored, Record) and stored.is_example:
            # With no shard it is not in the index, so only `doctor`, which knows its session, finds it.
            return item | {"expires": _number(time.time() + 3600)}
        item["shard"] = {"S": f"{kind}{zlib.crc32(stored.id.encode()) % SHARDS}"}
        if self._retention_days:
            item["expires"] = _number(time.time() + self._retention_days * 86_400)
        return item

    def records(self, query: Query) -> Iterator[Record]:
        try:
            yield from map(Record.model_validate_json, self._bodies("R", query))
        except ValidationError:
            raise StoreError(f"table {self._table}: a record is damaged or from a later release; upgrade") from None

    def _bodies(self, kind: str, query: Query) -> Iterator[str]:
        for request in _queries(kind, query):
            while True:
                page = self._call("query", **request)
                yield from (item["body"]["S"] for item in page["Items"] if query.covers(item["time"]["S"]))
                if "LastEvaluatedKey" not in page:
                    break
                request["ExclusiveStartKey"] = page["LastEvaluatedKey"]

    def claim(self, review: Review, stale_before: str, *, after_error: bool = False) -> bool:
        condition = "attribute_not_exists(pk) OR claimed < :stale"
        values = {":stale": {"S": stale_before}}
        if after_error:
            condition += " OR contains(body, :error)"
            values[":error"] = {"S": '"status":"error"'}  # inside an explanation, the quotes would be escaped
        item = self._review_item(review)
        return bool(self._call("put_item", Item=item, ConditionExpression=condition, ExpressionAttributeValues=values))

    def put_review(self, review: Review) -> None:
        self._call("put_item", Item=self._review_item(review))

    def _review_item(self, review: Review) -> dict[str, Any]:
        """A held review counts as claimed long ago; a finished one, as claimed for ever."""
        claimed = {"claimed": review.judged_at, "held": "0"}.get(review.status, "~")
        return self._item("V", review) | {"claimed": {"S": claimed}}

    def reviews(self, query: Query) -> Iterator[Review]:
        return map(Review.model_validate_json, self._bodies("V", query))

    def spend(self, day: str, amount: int, cap: int) -> bool:
        return amount <= cap and bool(
            self._call(
                "update_item",
                Key=_key(f"C#{day}", "C"),
                UpdateExpression="ADD spent :amount",
                ConditionExpression="attribute_not_exists(spent) OR spent <= :room",
                ExpressionAttributeValues={":amount": _number(amount), ":room": _number(cap - amount)},
            )
        )


def _queries(kind: str, query: Query) -> Iterator[dict[str, Any]]:
    """One for each session that is asked for, or else one for each shard."""
    for session_id in query.sessions:
        yield {
            "KeyConditionExpression": "pk = :session AND begins_with(sk, :kind)",
            "ExpressionAttributeValues": {":session": {"S": f"S#{session_id}"}, ":kind": {"S": f"{kind}#"}},
            "ConsistentRead": True,
        }
    if query.sessions:
        return
    times = {":since": {"S": query.since or "0"}, ":until": {"S": query.until or "~"}}
    for shard in range(SHARDS):
        yield {
            "IndexName": "by_time",
            "KeyConditionExpression": "#shard = :shard AND #time BETWEEN :since AND :until",
            "ExpressionAttributeNames": {"#shard": "shard", "#time": "time"},
            "ExpressionAttributeValues": {":shard": {"S": f"{kind}{shard}"}, **times},
        }


def _has_expired(item: dict[str, Any]) -> bool:
    return "expires" in item and float(item["expires"]["N"]) <= time.time()


def _key(pk: str, sk: str) -> dict[str, Any]:
    return {"pk": {"S": pk}, "sk": {"S": sk}}


def _number(value: float) -> dict[str, str]:
    return {"N": str(int(value))}


def _slots(item: dict[str, Any]) -> dict[str, str]:
    return {name.removeprefix(_SLOT): value["S"] for name, value in item.items() if name.startswith(_SLOT)}
