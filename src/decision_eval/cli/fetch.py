"""`decision-eval fetch`"""

import time
from pathlib import Path
from typing import Annotated

import typer

from decision_eval.base.errors import InputError
from decision_eval.cli import options as o
from decision_eval.cli.output import brief, print_json, say, warn


def fetch(
    log_group: Annotated[
        list[str], typer.Option(metavar="NAME", help="The agent's log group; repeatable. aws/spans is always read too.")
    ],
    service_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this agent, as in agent.DEFAULT.")
    ] = None,
    since: o.Since = "24h",
    until: o.Until = None,
    session: o.Sessions = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")] = Path("sessions"),
    json: o.Json = False,
) -> None:
    """Save sessions from CloudWatch, a file each."""
    from decision_eval.agentcore.cloudwatch import Logs
    from decision_eval.agentcore.content import cure_for_no_messages
    from decision_eval.agentcore.fetch import save_sessions
    from decision_eval.agentcore.windows import Window
    from decision_eval.base.deadline import Deadline
    from decision_eval.questions.cascade import Prices

    o.query(since=since, until=until, sessions=session)  # refuses a range that is empty
    window = Window(o.seconds(since or "24h"), o.seconds(until) if until else time.time())
    logs = Logs(log_group, Deadline(), cure="narrow the time range with --since and --until, and try again")
    fetched = list(save_sessions(logs, window, session_ids=session or (), service=service_name, folder=output))
    files = {each.session_id: each.path for each in fetched}
    if json:
        for session_id, path in files.items():
            print_json({"session_id": session_id, "path": str(path)})
    missing = ", ".join(name for name in session or () if name not in files)
    if missing or not files:
        cure = "check the log group and time range. Spans take minutes to arrive"
        raise InputError(f"did not find {missing or 'any session'}; {cure}")
    if not json:
        say(f"Saved {len(files)} sessions in {output}.")
        dollars = Prices().scan_cost(logs.scanned_bytes)
        say(f"Logs Insights scanned {logs.scanned_bytes / 2**30:.2f} GB: about ${dollars:.2f} at list price.")
    if empty := {each.session_id: each.empty_turn for each in fetched if each.empty_turn}:
        cure = cure_for_no_messages(log_group, next(iter(empty.values())))
        problem = f"{len(empty)} of {len(files)} sessions have no message content ({brief(', '.join(empty))}); {cure}"
        if session or len(empty) == len(files):
            raise InputError(problem)
        warn(f"note: {problem}")  # they may be other agents', which share aws/spans
