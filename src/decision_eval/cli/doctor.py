"""`decision-eval doctor`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o


def doctor(
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also send a bundled session through this stack.")
    ] = None,
    backend: o.Backend = None,
    base_url: o.BaseUrl = None,
    model: o.Model = None,
    config: o.Config = None,
    store: o.Store = None,
    state_tokens: o.StateTokens = None,
    window: o.Window = None,
    timeout: o.Timeout = None,
    json: o.Json = False,
) -> None:
    """Check the configuration, backend, calibration and store.

    Only a bundled example is sent to the model.
    """
    given = dict(locals())
    from decision_eval.cli.output import print_json, table
    from decision_eval.diagnosis import diagnose
    from decision_eval.settings import Settings

    findings = list(diagnose(Settings.read(**given), stack))
    print_json({"checks": findings}) if json else table(findings)
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(2)
