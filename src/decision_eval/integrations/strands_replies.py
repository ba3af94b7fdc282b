"""Strands' spans leave out what a person replied to an interrupt. A capture adds it, so that a "no" can be seen."""

import functools
import json
from typing import Any

from decision_eval.integrations.scenarios import ROUTER
from decision_eval.traces.conventions.strands import REPLIES


@functools.cache
def save_replies() -> None:
    """Once in a process. Strands has no public way to hook every agent, so the method that opens a span is wrapped."""
    try:
        from strands import Agent

        start_span = Agent._start_agent_trace_span
    except (ImportError, AttributeError):
        return  # the replies are then missing, and readers say so

    @functools.wraps(start_span)
    def start_span_with_replies(agent: Agent, *arguments: Any, **keywords: Any) -> Any:
        span = start_span(agent, *arguments, **keywords)
        interrupts = getattr(agent, "_interrupt_state", None)
        if interrupts and interrupts.activated and (responses := interrupts.context.get("responses")):
            ROUTER.add_attribute(span, REPLIES, json.dumps(responses, default=str))
        return span

    Agent._start_agent_trace_span = start_span_with_replies  # type: ignore[method-assign, assignment]
