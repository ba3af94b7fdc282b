"""Tables and chat logs as spreadsheets save them: under any name, in any encoding, and in any order."""

import bz2
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest

from decision_eval.sources.saved import SavedSessions
from decision_eval.sources.sheets import read_table
from tests.support.command import cli

TABLE = "id\tuser\tanswer\r\n1\tCafé?\tAt six.\r\n"
CHAT = [("q1", "a1"), ("q2", "a2")]


def read(name, content):
    """The chats and the problems of a folder that holds this file."""
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_bytes(content if isinstance(content, bytes) else content.encode())
    saved = SavedSessions().read(["in"])
    chats = {each.session_id: [(turn.user, turn.answer) for turn in each.turns] for each in saved}
    return chats, [str(problem) for problem in saved.problems]


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    for line in TABLE.splitlines():
        book.active.append(line.split("\t"))
    book.save(data)
    return data.getvalue()


def archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        file.writestr("rows.tsv", TABLE)
    return data.getvalue()


@pytest.mark.parametrize("name", ["a.txt", "a.tab", "a.dat", "a", "notices.tsv", "licence questions.txt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_table_is_read_under_any_name(name, encoding):
    assert read(name, TABLE.encode(encoding)) == ({"1": [("Café?", "At six.")]}, [])


@pytest.mark.parametrize("name", ["a.xlsm", "a.xltx", "a", "readme.xlsx"])
def test_a_workbook_is_read_under_any_name(name):
    assert read(name, workbook()) == ({"1": [("Café?", "At six.")]}, [])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "Customer message\tBot reply\nWhen?\tAt six.\n", "head the requests `user`"),
        ("a.csv", "Customer message,Bot reply\nWhen?,At six.\n", "head the requests `user`"),
        ("a.csv", "Question,Reply\nWhen?,At six.\n", "rename it to `user`"),
        ("a.csv", "question,answer\nWhen?,At six.\n", "rename it to `user`"),
        ("a.txt", "Customer: When?\nAgent: At six.\n", "save them as JSON Lines"),
        ("a.dat", archive(), "unpack it"),
        ("a.dat", bz2.compress(TABLE.encode()), "unpack it"),
        ("part-0000", b"PAR1\x15\x04", "is not read"),
        ("a.feather", b"x", "is not read"),
        ("a.xml", '<?xml version="1.0"?>\n<?mso-application progid="Excel.Sheet"?>\n<Workbook/>', "is not read"),
        ("a.csv", "user,answer\nOù?,Là.\n".encode("mac_roman"), "neither Unicode nor Windows-1252"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_rows_that_cannot_be_read_are_refused_with_the_cause(name, content, cause):
    chats, [problem] = read(name, content)
    assert (chats, cause in problem) == ({}, True)


@pytest.mark.parametrize(
    "text", ["2026-03-04 10:05:00,123 INFO up\n2026-03-04 10:05:01,456 INFO down\n", "To do\nmessages\nuser\n", ""]
)
def test_a_log_or_a_note_is_still_passed_over(text):
    assert read("a.txt", text) == ({}, [])


def test_an_assumed_encoding_and_files_passed_over_are_named_for_both_runs(server):
    for folder in ("new", "old"):
        Path(folder).mkdir()
        Path(folder, "a.csv").write_text(TABLE, "cp1252")
        Path(folder, "b.docx").write_text("?")
    err = cli("gate", "new", "--baseline", "old").err
    for folder in ("new", "old"):
        assert f"{folder}/a.csv is not Unicode, and was read as Windows-1252" in err
        assert f"Passed over 1 file with no spans or rows: {folder}/b.docx" in err


def test_labels_in_utf_16_need_no_byte_order_mark():
    Path("a.csv").write_text("id,label\n7,grounded\n", "utf-16-le")
    rows = read_table(Path("a.csv"), lambda names: "id" in names)
    assert list(rows) == [(2, [("id", "7"), ("label", "grounded")])]


def log(order, times, heading="Timestamp"):
    """`order` is the messages, such as "q1 a1", in which q is the user's."""
    roles = {"q": "user", "a": "assistant"}
    lines = (f"c;{roles[text[0]]};{text};{time}\n" for text, time in zip(order.split(), times, strict=True))
    return f"conversation_id;role;content;{heading}\n" + "".join(lines)


@pytest.mark.parametrize(
    "form",
    [
        *("3/4/2026 10:0{}", "04.03.2026 10:0{}", "3/4/26 10:0{}:00 AM", "2026/03/04 10:0{}", "4 Mar 2026 10:0{} CET"),
        *("10:0{}", "46085.4{}", "46085,4{}", "3/1{}/2026", "0{}.03.2026"),
    ],
)
@pytest.mark.parametrize("order", ["a2 q2 a1 q1", "q1 a1 q2 a2", "q2 a1 a2 q1"])
def test_times_as_spreadsheets_write_them_give_the_order(form, order):
    times = [form.format(["q1", "a1", "q2", "a2"].index(text) + 1) for text in order.split()]
    assert read("a.csv", log(order, times)) == ({"c": CHAT}, [])


@pytest.mark.parametrize(
    ("order", "times"),
    [
        ("a2 q2 a1 q1", ["3/4/2026 10:05"] * 2 + ["3/4/2026 10:04"] * 2),  # exported newest first
        ("q2 a2 q1 a1", ["3/4/2026 10:05"] * 2 + ["3/4/2026 10:04"] * 2),  # sorted by a spreadsheet
        ("q1 a1 q2 a2", ["3/4/2026 10:05"] * 4),
        ("a2 q2 a1 q1", ["3/4/2026 1:01 PM", "3/4/2026 1:00 PM", "3/4/2026 12:59 PM", "3/4/2026 11:59 AM"]),
        ("a2 q2 a1 q1", ["1/4/2026 0:01", "1/4/2026 0:00", "31/3/2026 23:59", "31/3/2026 23:58"]),
        ("q1 a1 q2 a2", ["23:58", "23:59", "0:00", "0:01"]),
        ("q1 a1 q2 a2", ["3/4/2026 10:04", "", "soon", "3/4/2026 10:05"]),
    ],
)
def test_ties_and_gaps_in_the_times_keep_each_reply_with_its_request(order, times):
    assert read("a.csv", log(order, times)) == ({"c": CHAT}, [])


def test_a_chat_within_one_minute_follows_the_rest_of_the_log():
    text = log("a2 q2 a1 q1", ["3/4/2026 10:05"] * 4) + "d;assistant;a;3/4/2026 9:00\nd;user;q;3/4/2026 9:00\n"
    assert read("a.csv", text) == ({"c": CHAT, "d": [("q", "a")]}, [])


def test_the_date_and_the_time_may_have_a_column_each():
    times = ["14/3/2026;0:01", "14/3/2026;0:00", "13/3/2026;23:59", "13/3/2026;23:58"]
    assert read("a.csv", log("a2 q2 a1 q1", times, "Date;Time")) == ({"c": CHAT}, [])


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["3/4/2026 10:01", "3/4/2026 10:00", "4/3/2026 10:01", "4/3/2026 10:00"], "the day or the month first"),
        (["3/4/2026 10:03", "####", "3/4/2026 10:01", "3/4/2026 10:00"], "message 2 is missing or unreadable"),
        (["3/4/2026 10:05"] * 3 + ["3/4/2026 10:04"], "messages with one time is unclear"),
        (["4. März, 10 Uhr"] * 4, "its times do not tell"),
        (["3/4/2026 10:05"] * 4, "its times do not tell"),
    ],
)
def test_an_order_that_could_go_either_way_is_refused(times, cause):
    chats, [problem] = read("a.csv", log("a2 q2 a1 q1", times))
    assert (chats, cause in problem) == ({}, True)


