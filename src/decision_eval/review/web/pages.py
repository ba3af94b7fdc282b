"""What every route needs: the parts that are ready, addresses, and paging."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from flask import current_app, request, url_for

from decision_eval.review.entries import Check, Entry
from decision_eval.review.rendering import render
from decision_eval.review.web.loading import Loading, Shown

T = TypeVar("T")


class NotReady(Exception):
    """The page needs something that is still being worked out."""


def loading() -> Loading:
    found: Loading = current_app.extensions["loading"]
    return found


def ready(part: T | None) -> T:
    if part is None:
        raise loading().error or NotReady
    return part


def here(**changed: object) -> str:
    """This page's address with some of its query changed."""
    query = request.args.to_dict() | changed
    path = request.script_root + quote(request.path)
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"


class Addresses:
    """The web app's `Links`."""

    def session(self, entry: Entry, check: Check | None = None) -> str:
        record_id = check.row.id if check else None
        return url_for("browse.session", key=entry.key, at=record_id, _anchor=record_id)

    def sessions(self, **filters: str | None) -> str:
        return url_for("browse.sessions", **filters)  # type: ignore[arg-type]

    def question(self, title: str) -> str:
        return url_for("browse.question", title=title)

    def pair(self, before: Entry, after: Entry) -> str:
        return url_for("browse.pair", before=before.key, after=after.key)

    def state(self, entry: Entry, check: Check) -> str:
        return url_for("browse.state", key=entry.key, record_id=check.row.id)

    def whole_text(self) -> str:
        return here(whole="yes")


@dataclass
class Page(Generic[T]):
    """One page of a long list."""

    every: Sequence[T]
    size: int
    name: str = "page"  # in the query
    holding: int = 0  # the index to show if the query names no page

    @property
    def last(self) -> int:
        return max(1, ceil(len(self.every) / self.size))

    @property
    def number(self) -> int:
        wanted = request.args.get(self.name, self.holding // self.size + 1, type=int)
        return min(max(1, wanted), self.last)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def items(self) -> Sequence[T]:
        return self.every[self.start : self.start + self.size]

    def address(self, number: int) -> str:
        return here(**{self.name: number, "at": None})


def page(template: str, **values: object) -> str:
    if request.args.get("whole"):
        values["longest"] = None
    shown = values.setdefault("shown", loading().shown)
    values["run"] = shown.run if isinstance(shown, Shown) else None
    return render(f"web/{template}", links=Addresses(), url_for=url_for, here=here, loading=loading(), **values)
