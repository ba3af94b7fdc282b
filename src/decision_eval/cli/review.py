"""`decision-eval review`"""

import sys
import threading
import time
from pathlib import Path
from typing import Annotated

import typer

from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, say, warn

_PATIENCE = 3.0  # seconds from the start, after which what is read so far is served


def review(
    paths: o.Paths,
    baseline: o.Baseline = None,
    labels: Annotated[Path, typer.Option(metavar="FILE", help="Where labels are read and saved.")] = Path("labels.csv"),
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same items as `sample`.")] = 0,
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="0 takes a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    question: o.Questions = None,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """See why sessions failed, and label them, in the browser.

    It serves this machine only, until you stop it. No model is asked.
    """
    began = time.monotonic()
    import webbrowser

    from decision_eval.review.scope import Scope
    from decision_eval.review.web.loading import Request
    from decision_eval.review.web.server import serve

    def started(url: str) -> None:
        if json:
            print_json({"url": url})
        else:
            say(f"Review at {url}\nPress Ctrl-C to stop. Each label is saved as you give it.")
        sys.stdout.flush()
        if not no_browser:  # a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    loaded, opened = o.stored(config=config, store=store)
    scope = Scope(
        config=loaded,
        store=opened,
        query=o.query(since=since, until=until, sessions=session),
        questions=question or (),
    )
    flags = []  # for the commands that its pages suggest
    if config:
        flags += ["--config", config]
    if store:
        flags += ["--store", store]
    request = Request(paths=paths, scope=scope, labels=labels.expanduser(), baseline=baseline, seed=seed, flags=flags)
    serve(request, port=port, patience=_PATIENCE - (time.monotonic() - began), started=started, warn=warn)
