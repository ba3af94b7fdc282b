"""The flags that choose a backend and a store, declared once for the commands that ask a model."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

from typer import Option

from decision_eval.cli.options import Config, Store

Command = Callable[..., None]
_FLAGS: dict[str, object] = {
    "backend": Annotated[str | None, Option(metavar="NAME", help="jev, decider, local, or your own.")],
    "base_url": Annotated[str | None, Option(metavar="URL", help="Decider's address, or a gateway to Jev.")],
    "model": Annotated[str | None, Option(metavar="ID", help="The model to ask for.")],
    "config": Config,
    "store": Store,
    "state_tokens": Annotated[int | None, Option(metavar="N", help="Lower the state's budget.")],
    "window": Annotated[
        int | None, Option(metavar="N", help="The model's window in tokens, if the server does not say.")
    ],
    "timeout": Annotated[float | None, Option(metavar="SECONDS", help="For one request, retries included.")],
    "concurrency": Annotated[int | None, Option(metavar="N", help="Requests in flight.")],
    "rate": Annotated[
        float | None, Option(metavar="N", help="Requests a minute; 0 for no limit. [default: 2400 for Jev]")
    ],
}


def settings_flags(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Offers the flags in place of a command's parameter `given`, which gets their values for `Settings.read`.

    Typer reads a command's flags from its signature, and has no groups of flags.
    """
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _FLAGS.items()
        if name not in without
    ]

    def add_flags(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            given = {flag.name: values.pop(flag.name) for flag in flags}
            command(given=given, **values)

        parameters = []
        for parameter in inspect.signature(command).parameters.values():
            parameters += flags if parameter.name == "given" else [parameter]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return add_flags
