"""Google ADK's own attributes."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import ROLE, Convention, Kind, Side
from decision_eval.traces.model import Pause
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, as_text, decoded, first, short_name

# What ADK gives as the result of a tool that needs confirmation, before the person replies and after their "no".
_WAITING = "This tool call requires confirmation, please approve or reject."
REJECTED = "This tool call is rejected."
_STOCK_HINT = "Please approve or reject the "
_CONFIRMATION = "adk_request_confirmation"
CONFIRMED = "decision_eval.confirmed"  # ADK's own spans omit the reply, so a tool may put it on its span
ASKED = "decision_eval.asked"  # likewise that it asked, which no span shows if the model then goes on
_RESULTS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value")


def _kind(span: Span) -> Kind | None:
    attributes = span.attributes
    if attributes.get("gen_ai.tool.name") == "(merged tools)":
        return "plumbing"  # gathers the results of parallel calls
    if attributes.get("gen_ai.tool.name") == "transfer_to_agent" and "gcp.vertex.agent.tool_call_args" in attributes:
        return "plumbing"
    if "gcp.vertex.agent.tool_call_args" in attributes:
        return "tool"
    return "model" if "gcp.vertex.agent.llm_request" in attributes and "gen_ai.tool.name" not in attributes else None


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    """With content capture off, ADK writes `{}` in place of everything."""
    for input_name, output_name in (("tool_call_args", "tool_response"), ("llm_request", "llm_response")):
        given = span.attributes.get(f"gcp.vertex.agent.{input_name}")
        returned = span.attributes.get(f"gcp.vertex.agent.{output_name}")
        is_captured = given not in (None, "{}") or returned not in (None, "{}")
        value = given if side == "input" else returned
        if is_captured and value is not None:
            yield [Entry(ROLE[side], value, "loose")]


def _unwrap_result(span: Span, result: dict[str, Any]) -> Any:
    if result.keys() != {"result"} or not any(name.startswith("gcp.vertex.agent.") for name in span.attributes):
        return None
    if result["result"] == "<not specified>":  # the tool raised an error, or returned nothing
        return ""
    return result["result"]


def _unwrap_returned(span: Span, value: dict[str, Any]) -> Any:
    """An event, and the arguments of the runner."""
    if {"content", "author", "invocation_id"} <= value.keys():
        return value["content"]
    return value["new_message"] if {"new_message", "user_id", "session_id"} <= value.keys() else None


def _holding(value: Any, words: str) -> dict[str, Any]:
    """The object that an attribute spells. It is decoded only if these words are in it."""
    return {} if isinstance(value, str) and words not in value else as_dict(decoded(value))


def _pauses(span: Span) -> Iterator[Pause]:
    """ADK itself holds a call back, or a tool asks in its own words. Only OpenInference records the second."""
    recorded = first(span.attributes, _RESULTS)
    result = _holding(recorded, _WAITING)
    if result.get("response", result) == {"error": _WAITING}:
        yield Pause("", call_id=short_name(span.attributes.get("gen_ai.tool.call.id")), enforced=True)
    actions = as_dict(_holding(recorded, "requested_tool_confirmations").get("actions"))
    for call_id, request in as_dict(actions.get("requested_tool_confirmations")).items():
        hint = as_text(as_dict(request).get("hint") or "")
        if not hint.startswith(_STOCK_HINT):
            yield Pause(hint, call_id=call_id)
    yield from _requests(_holding(recorded, _CONFIRMATION))


def _requests(event: dict[str, Any]) -> Iterator[Pause]:
    """The event with which ADK hands the requests to the client."""
    for part in as_list(as_dict(event.get("content")).get("parts")):
        call = as_dict(as_dict(part).get("function_call"))
        arguments = as_dict(call.get("args"))
        hint = as_text(as_dict(arguments.get("toolConfirmation")).get("hint") or "")
        if call.get("name") == _CONFIRMATION and not hint.startswith(_STOCK_HINT):
            call_id = short_name(as_dict(arguments.get("originalFunctionCall")).get("id"))
            yield Pause(hint, call_id=call_id, id=short_name(call.get("id")))


def _given_to_runner(span: Span) -> Iterator[tuple[str, str]]:
    """The runner is resumed with a message that answers the requests for confirmation."""
    message = as_dict(_holding(span.attributes.get("input.value"), _CONFIRMATION).get("new_message"))
    for part in as_list(message.get("parts")):
        response = as_dict(as_dict(part).get("function_response"))
        if response.get("name") == _CONFIRMATION:
            yield as_text(response.get("id")), as_text(response.get("response"))


def _replies(span: Span) -> Iterator[tuple[str, str]]:
    yield from _given_to_runner(span)
    confirmed = span.attributes.get(CONFIRMED)
    if isinstance(confirmed, bool):
        yield as_text(span.attributes.get("gen_ai.tool.call.id")), as_text({"confirmed": confirmed})


def _decision(span: Span) -> str | None:
    """The trace may not say which request is about which call. That does not matter if all got the same reply."""
    replies = {reply for _, reply in _given_to_runner(span)}
    return replies.pop() if len(replies) == 1 else None


def is_refusal(reply: str) -> bool:
    """ADK's web client wraps the reply, as JSON, in `response`."""
    fields = as_dict(decoded(reply))
    return as_dict(decoded(fields.get("response", fields))).get("confirmed") is False


def is_own(span: Span) -> bool:
    return "gcp.vertex.agent.event_id" in span.attributes


CONVENTION = Convention(
    pauses=_pauses,
    decision=_decision,
    replies=_replies,
    unwrap_returned=_unwrap_returned,
    unwrap_result=_unwrap_result,
    kind=_kind,
    payloads=_payloads,
    payloads_need=("gcp.vertex.agent.",),
    prefix=("gcp.vertex.agent.",),
    capture_hint=(
        "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
    ),
)
