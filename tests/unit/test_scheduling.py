"""The breaker and the buffer, on a clock that the test moves."""

from types import SimpleNamespace

from decision_eval.base.errors import BackendError, ErrorCode, Transient
from decision_eval.judging.breaker import Breaker
from decision_eval.judging.buffer import RecordBuffer


def test_after_twelve_outage_errors_one_request_goes_every_ten_seconds_until_one_succeeds():
    clock, down = SimpleNamespace(now=0), Transient("down")
    breaker = Breaker(lambda: clock.now)
    for _ in range(12):
        assert breaker.refusal() is None
        breaker.failed(down)
    assert breaker.refusal() is down
    clock.now = 10
    assert [breaker.refusal(), breaker.refusal()] == [None, down]
    breaker.succeeded()
    assert breaker.refusal() is None


def test_faults_of_single_requests_never_open_the_breaker():
    breaker = Breaker()
    for _ in range(50):
        breaker.failed(BackendError("refused", ErrorCode.BACKEND_FIREWALL))
    assert breaker.refusal() is None


def test_records_are_written_after_a_second_or_when_100_wait():
    clock, written = SimpleNamespace(now=0), []
    buffer = RecordBuffer(written.append, lambda: clock.now)
    for number in range(101):
        buffer.add(number)
        buffer.flush_if_due()
    assert written == [list(range(100))]
    clock.now = 1.1
    buffer.flush_if_due()
    assert written[1:] == [[100]]
