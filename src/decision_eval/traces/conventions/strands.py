"""Strands Agents writes the GenAI conventions; only the cure for missing content is its own."""

from decision_eval.traces.conventions.base import Convention

CONVENTION = Convention(
    prefix=("event_loop.",),
    capture_hint=(
        "Strands puts it in span events or log records: save those with the spans, or add "
        "gen_ai_span_attributes_only to OTEL_SEMCONV_STABILITY_OPT_IN and remove any gen_ai_unredacted_attributes"
    ),
)
