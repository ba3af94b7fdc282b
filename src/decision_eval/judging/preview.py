"""The requests that judging would make, without making them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from decision_eval.backends import Profile, open_backend
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import InputError
from decision_eval.base.settings import Settings
from decision_eval.judging import checks
from decision_eval.judging.in_code import in_code
from decision_eval.judging.planning import Planned, Planner
from decision_eval.judging.posing import Posed, pose
from decision_eval.judging.queries import Query
from decision_eval.judging.recording import Recorder
from decision_eval.questions.config import Config
from decision_eval.state.build import State
from decision_eval.state.targets import Target
from decision_eval.state.tokens import estimate
from decision_eval.traces.model import Session


def preview_profile(settings: Settings, config: Config) -> Profile | None:
    """The chosen backend's profile, or None if there is no server to ask for it."""
    is_checkpoint = settings.model is not None and Path(settings.model).expanduser().is_dir()
    if settings.backend is None or (settings.backend == "decider" and not (settings.base_url or is_checkpoint)):
        return None
    return open_backend(settings, config).describe(Deadline(settings.timeout or 45))


@dataclass(kw_only=True)
class PlannedRequest:
    target: Target
    state: State
    conditional: bool  # it is sent only if the answers about earlier states leave the verdict open
    questions: list[str] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)


def planned_requests(
    work: checks.Work, settings: Settings, config: Config, profile: Profile
) -> Iterator[PlannedRequest]:
    for target, own in groupby(work.checks, key=lambda check: check.target):
        planner = Planner(target, config.policy)
        requests: dict[str, PlannedRequest] = {}
        for check in own:
            posed = pose(check.question, profile, config.policy, settings.state_tokens)
            for (state, query), conditional in _planned(planner, posed, profile):
                new = PlannedRequest(target=target, state=state, conditional=conditional)
                request = requests.setdefault(query.digest, new)
                request.questions.append(check.question.name)
                request.queries.append(query)
        yield from requests.values()


def states_of(
    works: Iterable[checks.Work], settings: Settings, config: Config, profile: Profile
) -> Iterator[tuple[Session, list[dict[str, object]] | None]]:
    for work in works:
        yield work.session, [_described(request) for request in planned_requests(work, settings, config, profile)]


def _planned(planner: Planner, posed: Posed, profile: Profile) -> Iterator[tuple[Planned, bool]]:
    recorder = Recorder(target=planner.target, posed=posed, profile=profile)
    try:
        if in_code(recorder, planner.policy):
            return
    except InputError:
        return
    for number, stage in enumerate(planner.stages(posed.question)):
        yield from ((planned, number > 0) for planned in planner.plan(posed, stage, posed.budget))


def _described(request: PlannedRequest) -> dict[str, object]:
    target, state = request.target, request.state
    return {
        "level": target.level,
        "trace_id": target.ids[1],
        "span_id": target.ids[2],
        "questions": request.questions,
        "only_if_needed": request.conditional,
        "budget": request.queries[0].budget,
        "tokens": estimate(json.dumps(state.fields, indent=2, ensure_ascii=False)),
        "cut": {name: cut.characters for name, cut in state.cuts.items()},
        "state": state.fields,
    }
