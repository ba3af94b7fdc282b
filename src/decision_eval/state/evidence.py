"""A turn's tool calls and documents, as the model is shown them."""

import re
from collections.abc import Sequence

from decision_eval.state.passages import compact, inert
from decision_eval.state.select import Source
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.values import as_text

_UNSAFE_IN_KEY = re.compile(r"[^\w.-]+")
_MOST_COMPARED = 100  # documents that are looked for in the turn's results


def safe_key(name: str) -> str:
    return _UNSAFE_IN_KEY.sub("_", name)[:64]


class Evidence:
    """For one session. Many targets show the same call or document, which may be megabytes, so each is printed once."""

    def __init__(self) -> None:
        self._calls: dict[tuple[int, bool], str] = {}  # by the call's identity, and whether it had finished
        self._documents: dict[str, str] = {}

    def of_turn(self, turn: Turn, *, afterwards: bool = False) -> list[Source]:
        """The calls, newest first, and the documents. `afterwards` adds the results that came after the answer."""
        calls = [
            self.call(number, call, finished=afterwards or not call.after_answer)
            for number, call in enumerate(turn.tools, 1)
        ]
        documents = turn.documents + turn.later_documents if afterwards else turn.documents
        return calls[::-1] + self.documents(documents, calls)

    def call(self, number: int, call: ToolCall, *, finished: bool) -> Source:
        if (id(call), finished) not in self._calls:
            self._calls[id(call), finished] = _printed(call, finished=finished)
        # A failure explains an answer without sharing a word with it.
        lift = 0.0 if call.error is None else 0.5
        return Source(f"tool {number} {safe_key(call.name)}", self._calls[id(call), finished], lift)

    def documents(self, documents: Sequence[str], calls: Sequence[Source]) -> list[Source]:
        """A document that one of the calls passed on is not repeated."""
        results = [call.text for call in calls] if len(documents) <= _MOST_COMPARED else []
        sources = []
        for number, document in enumerate(documents, 1):
            if document not in self._documents:
                self._documents[document] = inert(compact(document))
            text = self._documents[document]
            if text and not any(text in result for result in results):
                sources.append(Source(f"document {number}", text))
        return sources


def _printed(call: ToolCall, *, finished: bool) -> str:
    pieces = [] if safe_key(call.name) == call.name else [call.name, "\n"]
    if call.arguments not in (None, {}):
        pieces += [as_text(call.arguments), "\n"]
    if not finished or call.proposed:
        pieces.append("(no result yet)")
    elif call.error is not None:
        pieces += ["failed: ", call.error]
    elif call.result is None:
        pieces.append("(result not recorded)")
    else:
        pieces += ["returned: ", compact(call.result)]
    return inert("".join(pieces))


def prompt_sources(turn: Turn) -> list[Source]:
    return [Source(f"prompt {number}", inert(text)) for number, text in enumerate(turn.prompt_context, 1)]


def has_lost_evidence(turn: Turn) -> bool:
    """Whether the telemetry lacks some of what the turn's tools and retrievers were given or gave."""
    cut_calls = any(call.result_cut or call.arguments_cut for call in turn.tools)
    return cut_calls or turn.evidence_unrecorded or turn.retrieval_partial or "documents" in turn.cut
