"""`decision-eval batch`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, table, warn
from decision_eval.cli.progress import progress


def batch(
    prefix: Annotated[
        str, typer.Argument(metavar="s3://BUCKET/PREFIX", help="Each session must be whole in one object.")
    ],
    stack: Annotated[str, typer.Option(metavar="NAME", help="Deployed with BatchBucket set.")] = "decision-eval",
    question: o.Questions = None,
    json: o.Json = False,
) -> None:
    """Judge an S3 prefix on Step Functions, and follow the job.

    Stopping this command leaves the job running. Records go to the stack's table.
    """
    from decision_eval.operations import batch as job
    from decision_eval.operations.stack import read_stack

    execution = job.start(read_stack(stack).output("BatchStateMachineArn"), prefix, question or ())
    warn(f"Started {execution}")
    with progress("judging") as advance:
        summary = job.follow(execution, advance)
    if json:
        print_json(summary)
    else:
        table([*summary.counts.items(), ("details", summary.details)])
    if not summary.complete:
        warn("error: not everything was judged; see the details, then start it again, which pays only for the rest")
        raise typer.Exit(2)
