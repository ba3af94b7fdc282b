"""The sheet that shows drawn targets to people, without the model's verdicts.

It has a row for each question, so that one column holds every label. A target's text stands on its first row, and the
rules stand once in the whole sheet.
"""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TextIO

from decision_eval.analysis.sample import Drawn
from decision_eval.questions.model import Question
from decision_eval.sources.sheets import as_cell
from decision_eval.state.fields import FIELDS, RULES, read_field
from decision_eval.state.meter import Meter
from decision_eval.state.relevance import query_of
from decision_eval.state.select import Source
from decision_eval.state.targets import Target

_LEADING = ("id", "question", "label", "choices", "task", "item")
_CELL_LIMITS = (30_000, 12_000, 6000, 3000, 1500, 750)  # characters; Excel's cells hold 32,767
_USUAL_ITEMS = 300
_BYTES_AN_ITEM = 16_000  # so that the usual sheet is under 5 MB
_SHORT = 500  # a message this short is repeated on each of its rows, so that they can be told apart when sorted
_KINDS = {"TRACE": "turn", "TOOL_CALL": "call", "SESSION": "session"}
Sheet = list[dict[str, str]]


def sheet_rows(drawn: Sequence[Drawn], policy: str) -> Sheet:
    """Long evidence is shown by its closest passages, and no more is cut than the sheet's size demands."""
    items_of_a_kind = Counter(each.target.level for each in drawn).values()
    allowed = _BYTES_AN_ITEM * max([_USUAL_ITEMS, *items_of_a_kind])
    for limit in _CELL_LIMITS:
        rows = _Writer(policy, limit).rows(drawn)
        if sum(map(_bytes_as_csv, rows)) <= allowed:
            break
    return rows


def _bytes_as_csv(row: Mapping[str, str]) -> int:
    """Each cell has its quotes doubled, two more around it, and a comma."""
    return sum(len(text.encode()) + text.count('"') + 3 for text in row.values())


class _Writer:
    def __init__(self, policy: str, limit: int) -> None:
        self._policy = policy
        self._limit = limit
        self._rules: dict[str, dict[str, str]] = {name: {} for name in RULES}  # each text, and the item that shows it

    def rows(self, drawn: Sequence[Drawn]) -> Sheet:
        rows, counts = [], dict.fromkeys(_KINDS, 0)
        for each in drawn:
            counts[each.target.level] += 1
            item = f"{_KINDS[each.target.level]} {counts[each.target.level]}"
            texts = self._texts(each, item)
            for question, row in each.questions:
                leading = (row.id, question.name, "", " / ".join(question.labels), _task(question), item)
                rows.append(dict(zip(_LEADING, leading, strict=True)) | texts)
                texts = {name: _on_later_rows(name, text, item) for name, text in texts.items()}
        return rows

    def _texts(self, drawn: Drawn, item: str) -> dict[str, str]:
        views = [question.fields for question, _ in drawn.questions]
        judged = {view[0] for view in views}
        fields = {name: read_field(name, drawn.target, self._policy) for name in dict.fromkeys(chain(*views))}
        about = _joined(fields[views[0][0]])  # long texts are shown by their passages closest to this
        texts = {}
        for name, sources in fields.items():
            if name in RULES and sources:
                sources = [Source("", self._new_rules(name, sources[0].text, item))]
            are_the_only_rules = name in RULES and len(self._rules[name]) == 1
            must_be_whole = name in judged or name == "user_message" or are_the_only_rules
            limit = _CELL_LIMITS[0] if must_be_whole else self._limit
            texts[name] = _fitted(sources, about=about, limit=limit, target=drawn.target)
        return texts

    def _new_rules(self, name: str, text: str, item: str) -> str:
        """A prompt that holds a date or a name differs for every session, but only in a line or two."""
        known = self._rules[name]
        if text in known:
            return f"(the same as for {known[text]})"
        first = next(iter(known), None)
        known[text] = item
        if first is None:
            return text
        lines, old_lines = text.splitlines(), first.splitlines()
        added = _lines_of(lines, not_in=old_lines)
        removed = _lines_of(old_lines, not_in=lines)
        difference = f"(as for {known[first]}, but with:)\n{added}\n(in place of:)\n{removed}"
        return min(difference, text, key=len)


def _lines_of(lines: Sequence[str], *, not_in: Sequence[str]) -> str:
    known = set(not_in)
    return "\n".join(line for line in lines if line not in known)


def _on_later_rows(name: str, text: str, item: str) -> str:
    is_message = name in ("user_message", "answer", "tool_call") or FIELDS[name].item
    if not text or (is_message and len(text) <= _SHORT):
        return text
    return f"(see the first row of {item})"


def _task(question: Question) -> str:
    instructions = (ask.for_state(question.fields).instructions for ask in question.asks.values())
    asked = question.description or next(instructions, "")
    meanings = [f"{label}: {meaning}" for label, meaning in question.meanings.items()]
    return "\n".join((asked, *meanings))


def _joined(sources: Sequence[Source]) -> str:
    return "\n\n".join(f"[{source.key}] {source.text}" if source.key else source.text for source in sources)


def _fitted(sources: Sequence[Source], *, about: str, limit: int, target: Target) -> str:
    text, tokens = _joined(sources), limit // 3
    while len(text.encode("utf-16-le")) > 2 * limit:  # Excel counts UTF-16 units
        chosen = Meter(target.memo, limit).select(sources, query_of(about[:limit]), tokens)
        text = f"({chosen.dropped:,} characters are left out at […]; `review` shows all)\n{_joined(chosen.sources)}"
        tokens = tokens * 2 // 3
    return text


def write_sheet(rows: Sequence[Mapping[str, str]], out: TextIO) -> None:
    columns = dict.fromkeys(_LEADING)
    for row in rows:
        columns.update((name, None) for name, text in row.items() if text)
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([as_cell(row.get(name, "")) for name in columns] for row in rows)
