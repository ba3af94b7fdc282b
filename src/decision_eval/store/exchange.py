"""Records out of a store with all that belongs to them, and back in."""

import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from decision_eval.records.record import REUSE_SECONDS, Query, Record
from decision_eval.records.review import Review
from decision_eval.store.protocol import Offer, Store

_BATCH = 400


def with_reviews(store: Store, query: Query) -> Iterator[Record]:
    """Each record with what LLM judges said of its target."""
    by_target: dict[tuple[str, str | None, str | None], list[Review]] = {}
    for review in store.reviews(query):
        by_target.setdefault((review.session_id, review.trace_id, review.span_id), []).append(review)
    attached: set[str] = set()
    for record in store.records(query):
        reviews = list(by_target.get((record.session_id, record.trace_id, record.span_id), ()))
        # A session that was escalated whole may have no record at that level, so its first record carries the verdict.
        for review in by_target.get((record.session_id, None, None), ()):
            if review.id not in attached and review not in reviews:
                reviews.append(review)
        attached.update(review.id for review in reviews)
        yield record.model_copy(update={"reviews": tuple(reviews)}) if reviews else record


def restore(records: Iterable[Record], store: Store) -> Iterator[Record]:
    """Store records with their reviews, and their answers, so that the same trace still gets the same verdict."""
    pending = iter(records)
    while batch := list(islice(pending, _BATCH)):
        for record in batch:
            for review in record.reviews:
                store.put_review(review)
        store.settle([offer for record in batch for offer in _answers(record)])
        store.put([record.model_copy(update={"reviews": ()}) if record.reviews else record for record in batch])
        yield from batch


def _answers(record: Record) -> Iterator[Offer]:
    for state_key, answer in record.answers.items():
        expires = None if record.pinned else datetime.fromisoformat(answer.at).timestamp() + REUSE_SECONDS
        if expires is None or expires > time.time():
            yield Offer(state_key, {record.fingerprint: answer.model_dump_json()}, expires)
