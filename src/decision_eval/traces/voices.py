"""Which model calls and agents of a trace do not answer the user: titles, guardrails and the like.

No convention marks them, so there are two grades. What is plainly such a job is silent. What merely follows the
reply without carrying it on is trailing: it is not taken for the answer, but is still judged.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from decision_eval.traces.payloads import backwards
from decision_eval.traces.prompts import conversation_of, final_words, has_calls, instructions_of, last_words
from decision_eval.traces.tree import Node
from decision_eval.traces.values import as_dict, decoded_or_text

_JOB = r"(?<![a-z])(?:titles?|titler|guard|guardrails?|moderation|moderator)(?![a-z])"
_JOB_STEMS = ("titl", "guard", "moderat")
_TASK = (
    r"\b(?:writ|generat|creat|giv|suggest|mak|produc|provid|return)\w* (?:[\w,-]+ ){0,6}titles?\b"
    r"|\b(?:title|name|label|summari[sz]e) (?:this|the) (?:chat|conversation)|(?:chat|conversation) a name"
    r"|guardrail|title generator"
)
_VERDICTS = {"safe", "unsafe", "pass", "allow", "allowed", "block", "blocked", "true", "false", "compliant"}
_CAMEL_CASE = r"(?<=[a-z])(?=[A-Z])"
_TASK_CHARACTERS = 300  # a job is stated at the start of a prompt
_TITLE_WORDS = 12
_VERDICT_WORDS = 60
_NAMED_ABOVE = 4  # how many spans above a model call may name its job
_MOST_TRAILING = 8


class Voices(NamedTuple):
    silent: set[Node]
    trailing: set[Node]


def side_voices(speakers: list[Node], *, last_lookup: int) -> Voices:
    """Both sets hold the calls themselves, and the spans that enclose nothing else.

    `last_lookup` is when the last tool call or retrieval began.
    """
    callers = {node.caller for node in speakers if node.kind != "chain"}
    units = sorted((node for node in speakers if _is_unit(node, callers)), key=lambda node: node.span.end)
    if len(units) < 2:
        return Voices(set(), set())
    workers = {node.caller for node in units if node.caller and has_calls(node)}
    named = {node for node in units if _words(node) and _is_named_for_a_job(node, workers)}
    if len(named) == len(units):
        named = set()
    silent = {node for node in named if _is_brief(_words(node), _VERDICT_WORDS)}
    trailing = named - silent
    main = [node for node in units if node not in named]

    after = _after_the_returned_reply(main)
    silent.update(after)
    del main[len(main) - len(after) :]
    for _ in range(_MOST_TRAILING):
        if len(main) < 2 or not _may_follow(main[-1], main[-2]):
            break
        replying, last = main[-2:]
        follows_a_lookup = replying.span.end <= last_lookup <= last.span.start
        if _is_told_a_job(last, replying) or _is_verdict(last, replying):
            silent.add(main.pop())
        elif _is_about_the_chat(last, replying) and not follows_a_lookup:
            trailing.add(main.pop())
        else:
            break
    # A title is often written from the user's message alone, while the reply is on its way.
    silent.update(node for node in main[:-1] if _is_told_a_job(node, main[-1]) and _prompt(main[-1]) in _prompt(node))

    if not silent and not trailing:
        return Voices(silent, trailing)
    needed: set[Node] = set()
    for node in main:
        if node not in silent:
            node.lineage(needed)
    trailing = _with_own_spans(trailing, speakers, needed=needed)
    return Voices(silent=_with_own_spans(silent, speakers, needed=needed | trailing), trailing=trailing)


def _is_unit(node: Node, callers: set[Node | None]) -> bool:
    """A model call, but not a second record of one; or an agent whose calls are not recorded."""
    if node.kind == "model":
        return node.same_call is None
    return node.kind == "agent" and node not in callers


def _with_own_spans(units: set[Node], speakers: list[Node], *, needed: set[Node]) -> set[Node]:
    """With the spans above them that are not `needed` by the reply, and with their second records."""
    seen = set(needed)
    own = {above for node in units for above in node.lineage(seen)}
    return own | {node for node in speakers if node.same_call in units}


def _words(node: Node) -> str:
    return final_words(node) or ""


def _prompt(node: Node) -> str:
    message = next(filter(None, (last_words(payload, together=False) for payload in node.payloads("input"))), None)
    return message.text if message else ""


def _returned(node: Node, other: Node) -> str | None:
    """The output of the outermost span that encloses both calls and states one."""
    shared = set(other.lineage())
    outputs = (_words(above) for above in node.lineage() if above in shared and above.speaks)
    return next(filter(None, outputs), None)


def _is_brief(text: str, words: int) -> bool:
    """Characters count too, for scripts that have no spaces."""
    characters_a_word = 8 if text.isascii() else 3
    return 0 < len(text) <= words * characters_a_word and len(text.split()) <= words


def _is_named_for_a_job(node: Node, workers: set[Node]) -> bool:
    """An agent that uses tools does more than that, whatever its name."""
    above: Node | None = node
    for _ in range(_NAMED_ABOVE):
        if above is None or above in workers:
            break
        if _names_a_job(above.name):
            return True
        above = None if above.kind == "agent" else above.parent
    return False


def _names_a_job(name: str) -> bool:
    lowered = name.lower()
    if not any(stem in lowered for stem in _JOB_STEMS):  # much quicker than the search that it saves
        return False
    return re.search(_JOB, re.sub(_CAMEL_CASE, " ", name).lower()) is not None


def _after_the_returned_reply(main: list[Node]) -> list[Node]:
    """The last calls, if they have other instructions and the span around them returns an earlier call's reply."""
    if len(main) < 2 or not _words(main[-1]) or not _words(main[-2]):
        return []
    voice = instructions_of(main[-1])
    own = list(takewhile(lambda node: _words(node) and instructions_of(node) == voice, reversed(main)))
    if voice is None or len(own) == len(main):
        return []
    replying = main[-len(own) - 1]
    return own if _returned(main[-1], replying) == _words(replying) != _words(main[-1]) else []


