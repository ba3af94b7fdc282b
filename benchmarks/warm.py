"""The warm handler's own CPU time on one event, with a backend and a store that cost nothing: EVENT"""

import json
import os
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from statistics import median
from time import process_time

from decision_eval import Profile, Reply
from tests.support.spans import context


class Free:
    """Both the backend and the store."""

    remote = False

    def describe(self, deadline):
        return Profile("free", "free", int(sys.argv[2]))

    def ask(self, state, asks, deadline):
        return Reply("free", {key: even(ask.options) for key, ask in asks.items()})

    def answers(self, state_keys):
        return {}

    def settle(self, offers):
        return {}

    def put(self, records):
        pass


@cache
def even(options):
    return dict.fromkeys(options, 1 / len(options))


def main():
    text = Path(sys.argv[1]).read_text()
    ours, parsing = [], []
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        from decision_eval.handler import lambda_handler
        from decision_eval.lambdas import runtime

        runtime.pipeline().backend = runtime.pipeline().store = Free()
        for _ in range(300 if len(text) < 10**6 else 15):
            started = process_time()
            event = json.loads(text)
            parsed = process_time()
            assert "label" in lambda_handler(event, context())
            ours.append(process_time() - parsed)
            parsing.append(parsed - started)
            del event
    print(median(ours) * 1000, median(parsing) * 1000)


if __name__ == "__main__":
    main()
