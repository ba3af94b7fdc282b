"""One model call: what it was given, and what it produced."""

from typing import NamedTuple

from decision_eval.traces.binary import PLACEHOLDERS
from decision_eval.traces.blocks import Call, ToolResult, read_call
from decision_eval.traces.messages import Message
from decision_eval.traces.payloads import Entry, Payload, backwards, messages_of
from decision_eval.traces.reprs import is_address, is_damaged, repr_fields
from decision_eval.traces.tree import Node


class Reply(NamedTuple):
    texts: tuple[str, ...]  # a reply may be several messages; none at all if it is known to be empty
    calls: tuple[Call, ...] = ()
    results: tuple[ToolResult, ...] = ()  # of tools that the provider ran itself
    hidden: bool = False  # the telemetry withheld a text

    @property
    def final(self) -> str | None:
        """Its last words, unless it went on to use a tool."""
        waits = len(self.calls) > len(self.results)
        return self.texts[-1] if self.texts and not waits else None


def conversation_of(node: Node) -> Payload:
    """The account of a span's input that is made of real messages."""
    if "conversation" not in node.memo:
        node.memo["conversation"] = next(filter(_has_messages, node.payloads("input")), ())
    payload: Payload = node.memo["conversation"]
    return payload


def _has_messages(payload: Payload) -> bool:
    return any((message.text or message.results) and not message.loose for message in backwards(payload))


def last_words(payload: Payload, *, together: bool) -> Message | None:
    """The user's last message. `together` joins those that they sent in a row; an attachment always joins its text."""
    found: list[Message] = []
    for message in backwards(payload):
        if message.role == "user" and (message.text or message.hidden):
            found.append(message)
            if message.loose or not (together or message.text.startswith(PLACEHOLDERS)):
                break
        elif found:
            break
    if len(found) < 2:
        return found[0] if found else None
    return Message("user", "\n".join(message.text or "[REDACTED]" for message in reversed(found)))


def reply_of(node: Node) -> Reply | None:
    """What a model call produced; None if that is not recorded. Of several accounts, the fullest counts."""
    if "reply" not in node.memo:
        accounts = [account for account in map(_account, node.payloads("output")) if account]
        if len(accounts) > 1:
            accounts = [max(accounts, key=_fullness)]
        node.memo["reply"] = accounts[0][0] if accounts else None
    reply: Reply | None = node.memo["reply"]
    return reply


def final_words(node: Node | None) -> str | None:
    reply = reply_of(node) if node else None
    return reply.final if reply else None


def has_calls(node: Node) -> bool:
    reply = reply_of(node)
    return reply is not None and bool(reply.calls)


def _account(payload: Payload) -> tuple[Reply, bool] | None:
    """The reply in one payload, and whether it comes from real messages and not from a loose value."""
    messages = _closing_messages(payload)
    real = [message for message in messages if not message.loose]
    is_real = any(message.text or message.calls for message in real)
    if is_real:
        messages = real
    messages.sort(key=lambda message: message.role == "assistant")  # the reply is never an item that we cannot read
    texts: dict[str, None] = {}
    calls: list[Call] = []
    results: list[ToolResult] = []
    hidden = False
    for message in map(_with_printed_call, messages):
        if _has_words(message):
            texts[message.text] = None
        calls += message.calls
        results += message.results
        hidden = hidden or message.hidden
    if not (texts or calls or hidden) and all(message.absent or message.loose for message in messages):
        return None
    return Reply(tuple(texts), calls=tuple(calls), results=tuple(results), hidden=hidden), is_real


def _closing_messages(payload: Payload) -> list[Message]:
    """The assistant's last run of messages, in order. Results of tools may follow it."""
    found: list[Message] = []
    for message in backwards(payload):
        if message.role in ("assistant", "unknown"):
            found.append(message)
        elif found or message.role != "tool":
            break
    return found[::-1]


def _fullness(account: tuple[Reply, bool]) -> tuple[int, ...]:
    reply, is_real = account
    is_sound = bool(reply.texts or reply.calls) and not any(map(is_damaged, reply.texts))
    return is_sound, is_real, len(reply.calls), len(reply.texts), reply.hidden


def _has_words(message: Message) -> bool:
    says_nothing = message.loose and (message.text in ("None", "null") or is_address(message.text))
    return bool(message.text) and not says_nothing


def _with_printed_call(message: Message) -> Message:
    """One instrumentation of OpenAI's Agents SDK writes a call as a text, as Python prints it."""
    if not message.text.startswith("ResponseFunctionToolCall("):
        return message
    printed = [repr_fields(line) for line in message.text.splitlines()]
    calls = tuple(read_call(fields) for fields in printed if fields)
    return message._replace(text="", calls=message.calls + calls) if all(printed) else message


def instructions_of(node: Node) -> str | None:
    """The system prompt that this span itself states."""
    if "instructions" not in node.memo:
        node.memo["instructions"] = _instructions(node)
    found: str | None = node.memo["instructions"]
    return found


def _instructions(node: Node) -> str | None:
    texts = []
    if (stated := node.attribute("system")) is not None:
        texts = [message.text for message in Entry("system", stated, "content").messages if message.text]
    if not texts or node.kind == "model":
        listed = next(filter(None, map(_system_texts, node.payloads("input"))), [])
        texts += [text for text in listed if not any(text in known for known in texts)]
    return "\n".join(dict.fromkeys(texts)) or None


def _system_texts(payload: Payload) -> list[str]:
    explicit = [entry for entry in payload if entry.role == "system"]
    messages = messages_of(explicit or payload[:1])
    return [message.text for message in messages if message.role == "system" and message.text]