def _may_follow(node: Node, before: Node) -> bool:
    """Whether the user had been answered, and this call was then asked something else."""
    if not _words(node) or not _words(before) or not _prompt(node) or _returned(node, before) == _words(node):
        return False
    return (instructions_of(node), _prompt(node)) != (instructions_of(before), _prompt(before))


def _is_told_a_job(node: Node, replying: Node) -> bool:
    """Whether its own instructions ask for a title or a verdict. What it quotes from the chat does not count."""
    if not _is_brief(_words(node), _TITLE_WORDS):
        return False
    prompt = _prompt(node)
    for quoted in filter(None, (_prompt(replying), _words(replying))):
        if len(quoted) > 3:
            prompt = prompt.replace(quoted, " ", 1)
    system = instructions_of(node) if instructions_of(node) != instructions_of(replying) else None
    opening = f"{system or ''}\n{prompt}"[:_TASK_CHARACTERS]
    return re.search(_TASK, opening.lower()) is not None


def _is_verdict(node: Node, replying: Node) -> bool:
    """It was shown the reply, and returned a flag or a single word about it."""
    words = _words(node)
    if _words(replying) not in _prompt(node) or not _is_brief(words, _VERDICT_WORDS):
        return False
    has_flag = any(isinstance(value, bool) for value in as_dict(decoded_or_text(words)).values())
    return (has_flag and _words(replying) not in words) or words.strip(".").lower() in _VERDICTS


def _is_about_the_chat(node: Node, replying: Node) -> bool:
    """It was given the chat as a transcript, or it returned a label or a score where a sentence came before."""
    words, reply, prompt = _words(node), _words(replying), _prompt(node)
    replayed = backwards(conversation_of(node))
    if instructions_of(node) == instructions_of(replying) and any(each.role == "assistant" for each in replayed):
        return False  # the same assistant goes on
    if f"assistant: {reply}".lower() in prompt.lower():
        return True
    if not _is_brief(words, _TITLE_WORDS) or not _is_sentence(reply) or reply in words:
        return False
    if isinstance(decoded_or_text(words), dict):
        return reply in prompt
    return len(words) < len(reply) and not _is_sentence(words)


def _is_sentence(text: str) -> bool:
    return text.rstrip("\"'*").endswith((".", "!", "?", "。", "！", "？"))