@pytest.mark.parametrize("heading", ["ConversationId", "SessionID", "Chat-Id", "Conversation"])
@pytest.mark.parametrize("ids", ["aaaabb", "a   b ", "a a b "])
def test_chats_are_kept_apart_however_their_ids_are_given(heading, ids):
    messages = ["user,q1", "assistant,a1", "user,q2", "assistant,a2", "user,q", "assistant,a"]
    text = f"{heading},Role,Content\n" + "".join(f"{name},{rest}\n" for name, rest in zip(ids, messages, strict=True))
    assert read("a.csv", text) == ({"a": CHAT, "b": [("q", "a")]}, [])


def test_replies_without_an_id_follow_their_requests_in_a_log_that_is_newest_first():
    text = "chat_id,role,content,time\n,assistant,a2,4\nb,user,q2,3\n,assistant,a1,2\na,user,q1,1\n"
    assert read("a.csv", text) == ({"a": [("q1", "a1")], "b": [("q2", "a2")]}, [])


@pytest.mark.parametrize("rows", ["a,user,q1\nb,user,q2\n,assistant,a1\n,assistant,a2", ",assistant,hi\na,user,q1"])
def test_a_message_that_could_belong_to_either_chat_is_refused(rows):
    chats, [problem] = read("a.csv", "chat_id,role,content\n" + rows)
    assert (chats, "has no conversation id" in problem) == ({}, True)


@pytest.mark.parametrize(
    "form", [json.dumps, lambda chat: "\n".join(map(json.dumps, chat)), lambda chat: json.dumps({"Messages": chat})]
)
def test_the_keys_of_a_json_chat_may_be_capitalised(form):
    chats, problems = read("a.json", form([{"Role": "User", "Content": "q"}, {"Role": "Assistant", "Content": "a"}]))
    assert (list(chats.values()), problems) == ([[("q", "a")]], [])
