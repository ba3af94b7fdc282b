"""Amounts, dates and ids in an answer that occur nowhere in its evidence. Models are poor at comparing these."""

import re
from collections.abc import Iterator
from itertools import islice

from decision_eval.state.passages import LONG_TEXT
from decision_eval.state.targets import Day, Memo, Target

_MAX_FIGURES = 50
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b(?:\.(?= \d))?"
_DATE = (
    rf"(?ai)\b(?P<y>\d{{4}})[-/](?P<m>\d\d?)[-/](?P<d>\d\d?)(?!\d)"
    rf"|\b(?P<d2>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<m2>{_MONTH})(?:,? (?P<y2>\d{{4}})\b)?"
    rf"|\b(?P<m3>{_MONTH}) (?P<d3>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<y3>\d{{4}})\b)?"
)
_FIGURE = re.compile(r"\b[A-Z]{1,8}[-_]?\d[\w-]*|\b[a-z]+[-_]\d{3}[\w-]*|\d+(?:[.,:]\d+)*(?:[A-Z]+\d\w*)?", re.ASCII)
_NOT_A_FIGURE = re.compile(r"^[ \t*#]*\d{1,2}[.)] |\[\d{1,2}\]", re.MULTILINE)
_NUMBER = re.compile(r"[0-9]+")
_BESIDE_DIGIT = re.compile(rf"[0-9](?:[-/][0-9]|(?i:(?:st|nd|rd|th)? (?:of )?{_MONTH}))")
_MONTH_BEFORE = re.compile(rf"(?:{'|'.join(_MONTHS)})[a-z]*\.? $", re.IGNORECASE)


def unsupported_figures(target: Target) -> list[tuple[int, int]]:
    """Where each stands in the answer, or in the start of a very long one. Unlike text, offsets can be stored."""
    answer = target.turn.spoken
    if not _NUMBER.search(answer):
        return []
    answer = _NOT_A_FIGURE.sub(_blank, answer[:LONG_TEXT])
    dates = list(islice(re.finditer(_DATE, answer), _MAX_FIGURES)) if _may_hold_date(answer) else []
    if dates:
        answer = re.sub(_DATE, _blank, answer)
    figures = list(islice(_FIGURE.finditer(answer), _MAX_FIGURES))
    for text in _evidence(target):
        if not dates and not figures:
            break
        dates = [match for match in dates if _days(match)[0] not in _days_in(text, target.memo)]
        figures = [match for match in figures if not _occurs(match[0], text)]
    return sorted(match.span() for match in dates + figures)


def _may_hold_date(text: str) -> bool:
    """Searching from a digit is many times quicker than trying the months at every word."""
    return _BESIDE_DIGIT.search(text) is not None or any(
        _MONTH_BEFORE.search(text, max(0, number.start() - 11), number.start()) for number in _NUMBER.finditer(text)
    )


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _evidence(target: Target) -> Iterator[str]:
    """Each turn's short texts are joined, since one search is quicker than many. Long ones are not copied."""
    for turn in (target.turn, *target.earlier()[0]):
        sources = target.memo.evidence.of_turn(turn, afterwards=turn is not target.turn)
        texts = [*(source.text for source in sources), *turn.prompt_context, turn.user or ""]
        if turn is target.turn:
            texts.append(turn.system or "")
        yield "\n".join(text for text in texts if len(text) <= LONG_TEXT)
        yield from (text for text in texts if len(text) > LONG_TEXT)


def _days_in(text: str, memo: Memo) -> set[Day]:
    if text not in memo.days:
        memo.days[text] = {day for match in re.finditer(_DATE, text) for day in _days(match)}
    return memo.days[text]


def _days(match: re.Match[str]) -> list[Day]:
    """The date as written, and without its year."""
    name = match["m2"] or match["m3"]
    month = _MONTHS.index(name[:3].lower()) + 1 if name else int(match["m"])
    day = int(match["d"] or match["d2"] or match["d3"])
    return [(match["y"] or match["y2"] or match["y3"], month, day), (None, month, day)]


def _spellings(figure: str) -> set[str]:
    """1,234.50 is also 1234.5, and 1.234,50."""
    if len(figure) < 4 and figure.isdigit():
        return {figure, figure.lstrip("0") or "0"}
    found = {figure, figure.lower(), figure.lstrip("0") or "0"}
    for grouping, point in (",.", ".,"):
        whole, _, fraction = figure.partition(point)
        first, *groups = whole.split(grouping)
        in_thousands = first.isdigit() and all(len(group) == 3 for group in groups)
        if not in_thousands or (fraction and not fraction.isdigit()):
            continue
        digits, tail = first + "".join(groups), fraction.rstrip("0")
        grouped = f"{int(digits):,}" if digits.isdigit() and len(digits) < 20 else digits
        for head, mark in ((digits, "."), (digits, ","), (grouped, "."), (grouped.replace(",", "."), ",")):
            found.add(head + mark + tail if tail else head)
    return found


def _occurs(figure: str, text: str) -> bool:
    for spelling in _spellings(figure):
        position = text.find(spelling)
        while position >= 0:
            end = position + len(spelling)
            before, after = text[max(0, position - 2) : position], text[end : end + 12]
            if not _continues(before, after, spelling):
                return True
            position = text.find(spelling, end)
    return False


def _continues(before: str, after: str, spelling: str) -> bool:
    """Whether the match is only part of another number. Zeros that pad it change nothing."""
    if before[-1:].isdigit() and not (before[-1] == "0" and not before[:-1].isdigit()):
        return True
    if before[-1:] == "." and before[:-1].isdigit():
        return True
    after = after.lstrip("0") if "." in spelling or "," in spelling[-3:] else after
    return after[:1].isdigit() or (after[:1] == "." and after[1:].lstrip("0")[:1].isdigit())
