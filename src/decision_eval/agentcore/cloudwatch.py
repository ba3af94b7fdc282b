"""Spans and their content from CloudWatch Logs Insights. A query that fails is an error, never an empty result."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

from botocore.exceptions import ClientError

from decision_eval.agentcore.windows import Window
from decision_eval.base import aws
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import InputError, ServiceError
from decision_eval.traces.spans import RawSpan, span_id_of, trace_id_of
from decision_eval.traces.values import decoded

SPANS_GROUP = "aws/spans"  # split telemetry keeps spans here, and their content in the agent's own group
_ROWS = 10_000
_MOST_ROWS = 100_000  # asked for only where a window is too short to split
_QUERY_SECONDS = 900
_SAFE_ID = re.compile(r"[\w.:@/+=#, -]{1,256}")


def one_of(field: str, values: Sequence[str]) -> str:
    """A filter. The query language has no parameters, so what could break out of a string is refused."""
    if not all(_SAFE_ID.fullmatch(value) for value in values):
        raise InputError(f"{field} may hold only letters, digits and . : @ / + = # , _ -")
    quoted = ", ".join(f'"{value}"' for value in values)
    return f"{field} in [{quoted}]"


def mentioning(field: str, values: Sequence[str]) -> str:
    """Logs Insights knows only 200 of an event's fields, so this searches its text too. Check what comes back."""
    return " or ".join((one_of(field, values), *(f'@message like "{value}"' for value in values)))


class Logs:
    """`aws/spans` and an agent's own groups. Queries are billed by `scanned_bytes`, however few rows match.

    `cure` is what the caller's user can do about a query that fails or takes too long.
    """

    def __init__(self, groups: Sequence[str], deadline: Deadline, *, cure: str = "try again later") -> None:
        self.scanned_bytes = 0
        self._groups = list(dict.fromkeys(filter(None, (SPANS_GROUP, *map(str.strip, groups)))))
        self._deadline = deadline
        self._cure = cure

    def search(self, window: Window, condition: str, *, sample: int | None = None) -> Iterator[list[RawSpan]]:
        """Batches of spans and log records: all of them, or a `sample` from each group. Some may come twice."""
        query = f"fields @message | filter {condition}"
        start = max(0, math.floor(window.start))
        end = math.ceil(min(window.end, time.time() + 60))
        if start > end:
            return
        for group in self._groups:
            with aws.translated(ServiceError, f"log group {group}"):
                try:
                    if sample:
                        rows, _ = self._rows(group, query, start, end, limit=sample)
                        yield _spans(rows)
                    else:
                        yield from self._all(group, query, start, end)
                except ClientError as error:
                    # Unified telemetry needs no `aws/spans`. A missing group that the user named is a mistake.
                    optional = group == SPANS_GROUP and len(self._groups) > 1
                    if aws.error_code(error) != "ResourceNotFoundException" or not optional:
                        raise

    def _all(self, group: str, query: str, start: int, end: int) -> Iterator[list[RawSpan]]:
        """A query returns a limited number of rows, so a window that fills it is asked again in parts."""
        limit = _ROWS if end - start > 1 else _MOST_ROWS
        rows, matched = self._rows(group, query, start, end, limit=limit)
        if len(rows) < limit:
            yield _spans(rows)
            return
        if limit == _MOST_ROWS:
            raise ServiceError(f"log group {group} has over {limit:,} spans in one second; fetch by --session")
        del rows
        # Each round scans everything again, so the parts are sized to be half full.
        parts = min(end - start, max(2, math.ceil(2 * matched / limit)))
        edges = [start + (end - start) * part // parts for part in range(parts + 1)]
        for part_start, part_end in pairwise(edges):
            yield from self._all(group, query, part_start, part_end)

    def _rows(self, group: str, query: str, start: int, end: int, *, limit: int) -> tuple[list[Any], float]:
        """The rows, and how many events matched in all."""
        logs = aws.client("logs")
        self._deadline.restart(_QUERY_SECONDS)
        try:
            started = logs.start_query(logGroupName=group, startTime=start, endTime=end, queryString=query, limit=limit)
        except ClientError as error:
            if aws.error_code(error) == "MalformedQueryException" and "before the log group" in str(error):
                return [], 0  # the window ends before the group's oldest kept event
            raise
        page = self._first_page(group, started["queryId"])
        statistics = page.get("statistics", {})
        self.scanned_bytes += int(statistics.get("bytesScanned", 0))
        if page["status"] != "Complete":
            raise ServiceError(f"the query on {group} ended as {page['status']}; {self._cure}")
        rows = list(page["results"])
        while token := page.get("nextToken"):
            page = logs.get_query_results(queryId=started["queryId"], nextToken=token)
            rows += page["results"]
        return rows, statistics.get("recordsMatched", 0)

    def _first_page(self, group: str, query_id: str) -> Any:
        logs = aws.client("logs")
        wait = 0.2
        while (page := logs.get_query_results(queryId=query_id))["status"] in ("Scheduled", "Running"):
            if self._deadline.remaining() < wait:
                with suppress(ClientError):
                    logs.stop_query(queryId=query_id)
                raise ServiceError(f"the query on {group} did not finish in time; {self._cure}")
            time.sleep(wait)
            wait = min(2.0, wait * 1.5)
        return page


def _spans(rows: list[Any]) -> list[RawSpan]:
    cells = chain.from_iterable(rows)
    messages = (decoded(cell.get("value")) for cell in cells if cell.get("field") == "@message")
    return list(filter(_is_of_a_span, messages))


def _is_of_a_span(message: object) -> bool:
    return isinstance(message, dict) and bool(trace_id_of(message) and span_id_of(message))
