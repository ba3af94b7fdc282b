"""`decision-eval drift`"""

from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, say, table


def drift(
    question: o.Questions = None,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Say which questions have drifted since calibration.

    It compares the records of later traces, or those from --since on, with the records at calibration.
    """
    from decision_eval.analysis.drift import FALSE_ALARM_RATE, drift_by_question

    loaded, opened = o.stored(config=config, store=store)
    found = drift_by_question(opened, o.query(since=since, until=until, sessions=session), loaded, question or ())
    if json:
        print_json({"false_alarm_rate": FALSE_ALARM_RATE, "questions": found})
        return
    rows = [[title, own.status, own.sessions, "; ".join(own.reasons)] for title, own in found.items()]
    table([["Question", "status", "sessions", ""], *rows])
    say(f"\nIf nothing has changed, at most {FALSE_ALARM_RATE:.0%} of runs raise an alarm.")
