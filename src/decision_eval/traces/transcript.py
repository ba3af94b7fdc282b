"""Calls and results as the messages of a trace tell them. Tool spans often lack one or the other, or are missing."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.traces.blocks import Call, ToolResult, call_key
from decision_eval.traces.conversation import Unanswered
from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.messages import Message
from decision_eval.traces.payloads import since_user
from decision_eval.traces.prompts import conversation_of, reply_of
from decision_eval.traces.tree import Node

MAX_CALLS = 50_000  # in one turn


class Request(NamedTuple):
    node: Node  # the span that tells of it
    call: Call
    made: bool = True  # False if the span only lists it among earlier messages


class Transcript:
    def __init__(self, dialogue: Dialogue) -> None:
        self._models = [node for node in dialogue.nodes if node.kind == "model"]
        self._accounts = self._read_accounts(dialogue)
        self.requests = self._read_requests()
        if len(self.requests) > MAX_CALLS:
            raise InputError(f"a turn asks for more than {MAX_CALLS:,} tool calls; split it", ErrorCode.INPUT_TOO_LARGE)

    @staticmethod
    def _read_accounts(dialogue: Dialogue) -> list[tuple[Node, list[Message]]]:
        """The exchange so far, as the first and last prompts list it; or the agent's span, if no model call does."""
        found = [(dialogue.opening[0], dialogue.carried)] if dialogue.opening else []
        if len(dialogue.models) > 1:
            found.append((dialogue.models[-1], since_user(conversation_of(dialogue.models[-1]))))
        if not any(map(reply_of, dialogue.models)):
            for node in dialogue.tops:
                found += [(node, since_user(payload)) for payload in node.payloads("output")]
        return found

    def _read_requests(self) -> list[Request]:
        """Those that are only listed among earlier messages, then those that the trace's model calls made."""
        made = list(self._made())
        listed: list[Request] = []
        for node, messages in self._accounts:
            known = [request.call for request in (*made, *listed)]
            known_ids = {call.id for call in known if call.id is not None}
            calls = [call for message in messages for call in message.calls]
            if others := [call for call in calls if call.id not in known_ids]:
                known_keys = set(map(call_key, known))  # some clients drop the id from a call when they list it again
                listed += [Request(node, call, made=False) for call in others if call_key(call) not in known_keys]
        return listed + made

    def _made(self) -> Iterator[Request]:
        """Each call once, though two instrumentations may record one model call, with ids that differ or none."""
        records: dict[Node, list[list[Request]]] = {}
        for node in self._models:
            reply = reply_of(node)
            if reply and reply.calls:
                records.setdefault(node.first_record, []).append([Request(node, call) for call in reply.calls])
        requests = [request for accounts in records.values() for request in max(accounts, key=_fullness)]
        uses = Counter(request.call.id for request in requests)
        seen = set()
        for request in requests:
            call = request.call
            if call.id is not None and uses[call.id] > 1:  # a second record, unless a client uses one id for all
                key = (call.id, call_key(call))
                if key in seen:
                    continue
                seen.add(key)
            yield request

    def told(self) -> list[ToolResult]:
        """The results that the answering model was given."""
        if not self._accounts:
            return []
        _, messages = self._accounts[-1]
        return _named_results(messages)

    def results(self) -> dict[str | None, deque[ToolResult]]:
        """In order, by call id, or by tool name where the API has no ids."""
        accounts = [_named_results(messages) for node, messages in self._accounts if node.kind != "model"]
        for node in self._models:
            reply = reply_of(node)
            accounts.append([*_named_results(since_user(conversation_of(node))), *(reply.results if reply else ())])
        found: dict[str | None, list[ToolResult]] = {}
        for account in accounts:
            seen: dict[str | None, list[ToolResult]] = {}
            for result in account:
                seen.setdefault(result.id or result.name, []).append(result)
            for key, results in seen.items():
                known = found.setdefault(key, [])
                if results[: len(known)] == known:  # most models are sent everything again
                    found[key] = results
                elif results != known[-len(results) :]:
                    known += results
        return {key: deque(results) for key, results in found.items()}


def _fullness(requests: list[Request]) -> tuple[int, int]:
    with_ids = [request for request in requests if request.call.id is not None]
    return len(requests), len(with_ids)


def _named_results(messages: list[Message]) -> list[ToolResult]:
    """Each result with the id and name of the call that it answers."""
    unanswered = Unanswered()
    results = []
    for message in messages:
        unanswered.add(message.calls)
        for result in message.results:
            if found := unanswered.take(result):
                _, call = found
                result = result._replace(id=call.id or result.id, name=call.name)
            results.append(result)
    return results
