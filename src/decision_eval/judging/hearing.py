"""The inquiries about one target, kept in step so that those which need the same state share a request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from decision_eval.base.errors import unexpected
from decision_eval.judging.inquiry import Inquiry, Round
from decision_eval.judging.queries import Query, Response
from decision_eval.judging.recording import Recorder
from decision_eval.records.record import Record


@dataclass(slots=True, eq=False)
class _Party:
    inquiry: Inquiry
    recorder: Recorder
    keep: Callable[[Record], None]
    round: Round | None = None
    responses: dict[int, Response] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Request:
    """Queries about one state, each with the inquiry and the place that its response goes to."""

    queries: list[Query] = field(default_factory=list)
    askers: list[tuple[_Party, int]] = field(default_factory=list)
    follow_up: bool = True


class Hearing:
    def __init__(self) -> None:
        self._parties: list[_Party] = []
        self._unanswered = 0

    def add(self, inquiry: Inquiry, recorder: Recorder, keep: Callable[[Record], None]) -> None:
        """`keep` is given the inquiry's record, whatever happens."""
        self._parties.append(_Party(inquiry, recorder, keep))

    def next_requests(self) -> list[Request]:
        """Move every inquiry on. There are no requests once all have their records."""
        self._parties = [party for party in self._parties if _advance(party)]
        requests: dict[str, Request] = {}
        for party in self._parties:
            assert party.round
            for place, query in enumerate(party.round.queries):
                if query.digest not in requests:
                    requests[query.digest] = Request()
                request = requests[query.digest]
                request.queries.append(query)
                request.askers.append((party, place))
                request.follow_up = request.follow_up and party.round.follow_up
        self._unanswered = len(requests)
        return list(requests.values())

    def receive(self, request: Request, responses: Sequence[Response]) -> bool:
        """Whether that was the last request of this round."""
        for (party, place), response in zip(request.askers, responses, strict=True):
            party.responses[place] = response
        self._unanswered -= 1
        return self._unanswered == 0


def _advance(party: _Party) -> bool:
    """Whether it needs more answers."""
    responses = [party.responses[place] for place in range(len(party.responses))]
    party.responses = {}
    try:
        party.round = party.inquiry.send(responses) if party.round else next(party.inquiry)
    except StopIteration as stop:
        party.keep(stop.value)
        return False
    except Exception as error:  # one target's fault spoils only that target
        party.keep(party.recorder.failed(unexpected(error)))
        return False
    return True
