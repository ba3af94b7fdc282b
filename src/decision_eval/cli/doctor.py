"""`decision-eval doctor`"""

from typing import Annotated

import typer

from decision_eval.base.settings import Given, Settings
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, table
from decision_eval.cli.settings_flags import settings_flags


@settings_flags(without=("concurrency", "rate"))
def doctor(
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also try this stack, and its online scoring.")
    ] = None,
    log_group: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Before deploying, check this agent's telemetry; repeatable."),
    ] = None,
    service_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --log-group: the agent, as in agent.DEFAULT.")
    ] = None,
    *,
    given: Given,
    json: o.Json = False,
) -> None:
    """Check the configuration, backend, calibration, store and online scoring.

    Only a bundled example is sent to the model.
    """
    from decision_eval.operations.diagnosis import diagnose

    if service_name and not log_group:
        raise typer.BadParameter("give --log-group too", param_hint="--service-name")
    settings = Settings.read(**given)
    findings = list(diagnose(settings, stack, log_groups=log_group or (), service=service_name))
    if json:
        print_json({"checks": findings})
    else:
        table(findings)
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(2)
