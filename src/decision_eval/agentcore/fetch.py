"""Saving sessions from CloudWatch."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from decision_eval.agentcore.cloudwatch import Logs, mentioning
from decision_eval.agentcore.content import lack_messages
from decision_eval.agentcore.session_search import SessionSearch
from decision_eval.agentcore.windows import Window
from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.sources.saved import SavedSessions
from decision_eval.traces.model import Turn
from decision_eval.traces.spans import RawSpan, resource_of


class Fetched(NamedTuple):
    session_id: str
    path: Path
    empty_turn: Turn | None  # the first, if no turn has a message


def save_sessions(
    logs: Logs, window: Window, *, session_ids: Sequence[str], service: str | None, folder: Path
) -> Iterator[Fetched]:
    """Nothing is written until every query has succeeded. A session that was saved before keeps its spans."""
    batches: Iterable[list[RawSpan]]
    if session_ids:
        batches = [SessionSearch(logs, session_ids).within(window)]
    elif service:
        batches = logs.search(window, mentioning("resource.attributes.service.name", [service]))
    else:
        batches = logs.search(window, 'ispresent(spanId) or @message like "spanId"')
    saved = SavedSessions()
    for batch in batches:
        saved.add([raw for raw in batch if _may_be_from(service, raw)], "CloudWatch")
    folder.mkdir(parents=True, exist_ok=True)
    for session, spans in saved.with_spans():
        if session_ids and session.session_id not in session_ids:
            continue
        path = folder / _file_name(session.session_id)
        _add_to(path, spans)
        yield Fetched(session.session_id, path, session.turns[0] if lack_messages(session.turns) else None)
    # Other services' sessions share `aws/spans`, and hold no agent.
    if problems := [str(problem) for problem in saved.problems if problem.code != ErrorCode.NO_CONTENT]:
        raise InputError("\n".join(problems[:20]))


def _file_name(session_id: str) -> str:
    """The digest keeps apart ids that differ only in case, or in characters that are unfit for a file name."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[:100]
    digest = hashlib.sha256(session_id.encode()).hexdigest()[:8]
    return f"{readable}-{digest}.jsonl"


def _add_to(path: Path, spans: list[RawSpan]) -> None:
    known = path.read_text("utf-8").splitlines() if path.exists() else []
    lines = dict.fromkeys((*known, *map(json.dumps, spans)))
    draft = path.with_name(f".{path.name}")
    draft.write_text("\n".join(lines) + "\n", "utf-8")
    draft.replace(path)


def _may_be_from(service: str | None, raw: RawSpan) -> bool:
    return service is None or resource_of(raw).get("service.name", service) == service
