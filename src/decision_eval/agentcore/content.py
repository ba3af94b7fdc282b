"""Spans whose messages did not come with them from CloudWatch."""

from collections.abc import Sequence

from decision_eval.traces.model import Turn


def lack_messages(turns: Sequence[Turn]) -> bool:
    return all(turn.user is None and not turn.spoken for turn in turns)


def cure_for_no_messages(groups: Sequence[str], turn: Turn) -> str:
    """With split telemetry, `aws/spans` holds the spans whichever group is named, so a wrong one looks right."""
    return (
        f"check that {', '.join(groups)} is this agent's own log group, /aws/bedrock-agentcore/runtimes/ID-ENDPOINT. "
        f"If it is, {turn.capture_hint}"
    )
