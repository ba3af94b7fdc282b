"""A trace that holds several exchanges, as when a whole chat runs under the span of one connection."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from decision_eval.traces.conventions.adot import recorded
from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.spans import Event
from decision_eval.traces.tree import Node, build_tree


class _Run(NamedTuple):
    top: Node
    nodes: list[Node]
    dialogue: Dialogue


def exchanges(whole: Dialogue) -> list[list[Node]]:
    """The spans of each exchange. A handoff, a retry and a pipeline of agents are one exchange each."""
    return [part for group in _by_run(whole) for part in _by_record(group)]


def _by_run(whole: Dialogue) -> list[list[Node]]:
    nodes = whole.nodes
    tops, frame = _tops(whole)
    if len(tops) < 2:
        return [nodes]
    runs = [_Run(top, own, Dialogue(own)) for top, own in _shared_out(nodes, tops, frame).items()]
    groups, opening = [list(runs[0].nodes)], runs[0]
    for earlier, later in pairwise(runs):
        if _starts_anew(later, earlier=earlier, opening=opening):
            groups.append([])
            opening = later
        groups[-1] += later.nodes
    return [nodes] if len(groups) == 1 else [sorted(group, key=lambda node: node.span.start) for group in groups]


def _tops(whole: Dialogue) -> tuple[list[Node], set[Node]]:
    """The runs, and the spans around them that state no message, such as that of a workflow."""
    tops, frame = whole.tops, set()
    if len(tops) == 1 and not tops[0].payloads("input"):
        frame = set(tops)
        tops = [node for node in whole.outer if node.speaker in frame]
        if not all(node.kind == "agent" or (node.kind == "chain" and not node.in_agent) for node in tops):
            return [], frame
    if any(node.kind != "model" for node in tops):  # a model call beside an agent is part of its exchange
        tops = [node for node in tops if node.kind != "model"]
    return tops, frame


def _shared_out(nodes: list[Node], tops: list[Node], frame: set[Node]) -> dict[Node, list[Node]]:
    """A span belongs to the run that encloses it, and any other to the run that began last before it."""
    homes = {top: top for top in tops}
    for node in sorted(nodes, key=lambda node: node.depth):
        if node.parent in homes and node.parent:
            homes[node] = homes[node.parent]
    starts = [top.span.start for top in tops[1:]]
    ends = sorted(top.span.end for top in tops[:-1])
    groups: dict[Node, list[Node]] = {top: [] for top in tops}
    for node in nodes:
        if node.kind == "retriever":  # it serves the run that has not yet ended
            nearest = tops[bisect_right(ends, node.span.start)]
        else:
            nearest = tops[bisect_right(starts, node.span.start)]
        if node not in frame:
            groups[homes.get(node, nearest)].append(node)
    return groups


def _starts_anew(later: _Run, *, earlier: _Run, opening: _Run) -> bool:
    """Either the model is shown the last reply as its own words, or the same agent is run again on a new request."""
    before, after = earlier.dialogue, later.dialogue
    if after.user is None or (before.answer is None and not (before.failed or before.pauses)):
        return False
    if later.top.kind != "agent" and later.top.span.start < opening.top.span.end and later.top.parent is None:
        return False  # a step that lost its parent
    if after.user == opening.dialogue.user and not before.pauses and (before.failed or later.top.kind == "model"):
        return False  # a retry
    if later.top.kind == "model" and any(node.kind == "tool" for node in earlier.nodes):
        return False  # a loop that is written by hand, and gives the tool's result as the user's next message
    said = [message.text for message in after.replayed() if message.role == "assistant"]
    if said[-1:] == [before.answer] and after.user != before.user:
        return True
    is_same_agent = (later.top.name, after.system) == (opening.top.name, opening.dialogue.system)
    is_fed = before.answer and before.answer in after.user and before.answer != before.user  # as in a pipeline
    return is_same_agent and not is_fed and (later.top.kind != "model" or after.system is not None)


def _by_record(nodes: list[Node]) -> list[list[Node]]:
    """An agent's span that carries several whole exchanges, as log records, is split at each record's time."""
    carriers = [node for node in nodes if node.kind == "agent"] or [node for node in nodes if node.kind == "chain"]
    distinct = _whole_exchanges(carriers[0].span.events) if carriers else []
    if len(distinct) < 2:
        return [nodes]
    carrier = carriers[0]
    times = [event.time for event in distinct[:-1]]
    starts = [carrier.span.start, *(time or carrier.span.start for time in times)]
    groups = []
    for start, event in zip(starts, distinct, strict=True):
        is_last = event is distinct[-1]
        end = max(start, event.time) if event.time else carrier.span.end
        error = carrier.span.error if is_last else None
        groups.append([replace(carrier.span, events=[event], start=start, end=end, error=error)])
    for node in nodes:
        if node is not carrier and node.depth >= carrier.depth:
            groups[bisect_left(times, node.span.start)].append(node.span)
    return [build_tree(spans) for spans in groups]


def _whole_exchanges(events: list[Event]) -> list[Event]:
    """The records that hold both a request and a reply, in time order. Of a repeated one, the last."""
    records = [event for event in events if recorded(event, "input") and recorded(event, "output")]
    distinct: list[Event] = []
    for event in sorted(records, key=lambda event: event.time):
        if distinct and all(recorded(distinct[-1], side) == recorded(event, side) for side in ("input", "output")):
            distinct.pop()
        distinct.append(event)
    return distinct
