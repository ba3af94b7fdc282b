"""ADOT moves content out of a span into a log record, `body.{input,output}.messages`, and blurs the roles."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions import genai, openinference, traceloop
from decision_eval.traces.conventions.base import ROLE, Convention, Side, unflatten, with_encoded
from decision_eval.traces.messages import decoded_content, role_named
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Event, Span
from decision_eval.traces.values import as_dict, as_list


def recorded(event: Event, side: Side) -> list[Any]:
    body = event.fields.get(side)
    return as_list(body.get("messages")) if isinstance(body, dict) else []


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    items = []
    for event in span.events:
        if side in event.fields:
            items += [item for item in recorded(event, side) if isinstance(item, dict)]
    if not items:
        return
    if side == "output":
        yield _outputs(items, span)
        return
    entries = [_entry(item, side, span) for item in items]
    if "llm.input_messages.0.message.role" in span.attributes:
        yield from _with_roles(entries, unflatten(span.attributes, openinference.MESSAGES[side]), span)
    elif "gen_ai.prompt.0.role" in span.attributes:
        yield from _with_roles(entries, unflatten(span.attributes, traceloop.MESSAGES[side]), span)
    else:
        yield entries


def _entry(item: dict[str, Any], side: Side, span: Span) -> Entry:
    role, content = role_named(item.get("role")) or ROLE[side], item.get("content")
    if "parts" in item:
        return Entry(role, {**item, "role": role})
    if isinstance(content, dict) and ("message" in content or "content" in content):
        form = genai.reply_form(span) if role == "assistant" else "messages"
        return Entry(role, content.get("message", content.get("content")), form)
    return Entry(role, content, "loose" if role == ROLE[side] else "messages")


def _outputs(items: list[dict[str, Any]], span: Span) -> Payload:
    """Replayed assistant messages sit in the output list too, under `content`; the real reply is under `message`."""
    replies = [item for item in items if "message" in as_dict(item.get("content"))]
    if len(items) > 1 and "llm.output_messages.0.message.role" in span.attributes:  # `output.value`, then each text
        texts = [Entry("assistant", item.get("content"), "text") for item in items[1:]]
        return [_entry(items[0], "output", span), *texts]
    is_agents_only_output = len(items) == 1 and span.error is None and "invoke_agent" in span.name
    if not replies and not is_agents_only_output:
        items = [item for item in items if as_dict(item.get("content")).keys() != {"content"}]
    return [_entry(item, "output", span) for item in replies or items]


def _with_roles(entries: list[Entry], skeleton: list[Any], span: Span) -> Iterator[Payload]:
    """Pair the moved texts, which all say `user`, with the roles that stayed on the span."""
    may_be_whole = "input.mime_type" in span.attributes or len(skeleton) > 1
    if len(entries) > len(skeleton) or (may_be_whole and _is_request(entries[0], span)):
        yield entries[:1]  # this one was `input.value`
        entries = entries[1:]
    if span.attributes.get("openinference.span.kind") == "CHAIN":
        return
    textless = len(skeleton) - len(entries)  # how many messages had no text to move
    texts = iter(entries)
    paired = []
    for message in map(as_dict, skeleton):
        if "contents" in message or "content" in message or (textless > 0 and "tool_calls" in message):
            textless -= 1
        elif entry := next(texts, None):
            message = {**message, "content": entry.value}
            if "gen_ai.prompt.0.role" in span.attributes:
                message = with_encoded(message)
        role = role_named(message.get("role")) or "user"
        paired.append(Entry(role, {"content": None, **message, "role": role}))
    yield paired


def _is_request(entry: Entry, span: Span) -> bool:
    if isinstance(decoded_content(entry.value), str):
        return False
    return "input.mime_type" in span.attributes or len(entry.messages) > 1 or "messages" in as_dict(entry.data)


CONVENTION = Convention(payloads=_payloads)
