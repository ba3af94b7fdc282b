"""Whole sessions from CloudWatch, scanning little.

Not every span or content record names its session. So a session's trace ids are found first, and then each trace
is fetched by its id, from only the minutes around it.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from decision_eval.agentcore.cloudwatch import Logs, mentioning
from decision_eval.agentcore.windows import Window, clipped, extent, less, merged, widened
from decision_eval.base.errors import ServiceError
from decision_eval.traces.sessions import session_claim
from decision_eval.traces.spans import RawSpan, start_of, trace_id_of
from decision_eval.traces.values import nanoseconds

IDLE_SECONDS = 900  # a session, or a trace, that is silent for this long has ended
_LONGEST_SESSION = 8 * 3600  # of AgentCore Runtime
_SPARE_SECONDS = 300  # searched beyond what is needed, so that what is found seldom calls for another query
_ROUNDING_SECONDS = 0.002  # a record gives its turn's start in whole milliseconds
_QUERY_CHARACTERS = 9000  # Logs Insights takes 10,000
_SESSION, _TRACE = "attributes.session.id", "traceId"
_Key = tuple[str, str]  # one of those two fields, and its value


class SessionSearch:
    """No stretch of time is searched twice for the same id."""

    def __init__(self, logs: Logs, session_ids: Sequence[str]) -> None:
        self._logs = logs
        self._session_ids = session_ids
        self._traces: dict[str, dict[str, RawSpan]] = {}  # by trace id, and then by text, so that copies merge
        self._searched: dict[_Key, list[Window]] = {}

    def within(self, window: Window) -> list[RawSpan]:
        """The sessions' traces that have a span in the window."""
        self._search({(_SESSION, name): [window] for name in self._session_ids})
        while self._search(self._around_each_trace()):
            pass
        return self._spans_of(self._traces)

    def around(self, moment: float, turns: Mapping[str, float], idle_seconds: float) -> list[RawSpan]:
        """One session, followed both ways until it is idle, from a moment in it and from the turns that are known.

        `turns` says when each began, by trace id.
        """
        session = (_SESSION, self._session_ids[0])
        self._traces = {trace_id: {} for trace_id in turns}
        starts = {trace_id: Window(start, start) for trace_id, start in turns.items()}
        moments = [Window(moment, moment), *starts.values()]
        bounds = widened(extent(moments), _LONGEST_SESSION)
        wanted = {(_TRACE, trace_id): [widened(start, IDLE_SECONDS)] for trace_id, start in starts.items()}
        wanted[session] = [widened(each, idle_seconds) for each in moments]
        while self._search(wanted):
            wanted = self._around_each_trace()
            near = (widened(_times(raws.values()), idle_seconds) for raws in self._traces.values() if raws)
            wanted[session] = [clipped(each, bounds) for each in near]
            # A span is stored when it ends. So while a turn's first span is missing, it is sought much later too.
            for trace_id, start in turns.items():
                found = self._traces[trace_id].values()
                if not found or _times(found).start > start + _ROUNDING_SECONDS:
                    wanted[_TRACE, trace_id] = [Window(start - IDLE_SECONDS, start + _LONGEST_SESSION)]
        if missing := [trace_id for trace_id in turns if not self._traces[trace_id]]:
            raise ServiceError(f"trace {min(missing)} is not in CloudWatch (yet); check the AgentLogGroups parameter")
        own = [key for key, raws in self._traces.items() if key in turns or self._is_wanted(raws.values())]
        return self._spans_of(own)

    def _spans_of(self, trace_ids: Iterable[str]) -> list[RawSpan]:
        return list(chain.from_iterable(self._traces[trace_id].values() for trace_id in trace_ids))

    def _around_each_trace(self) -> dict[_Key, list[Window]]:
        return {
            (_TRACE, trace_id): [widened(_times(raws.values()), IDLE_SECONDS)]
            for trace_id, raws in self._traces.items()
            if raws
        }

    def _is_wanted(self, raws: Iterable[RawSpan]) -> bool:
        claim = session_claim(raws)
        return claim is not None and claim[-1] in self._session_ids

    def _search(self, wanted: Mapping[_Key, list[Window]]) -> bool:
        """False if all of it had been searched before."""
        gaps = {key: less(windows, self._searched.get(key, [])) for key, windows in wanted.items()}
        keys = sorted((key for key in gaps if gaps[key]), key=lambda key: gaps[key][0])
        for batch in _batches(keys):
            own_gaps = chain.from_iterable(gaps[key] for key in batch)
            windows = merged(widened(gap, _SPARE_SECONDS) for gap in own_gaps)
            for window in windows:
                for raws in self._logs.search(window, _condition(batch)):
                    self._keep(raws)
            for key in batch:
                self._searched[key] = merged((*self._searched.get(key, ()), *windows))
        return bool(keys)

    def _keep(self, raws: list[RawSpan]) -> None:
        for raw in raws:
            trace_id = trace_id_of(raw)
            if trace_id in self._traces or self._is_wanted([raw]):
                self._traces.setdefault(trace_id, {})[json.dumps(raw)] = raw


def _condition(keys: Sequence[_Key]) -> str:
    by_field = {field: [value for own, value in keys if own == field] for field in (_SESSION, _TRACE)}
    return " or ".join(mentioning(field, values) for field, values in by_field.items() if values)


def _batches(keys: Sequence[_Key]) -> Iterator[list[_Key]]:
    """As many ids as one query has room for."""
    batch: list[_Key] = []
    for key in keys:
        if len(_condition([*batch, key])) > _QUERY_CHARACTERS:
            yield batch
            batch = []
        batch.append(key)
    if batch:
        yield batch


def _times(raws: Iterable[RawSpan]) -> Window:
    moments = []
    for raw in raws:
        moments += [start_of(raw), nanoseconds(raw.get("endTimeUnixNano"))]
    known = [moment / 1e9 for moment in moments if moment] or [0.0]
    return Window(min(known), max(known))
