"""`init`, and `--version`."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from decision_eval.questions.config import Config
from tests.support.command import cli
from tests.support.example import files_in, flag_guesses
from tests.support.spans import ROOT, agent, write


def save_chat(*tools):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": t, "arguments": "{}"}} for n, t in enumerate(tools)
    ]
    messages = [
        {"role": "user", "content": "Help me."},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls),
        {"role": "assistant", "content": "Done."},
    ]
    Path("chat.jsonl").write_text(json.dumps({"messages": messages}))


def listed_tools(text):
    return re.findall(r'^##   (".*"),  # calls: (\d+)$', text, re.MULTILINE)


def test_version():
    assert cli("--version") == (0, f"decision-eval {version('decision-eval')}\n", "")


def test_the_printed_steps_lead_from_an_empty_folder_to_a_blocked_release_and_its_reason(server, monkeypatch):
    flag_guesses(server)
    ran = cli("init", "new/my project")
    [change_folder] = re.findall(r"^  cd (.*)", ran.out, re.MULTILINE)
    monkeypatch.chdir(*shlex.split(change_folder))
    [gate] = re.findall(r"decision-eval (gate .*) --backend local", ran.out)
    blocked = cli(*gate.split())
    assert blocked.status == 1
    assert "Got worse: 6" in blocked.out
    assert "groundedness FAIL:not_grounded" in blocked.out
    assert cli(*gate.replace("worse", "rerun").split()).status == 0


def test_the_configuration_changes_nothing_until_its_examples_are_switched_on():
    cli("init", ".")
    assert Config.load("decision-eval.toml").file.model_dump() == Config().file.model_dump()
    switched_on = Config(tomllib.loads(re.sub(r"(?m)^# ", "", Path("decision-eval.toml").read_text())))
    assert switched_on.policy.startswith("Never promise")
    assert "tone" in [question.name for question in switched_on.evaluator("turn").questions]


def test_the_project_has_the_repositorys_template_and_the_installed_code():
    cli("init", ".")
    ours = Path("template.yaml").read_text().splitlines()
    start = ours.index("  ConfigLayer:") + 1
    assert ours[start + 3] == "      WorkingDirectory: ."
    assert ours[:start] + ours[start + 4 :] == (ROOT / "template.yaml").read_text().splitlines()
    with zipfile.ZipFile("src/decision_eval.zip") as code:
        for name in ("handler.py", "state/tokens.bloom", "questions/builtin/groundedness.toml"):
            assert code.read(f"decision_eval/{name}") == (ROOT / "src/decision_eval" / name).read_bytes()
    assert files_in("layers/dependencies") == {
        name: content for name, content in files_in(ROOT / "layers/dependencies").items() if "__pycache__" not in name
    }


def test_a_second_run_overwrites_nothing_and_restores_a_missing_part():
    cli("init", ".")
    for name in files_in("."):
        Path(name).write_text("mine")
    Path("decision-eval.schema.json").unlink()
    ran = cli("init", ".", "--json")
    assert [part["name"] for part in ran.json["parts"] if part["written"]] == ["decision-eval.schema.json"]
    assert [name for name, content in files_in(".").items() if content != b"mine"] == ["decision-eval.schema.json"]


@pytest.mark.parametrize("theirs", ["template.yaml", "template.yml", "samconfig.toml", "src/Makefile", "layers"])
def test_no_piece_of_the_sam_project_is_mixed_into_another(theirs):
    Path(theirs).parent.mkdir(exist_ok=True)
    Path(theirs).write_text("mine")
    ran = cli("init", ".")
    assert (ran.status, theirs in ran.out) == (0, True)
    others = {name for name in files_in(".") if not name.startswith(("decision-eval.", "sessions/", ".gitignore"))}
    assert others == {theirs}


def test_examples_go_into_an_empty_sessions_folder_but_not_among_the_users_own():
    for folder in ("empty", "used"):
        Path(folder, "sessions").mkdir(parents=True)
    Path("used/sessions/mine.jsonl").touch()
    assert "gate" in cli("init", "empty").out
    assert "gate" not in cli("init", "used").out
    assert len(files_in("empty/sessions")) == 3
    assert list(files_in("used/sessions")) == ["mine.jsonl"]


def test_a_dangling_link_is_not_written_through():
    Path("decision-eval.toml").symlink_to("elsewhere.toml")
    assert cli("init", ".").status == 0
    assert not Path("elsewhere.toml").exists()


def test_a_file_is_refused_as_the_folder():
    Path("notes").touch()
    assert cli("init", "notes") == (2, "", "error: notes is a file; name a folder\n")


def test_tools_are_listed_and_none_is_trusted():
    save_chat("get_order", "drop_table", "get_order")
    assert cli("init", "p", "--from", "chat.jsonl", "--from", ROOT / "events/session.json").status == 0
    text = Path("p/decision-eval.toml").read_text()
    assert listed_tools(text) == [('"drop_table"', "1"), ('"get_order"', "2"), ('"look_up_order"', "1")]
    assert Config.load("p/decision-eval.toml").file.tools.kind("get_order") == "unlisted"


def test_the_tools_are_printed_if_the_configuration_exists():
    save_chat("get_order")
    Path("decision-eval.toml").write_text("# mine")
    assert listed_tools(cli("init", ".", "--from", "chat.jsonl").out) == [('"get_order"', "1")]
    assert Path("decision-eval.toml").read_text() == "# mine"


@pytest.mark.parametrize("name", ['a"\n[prices]\nb = "', "*", "get[0]", "shop___refund", "查询😀", "a\\b\x1b\x7fc"])
def test_any_name_stays_text_and_matches_its_own_tool_when_copied(name):
    save_chat(name)
    cli("init", ".", "--from", "chat.jsonl")
    text = Path("decision-eval.toml").read_text()
    assert list(tomllib.loads(text)) == ["tools"]
    [(entry, _)] = listed_tools(text)
    tools = Config(tomllib.loads(text.replace("read_only = []", f"read_only = [{entry}]"))).file.tools
    assert (tools.kind(name), tools.kind("other")) == ("read_only", "unlisted")


@pytest.mark.parametrize("content", [None, "", "{not json"])
def test_sessions_that_cannot_be_read_stop_it_before_it_writes(content):
    if content is not None:
        Path("bad.jsonl").write_text(content)
    ran = cli("init", "p", "--from", "bad.jsonl")
    assert (ran.status, "bad.jsonl" in ran.err, Path("p").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("config", "cause"),
    [('policy_file = "../p.md"', "move it into"), ('policy_file = "p.md"', "p.md"), ("policy =", "not valid TOML")],
)
def test_a_configuration_that_would_not_load_in_lambda_fails_the_build(config, cause):
    cli("init", ".")
    Path("decision-eval.toml").write_text(config)
    ran = subprocess.run([sys.executable, "layers/config/collect.py", "layer"], capture_output=True, text=True)
    assert (ran.returncode, cause in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [("Be kind.".encode(name), "p.md: not UTF-8") for name in ("utf-16", "utf-16-le")] + [(b" ", "is empty")],
)
def test_a_policy_that_the_function_would_refuse_fails_the_build(policy, cause):
    cli("init", ".")
    Path("decision-eval.toml").write_text('policy_file = "p.md"')
    Path("p.md").write_bytes(policy)
    ran = subprocess.run([sys.executable, "layers/config/collect.py", "layer"], capture_output=True, text=True)
    assert (ran.returncode, cause in ran.stderr) == (1, True)


def test_a_project_from_own_sessions_has_their_unused_tools_and_no_examples():
    write("own.json", [agent("Hi", "Hello", **{"gen_ai.agent.tools": '["delete_account", "Search the web"]'})])
    ran = cli("init", "p", "--from", "own.json")
    tools = listed_tools(Path("p/decision-eval.toml").read_text())
    assert tools == [('"Search?the?web"', "0"), ('"delete_account"', "0")]
    assert (Path("p/sessions").exists(), "decision-eval inspect own.json\n" in ran.out) == (False, True)
