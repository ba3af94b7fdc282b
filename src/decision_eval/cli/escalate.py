"""`decision-eval escalate`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o
from decision_eval.cli.output import brief, print_json, raise_any, say, warn


def escalate(
    paths: o.Paths,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Price it, and pay for nothing.")] = False,
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Ask again where an LLM judge failed, even if that was billed.")
    ] = False,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Send flagged targets to AgentCore's LLM judges.

    It applies the cascade's rule to the stored records of the saved sessions. Nothing is paid for twice.
    """
    from decision_eval.cascade.saved import SavedEscalation, place_of
    from decision_eval.cli.inputs import read_saved

    loaded, opened = o.stored(config=config, store=store)
    job = SavedEscalation(read_saved(paths, loaded), opened, loaded.file, retry_errors=retry_errors)
    if dry_run:
        job.price()
    else:
        for review in job.send():
            if json:
                print(review.model_dump_json())
            elif review.status == "done":
                say(f"{place_of(review)}: {review.label}. {brief(review.explanation or '', 300)}")

    for note in job.notes:
        warn(f"note: {note}")
    cap = loaded.file.cascade.daily_cap
    if dry_run and json:
        dollars = round(job.dollars, 4)
        print_json(
            {"evaluations": job.counts.total(), "by_judge": job.counts, "estimated_dollars": dollars, "daily_cap": cap}
        )
    elif job.sessions:
        listed = ", ".join(f"{count} {name}" for name, count in job.counts.items())
        if not listed:
            listed = "nothing" if job.problems or dry_run else "nothing to escalate"
        opening = "Would ask for" if dry_run else "Done"
        show = warn if json else say
        show(f"{opening}: {listed}; about ${job.dollars:.2f}. Daily cap: {cap}.")
    raise_any(job.problems)
