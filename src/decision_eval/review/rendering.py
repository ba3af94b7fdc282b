"""The templates, and the words and numbers that they use."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Protocol

from jinja2 import Environment, PackageLoader, StrictUndefined

from decision_eval.review.entries import TROUBLE, WORST_FIRST, Check, Entry
from decision_eval.traces.values import as_text

LONGEST_TEXT = 20_000  # characters of one message, result or document
_OUTCOMES = {  # each with a sign, so that colour is never the only signal
    "FAIL": ("✕", "FAIL"),
    "ERROR": ("!", "ERROR"),
    "UNCERTAIN": ("?", "UNCERTAIN"),
    "UNJUDGED": ("○", "Not judged"),
    "SKIPPED": ("○", "Skipped"),
    "PASS": ("✓", "PASS"),
    "NOT_APPLICABLE": ("–", "Not applicable"),
}
_PLAINER = {"agent_failed": "the agent crashed", "text_cut": "text was cut", "low_confidence": "the model is not sure"}


class Links(Protocol):
    """Where things are: on other pages of the web app, or further down the report. None if they are nowhere."""

    def session(self, entry: Entry, check: Check | None = None) -> str | None: ...

    def sessions(self, **filters: str | None) -> str | None: ...

    def question(self, title: str) -> str | None: ...

    def pair(self, before: Entry, after: Entry) -> str | None: ...

    def state(self, entry: Entry, check: Check) -> str | None: ...

    def whole_text(self) -> str | None: ...


def plain(name: str) -> str:
    """A label or a field, in words."""
    return _PLAINER.get(name) or name.replace("_", " ")


def question_name(title: str) -> str:
    name = title.replace("_", " ").replace(".session", ", whole session")
    return name[:1].upper() + name[1:]


def counted(count: int, one: str, many: str | None = None) -> str:
    if count == 1:
        return f"1 {one}"
    return f"{count:,} {many or one + 's'}"


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def marked(text: str, sentences: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether it is one of the sentences."""
    done = 0
    for start, length in sorted((text.find(sentence), len(sentence)) for sentence in sentences):
        if start >= done:
            yield text[done:start], False
            done = start + length
            yield text[start:done], True
    yield text[done:], False


@cache
def asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        plain=plain,
        question_name=question_name,
        counted=counted,
        percent=percent,
        marked=marked,
        as_text=as_text,
        number=lambda count: f"{count:,.0f}",
        bound=lambda share: f"{100 * share:.6g}%",
        dollars=lambda amount: f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}",
        day=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%d %b %Y}".lstrip("0"),
        moment=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%d %b %Y, %H:%M} UTC".lstrip("0"),
    )
    environment.globals.update(OUTCOMES=_OUTCOMES, WORST_FIRST=WORST_FIRST, TROUBLE=TROUBLE, asset=asset)
    return environment


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, *, links: Links, **values: object) -> str:
    """Half a surrogate pair, which JSON allows and UTF-8 does not, becomes a question mark."""
    defaults = {"longest": LONGEST_TEXT, "labels": None}
    page = _environment().get_template(template).render(defaults | values, links=links)
    return page.encode(errors="replace").decode()
