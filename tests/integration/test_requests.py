"""What counts as the user's request, and what a session gets without one."""

import pytest

from decision_eval import Judge
from decision_eval.traces.sessions import by_trace, read_session
from tests.support import spans
from tests.support.large_events import stating


@pytest.mark.parametrize("given", ['{"id":7}', '[{"id":1},{"id":2}]', '{"user_id":7}', '{"id":7,"session_id":"s"}'])
def test_a_structured_request_is_the_users_message(given):
    assert read_session(by_trace(stating(given, "Done."))).turns[0].user == given


@pytest.mark.parametrize("given", ["{}", '{"session_id":"s","user_id":"u"}', '{"id":7,"prompt":null}', '{"args":[]}'])
def test_a_description_of_the_run_is_no_request(given):
    assert read_session(by_trace(stating(given, "Done."))).turns[0].user is None


def test_the_models_prompt_comes_before_a_bare_id():
    asked = spans.model(2, [spans.said("user", "Close ticket 7.")], [spans.said("assistant", "Done.")])
    assert read_session(by_trace([*stating('{"id":7}', "Done."), asked])).turns[0].user == "Close ticket 7."


@pytest.mark.parametrize(("returned", "answer"), [('{"id":8}', '{"id":8}'), ('{"id":"r1","status":"ok"}', None)])
def test_an_id_is_a_reply_and_a_status_is_none(returned, answer):
    assert read_session(by_trace(stating("Open a ticket.", returned))).turns[0].answer == answer


@pytest.mark.parametrize("requests", [[None], [None, None], ["Hello.", None], [None, "Thanks."]])
def test_a_session_that_lacks_a_request_gets_no_verdict_on_its_goal(server, requests):
    own = [span for number, user in enumerate(requests, 1) for span in spans.turn(number, user, "Done.")]
    [result] = Judge().spans(own, questions="goal_completion")
    [record] = [each for each in result.records if each.level == "SESSION"]
    assert (record.outcome, record.error_code) == ("ERROR", "NO_CONTENT")
    assert "does not record the user's message" in record.reason
