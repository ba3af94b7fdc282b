"""`decision-eval probe`"""

from typing import TYPE_CHECKING, Annotated

import typer

from decision_eval.base.errors import InputError
from decision_eval.base.settings import Given, Settings
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, raise_any, say, table, warn
from decision_eval.cli.progress import progress
from decision_eval.cli.settings_flags import settings_flags

if TYPE_CHECKING:
    from decision_eval.analysis.probe import Probed, Share


@settings_flags()
def probe(
    paths: o.Paths,
    size: Annotated[int, typer.Option("--size", "-n", min=1, metavar="N", help="Tries for each kind of edit.")] = 40,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed picks the same turns.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Price it, and ask nothing.")] = False,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    *,
    given: Given,
    json: o.Json = False,
) -> None:
    """See whether the judge notices faults planted in your traffic.

    It takes turns that passed, plants one known fault in each, and also makes harmless edits. It needs no labels.
    """
    from decision_eval.analysis.probe import CAVEAT, Probe
    from decision_eval.cli.inputs import read_saved
    from decision_eval.judging.pipeline import Pipeline

    settings = Settings.read(**given)
    pipeline = Pipeline(settings)
    chosen = pipeline.config.chosen(question, evaluator) or pipeline.config.evaluator("session")
    saved = read_saved(paths, pipeline.config)
    job = Probe(pipeline, saved, chosen, size=size, seed=seed)
    cost = job.cost()
    raise_any(saved.problems)
    if not cost.requests:
        raise InputError("the input holds no turn for a model to judge")
    warn(f"It costs at most {cost.requests:,} requests and {cost.input_tokens:,} tokens: about ${cost.dollars:.2f}.")
    found = {} if dry_run else job.run(progress)
    if json:
        print_json({"cost": cost, "questions": found, "caveat": CAVEAT})
    elif found:
        _print(found)
        say(CAVEAT)
    raise_any([f"{count} checks could not be judged ({why})" for why, count in job.errors.most_common(5)])
    if found and not any(each.caught.tried or each.wrongly_flagged.tried for each in found.values()):
        raise InputError("no check passed, so there was nothing to plant a fault in; see why with `run`")


def _print(found: "dict[str, Probed]") -> None:
    rows = [["Question", "planted faults caught (95% interval)", "harmless edits flagged"]]
    for name, each in found.items():
        rows.append([name, _text(each.caught), _text(each.wrongly_flagged)])
        rows += ([f"  {fault}", _text(share), ""] for fault, share in each.faults.items())
    table([*rows, ""])


def _text(share: "Share") -> str:
    return f"{share.flagged} of {share.tried}: {share.share.text('.0%')}" if share.share else "none could be planted"
