"""Progress where standard error is a log, and not a terminal."""

import re
import sys
import time

import pytest

from tests.support.command import cli
from tests.support.spans import conversation, write


@pytest.mark.parametrize("command", [("run",), ("gate", "--allow-uncalibrated"), ("probe",)])
def test_a_log_gets_plain_lines_while_the_backend_is_silent(server, monkeypatch, command):
    def wait_for_a_line(request):
        give_up_at = time.monotonic() + 30
        while b" after " not in sys.stderr.buffer.getvalue() and time.monotonic() < give_up_at:
            time.sleep(0.01)

    monkeypatch.setattr("decision_eval.cli.progress.SECONDS_BETWEEN_LINES", 0.02)
    monkeypatch.setenv("FORCE_COLOR", "1")
    server.fault = wait_for_a_line
    ran = cli(*command, write("a.json", conversation(1)), "--json")
    assert re.search(r"^judging[a-z ]* 0/[\d?]+ after \d:\d\d:\d\d$", ran.err, re.MULTILINE)
    assert (ran.status, bool(ran.lines), "\x1b" in ran.err) == (0, True, False)


def test_a_job_that_ends_before_the_first_line_prints_none(server, monkeypatch):
    monkeypatch.setattr("decision_eval.cli.progress.SECONDS_BETWEEN_LINES", 3600)
    ran = cli("run", write("a.json", conversation(1)))
    assert (ran.status, ran.err) == (0, "")
