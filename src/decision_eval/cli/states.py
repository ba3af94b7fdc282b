"""The states that `inspect --state` shows."""

import json
from collections.abc import Iterator, Sequence

from decision_eval import checks, recording
from decision_eval.asking import Posed, plan, pose
from decision_eval.backends import Profile, open_backend
from decision_eval.cli.judging import chosen
from decision_eval.cli.output import warn
from decision_eval.deadline import Deadline
from decision_eval.questions.config import Config
from decision_eval.settings import Settings
from decision_eval.state.targets import Target
from decision_eval.state.tokens import estimate
from decision_eval.traces.model import Session
from decision_eval.traces.saved import SavedSessions


def states_of(
    saved: SavedSessions, settings: Settings, questions: Sequence[str] | None, evaluator: str | None
) -> Iterator[tuple[Session, list[dict[str, object]] | None]]:
    config = Config.load(settings.config)
    if settings.backend is None or (settings.backend == "decider" and not settings.base_url):
        profile = Profile("decider", "", settings.window or 4096)
        warn(f"note: no server to ask, so these states are for a window of {profile.window} tokens")
    else:
        profile = open_backend(settings, config).describe(Deadline(settings.timeout or 45))
    for work in checks.for_saved(saved, config, chosen(config, questions, evaluator)):
        groups: dict[tuple[Target, tuple[str, ...], int], list[Posed]] = {}
        for target, question in work.checks:
            posed = pose(question, profile, config.policy, settings.state_tokens)
            if recording.in_code(target, posed, profile, config.policy) is None:
                groups.setdefault((target, question.fields, posed.budget), []).append(posed)
        yield (
            work.session,
            [
                {
                    "level": target.level,
                    "trace_id": target.ids[1],
                    "span_id": target.ids[2],
                    "questions": [each.question.name for each in asked],
                    "budget": budget,
                    "tokens": estimate(json.dumps(state.fields, indent=2, ensure_ascii=False)),
                    "cut": {name: cut.characters for name, cut in state.cuts.items()},
                    "state": state.fields,
                }
                for (target, _, budget), group in groups.items()
                for state, asked in plan(target, group, budget, config.policy)
            ],
        )
