"""Lists in the cells of a table, and chat logs with roles of their own."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from decision_eval.sources.saved import SavedSessions


def read(path):
    saved = SavedSessions().read([path])
    return list(saved), [str(problem) for problem in saved.problems]


def table(folder, **cells):
    with (folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("user", "answer", *cells), ("When?", "At six.", *map(str, cells.values()))])
    return folder / "rows.csv"


@pytest.mark.parametrize("printed", [np.array, list, json.dumps, lambda texts: list(np.array(texts))])
@pytest.mark.parametrize("texts", [["a", "b"], ["It's open ... 'late' 'too'. " * 9, 'Say "hi"\n', "array(c)\\"]])
def test_each_item_of_a_printed_list_is_a_document(tmp_path, printed, texts):
    [session], problems = read(table(tmp_path, context=printed(texts)))
    assert (list(session.turns[0].documents), problems) == (texts, [])


def test_calls_that_numpy_printed_keep_their_own_lists(tmp_path):
    calls = np.array([{"name": "a", "arguments": {"ids": np.array(["x", "y"], dtype=object)}}, {"name": "b"}])
    [session], _ = read(table(tmp_path, tool_calls=calls))
    assert [(call.name, call.arguments) for call in session.turns[0].tools] == [("a", {"ids": ["x", "y"]}), ("b", {})]


def test_a_list_that_numpy_shortened_is_refused(tmp_path):
    sessions, [problem] = read(table(tmp_path, context=np.arange(2000).astype(str)))
    assert (sessions, "`context` holds a list that was shortened" in problem) == ([], True)


def test_prose_in_brackets_stays_one_document(tmp_path):
    text = '["Open" ... she said] and left [sic]'
    [session], _ = read(table(tmp_path, context=text))
    assert session.turns[0].documents == (text,)


FORMS = {
    "chat.json": json.dumps,
    "chat.jsonl": lambda chat: "\n".join(map(json.dumps, chat)),
    "chat.csv": lambda chat: "role,content\n" + "\n".join(f"{each['role']},{each['content']}" for each in chat),
    "row.json": lambda chat: json.dumps({"conversation": chat}),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("roles", [("caller", "rep"), ("caller", "assistant"), ("user", "caller")])
def test_an_unknown_role_is_named_with_those_that_are_read(tmp_path, name, roles):
    (tmp_path / name).write_text(FORMS[name]([{"role": role, "content": "a secret"} for role in roles]))
    sessions, [problem] = read(tmp_path / name)
    assert (sessions, "secret" in problem) == ([], False)
    assert problem.endswith("has the unknown role `caller`; rename it to user, assistant, system or tool")


@pytest.mark.parametrize("role", ["ann@example.com", "my secret is out", "4111 1111"])
def test_a_role_that_may_be_text_is_not_quoted(tmp_path, role):
    (tmp_path / "chat.json").write_text(json.dumps([{"role": role, "content": "Hi"}]))
    _, [problem] = read(tmp_path / "chat.json")
    assert (role in problem, "has an unknown role" in problem) == (False, True)


def table_in(text):
    Path("rows.csv").write_text(text)
    return read("rows.csv")


@pytest.mark.parametrize("form", ["```csv\n{}```", "```\r\n{}```\r\n\r\n", "~~~\n{}~~~\n", "{}```\n"])
def test_a_code_fence_around_a_table_is_no_row(form):
    table = 'user,answer\nHow?,"Like this:\n```\nls\n```"\n```,That is a fence.\n'
    clean, _ = table_in(table)
    assert [session.turns[0].answer for session in clean] == ["Like this:\n```\nls\n```", "That is a fence."]
    assert table_in(form.format(table)) == (clean, [])


def test_text_after_a_code_fence_is_refused_with_its_cause():
    _, [problem] = table_in("```csv\nuser,answer\nq,a\n```\nI hope, truly, that this helps.\n")
    assert "row 5: text follows a Markdown code fence" in problem
