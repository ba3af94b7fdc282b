"""`decision-eval init`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decision_eval.base.settings import DEFAULT_CONFIG
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, say, table

if TYPE_CHECKING:
    from decision_eval.starter.project import Outcome

_EXAMPLE = "sessions/worse.jsonl --baseline sessions/released.jsonl"


def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="It is made if it does not exist.")],
    sessions: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="PATH", help="List your own sessions' tools, and add no examples; repeatable."),
    ] = None,
    json: o.Json = False,
) -> None:
    """Write a configuration, example sessions and a SAM project. Nothing is overwritten."""
    from decision_eval.starter.project import SESSIONS, write_project
    from decision_eval.starter.tools_table import count_calls, tools_table

    folder = folder.expanduser()
    calls = count_calls(sessions) if sessions else {}
    table = tools_table(calls)
    outcomes = write_project(folder, tools_table=table, with_examples=not sessions)
    if json:
        print_json({"folder": str(folder), "parts": outcomes, "tools": calls})
        return

    written = {outcome.name for outcome in outcomes if outcome.written}
    _print_outcomes(folder, outcomes)
    if sessions and not calls:
        say("\nThose sessions name no tool.")
    elif calls and DEFAULT_CONFIG in written:
        say(f"\nTools found: {len(calls)}. Sort them into the lists of [tools], at the end of {DEFAULT_CONFIG}.")
    elif calls:
        say(f"\nAdd this to your {DEFAULT_CONFIG}, or to its [tools] table if it has one:\n\n{table.rstrip()}")
    if sessions:
        _print_own_next_steps(folder, sessions)
    elif SESSIONS in written:
        _print_next_steps(folder)


def _print_outcomes(folder: Path, outcomes: "list[Outcome]") -> None:
    rows = []
    for outcome in outcomes:
        if outcome.written:
            rows.append(("wrote", outcome.name, outcome.purpose))
        elif outcome.in_the_way == outcome.name:
            rows.append(("kept", outcome.name, "it exists already"))
        else:
            rows.append(("left out", outcome.name, f"{outcome.in_the_way} is in the way; use another folder for it"))
    say(f"In {folder}:")
    table(rows, indent="  ")


def _print_own_next_steps(folder: Path, sessions: list[str]) -> None:
    paths = shlex.join(sessions)
    config = "" if folder.resolve() == Path.cwd() else f" --config {shlex.quote(str(folder / DEFAULT_CONFIG))}"
    say("\nNext, see what is read of them, and judge them. Jev needs TYPESAFE_API_KEY:")
    say(f"  decision-eval inspect {paths}")
    say(f"  decision-eval run {paths} --backend jev{config}")
    say("They can then be the --baseline of `gate` (docs/gate.md).")


def _print_next_steps(folder: Path) -> None:
    say("\nNext, see a worse release blocked, and why. The local model needs no key:")
    if folder.resolve() != Path.cwd():
        say(f"  cd {shlex.quote(str(folder))}")
    say(f"  decision-eval gate {_EXAMPLE} --backend local")
    say(f"  decision-eval review {_EXAMPLE}")
