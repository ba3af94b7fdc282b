"""The times of a chat log's messages, as programs and spreadsheets write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from decision_eval.traces.values import nanoseconds

Times = list[float | None]  # they only give an order; None where there is no time, or it cannot be read
_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?\d{2}")
_NO_DATE = datetime(1972, 1, 1, tzinfo=UTC)
_HOUR = 3600 * 10**9
_LONGEST = 64


def readings(values: Sequence[Any]) -> list[Times]:
    """The times, once for each order of day and month that all the dates allow."""
    dates = [found for value in values if isinstance(value, str) and (found := _DAY_AND_MONTH.search(value[:_LONGEST]))]
    orders = []
    if all(int(date[1]) <= 12 and date[2] != "." for date in dates):  # dots are used where the day comes first
        orders.append(False)
    if dates and all(int(date[3]) <= 12 for date in dates):
        orders.append(True)
    return [
        _without_unclear_clocks([_time(value, day_first=day_first) for value in values])
        for day_first in orders or (False, True)
    ]


def _time(value: Any, *, day_first: bool) -> float | None:
    if isinstance(value, int | float | str) and _NUMBER.fullmatch(str(value)):
        number = float(str(value).replace(",", "."))
        if number < 1e9:  # a count of seconds, or Excel's of days, whose fraction matters
            return number
    if known := nanoseconds(value):
        return known
    if not isinstance(value, str) or len(value) > _LONGEST:
        return None
    return _written_time(value, day_first=day_first and _DAY_AND_MONTH.search(value) is not None)


def _written_time(text: str, *, day_first: bool) -> float | None:
    from dateutil.parser import parse

    try:
        moment = parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=lambda _name, offset: offset or 0)
        return float(moment.timestamp() * 1e9)
    except (ValueError, ArithmeticError):
        return None


def _without_unclear_clocks(times: Times) -> Times:
    """Times of day with no date give no order if midnight may lie between them."""
    midnight = _NO_DATE.timestamp() * 1e9
    clocks = {time for time in times if time is not None and 0 <= time - midnight < 24 * _HOUR}
    if clocks and max(clocks) - min(clocks) > 12 * _HOUR:
        return [None if time in clocks else time for time in times]
    return times
