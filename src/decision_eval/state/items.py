"""The claims and citations in an answer."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from decision_eval.state.passages import compact, sentence_spans, sentences
from decision_eval.state.select import closest
from decision_eval.traces.model import Turn

# A citation whose source code could not find has this in place of a text, and no model is asked about it.
NOT_FOUND = ""
_MAX_CLAIMS = 2000
_MAX_CITATIONS = 600
_QUOTE = r'"([^"\n]{2,600})"|“([^“”\n]{2,600})”|„([^„“\n]{2,600})“|«([^«»\n]{2,600})»|「([^「」\n]{2,600})」'
_MARKER = r"(?<!\w)\[(\d{1,2})\]"
_SEPARATOR = r"(?:\\n|[\W_])+"
_BETWEEN_WORDS = r"(?:\\n|[\W_]){0,20}+"
_AROUND = 300  # characters that are shown on each side of a quotation
_MAX_STARTS = 1000


def claims(turn: Turn) -> list[str]:
    """The answer's sentences. All that follows more of them than can be judged is one last claim."""
    answer = turn.spoken
    spans = list(islice(sentence_spans(answer), _MAX_CLAIMS + 1))
    if len(spans) > _MAX_CLAIMS:
        spans[-1] = (spans[-1][0], len(answer))
    return [answer[start:end] for start, end in spans]


def turn_evidence(turn: Turn) -> list[str]:
    results = (compact(call.result or call.error or "") for call in turn.tools)
    return [*turn.documents, *results, *turn.prompt_context]


def citations(turn: Turn) -> list[str]:
    """Each quotation, and each `[n]` that points at a document, with the passage that it comes from."""
    return [f"Statement: {statement}\nSource: {source}" if source else NOT_FOUND for statement, source in cited(turn)]


def cited(turn: Turn) -> list[tuple[str, str | None]]:
    answer = turn.spoken
    if (turn.answer or "").startswith(("{", "[{", "```")):
        answer = "\n\n".join(turn.remarks)  # quotation marks in code quote nobody
    return list(islice(chain(_quotations(answer, turn), _markers(answer, turn.documents)), _MAX_CITATIONS))


def _quotations(answer: str, turn: Turn) -> Iterator[tuple[str, str | None]]:
    """Each in its sentence. A word or two in quotation marks is a name, and no quotation."""
    sources = [*turn_evidence(turn), turn.system or "", turn.user or ""]
    for match in re.finditer(_QUOTE, answer):
        quote = match[match.lastindex or 0]
        is_long = len(quote.split()) >= 3 or (not quote.isascii() and len(quote) >= 6)
        if not is_long:
            continue
        # The "x" stands for the quotation, so that there is always a sentence beside it.
        before = sentences(answer[max(0, match.start() - _AROUND) : match.start()] + "x")[-1][:-1]
        after = sentences("x" + answer[match.end() : match.end() + _AROUND])[0][1:]
        if quote.rstrip().endswith((".", "!", "?", "。")):
            after = ""
        yield before + match[0] + after, _located(quote, sources)


def _markers(answer: str, documents: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    if not documents:
        return
    previous = ""
    for start, end in sentence_spans(answer):
        sentence = answer[start:end]
        # A marker after the full stop belongs to the sentence before it.
        statement = previous if re.match(_MARKER, sentence) and previous else sentence
        for number in map(int, re.findall(_MARKER, sentence)):
            document = documents[number - 1] if 0 < number <= len(documents) else ""
            passage = closest(statement, [document]) if len(document) > 4 * _AROUND else None
            yield statement, _located(passage, [document]) if passage else document[: 4 * _AROUND]
        previous = sentence


def _located(quote: str, sources: list[str]) -> str | None:
    """The quotation in its surroundings, whatever its case, spacing and punctuation. An ellipsis skips some text."""
    patterns = []
    for stretch in re.split(r"\.\.\.|…", quote)[:4]:
        if words := [re.escape(word) for word in re.split(_SEPARATOR, stretch) if word]:
            patterns.append(re.compile(_BETWEEN_WORDS.join(words), re.IGNORECASE))
    if not patterns:
        return None
    for source in sources:
        for first in islice(patterns[0].finditer(source), _MAX_STARTS):
            last: re.Match[str] | None = first
            for pattern in patterns[1:]:
                last = last and pattern.search(source, last.end(), last.end() + _AROUND + len(quote))
            if last:
                return source[max(0, first.start() - _AROUND) : last.end() + _AROUND].strip()
    return None
