"""Finding the stored record that each label is about."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from decision_eval.analysis.labels.votes import Vote, read_votes
from decision_eval.base.errors import ConfigError, InputError
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question
from decision_eval.records.record import Query, Record
from decision_eval.sources.sheets import normal
from decision_eval.store.protocol import Store

_MAX_REPORTED = 20


@dataclass
class Labelled:
    """A target's current record, and what people said of it."""

    record: Record
    question: Question
    votes: list[str] = field(default_factory=list)
    labelled_id: str = ""  # as the label's file gives it
    is_current: bool = False  # the record answers the question as it is now worded

    @property
    def label(self) -> str | None:
        """None if no label has more than half of the votes."""
        [(label, count)] = Counter(self.votes).most_common(1)
        return label if 2 * count > len(self.votes) else None


def join(
    votes: Sequence[Vote],
    records: Callable[[], Iterable[Record]],
    config: Config,
    only: Sequence[str],
    model: str | None = None,
) -> list[Labelled]:
    """A label is about a target, so it still serves after a change of question or model and a new `run`.

    Each target gets its best record: from `model` if one is given, in the present wording, and made last.
    """
    named = _records_named(votes, records())
    labelled: dict[object, Labelled] = {}
    problems = []
    for vote in votes:
        if only and vote.question and vote.question not in map(normal, only):
            continue
        try:
            record = _record_for(vote, named.get(vote.id) or named.get(vote.id.lower(), []), only)
            if only and record.question not in only:
                continue
            question = config.question(record.question, record.level)
            if question is None:
                raise InputError(f"{record.question} is not in the configuration; give --config")
            key = (record.target, record.variant, record.evidence, question.key)
            entry = labelled.setdefault(key, Labelled(record, question, labelled_id=vote.id))
            entry.votes.append(_label(vote.label, question))
        except (InputError, ConfigError) as error:
            problems.append(f"{vote.place}: {error}")
    if problems:
        raise InputError(_listed(problems))
    _move_to_best_records(list(labelled.values()), records(), config, model)
    return _merged(labelled.values())


def _records_named(votes: Sequence[Vote], records: Iterable[Record]) -> dict[str, list[Record]]:
    """By each id that a vote gives. That is a record's own id, or the id of the plain row that it judged."""
    ids = {vote.id for vote in votes} | {vote.id.lower() for vote in votes}
    named: dict[str, list[Record]] = {}
    for record in records:
        for name in ids.intersection((record.id, record.session_id)):
            named.setdefault(name, []).append(record)
    return named


def _listed(problems: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(problems))
    lines = distinct[:_MAX_REPORTED]
    if len(distinct) > len(lines):
        lines.append(f"and {len(distinct) - len(lines)} more")
    return "\n".join(lines)


def _move_to_best_records(
    labelled: Sequence[Labelled], records: Iterable[Record], config: Config, model: str | None
) -> None:
    """Each entry comes with the record that the labeller was shown, and leaves with the best one of that target."""
    by_check: dict[object, list[tuple[Record, Labelled]]] = {}
    for entry in labelled:
        by_check.setdefault(_check_ids(entry.record), []).append((entry.record, entry))

    def preference(record: Record, *, shown: Record) -> tuple[object, ...]:
        of_the_model = model is None or record.model == model
        scored = record.p_pass is not None
        same_words = record.content == shown.content
        same_version = record.agent_version == shown.agent_version
        return of_the_model, scored, _is_current(record, config), same_words, same_version, record.made_at

    for record in records:
        for shown, entry in by_check.get(_check_ids(record), ()):
            if not _is_same_target(shown=shown, other=record):
                continue
            if preference(record, shown=shown) > preference(entry.record, shown=shown):
                entry.record = record
    for entry in labelled:
        entry.is_current = _is_current(entry.record, config)


def _check_ids(record: Record) -> tuple[object, ...]:
    return record.session_id, record.trace_id, record.span_id, record.position, record.question, record.level


def _is_same_target(*, shown: Record, other: Record) -> bool:
    """Whether a label given on one record holds for another with the same ids."""
    if shown.format > 1:
        return (other.content, other.variant, other.evidence) == (shown.content, shown.variant, shown.evidence)
    # Format 1 has no variants, and its readers took only part of some answers, which gave them another digest.
    read_more_fully = other.format > 1 and not other.variant and other.agent_version == shown.agent_version
    return other.content == shown.content or read_more_fully


def _merged(labelled: Iterable[Labelled]) -> list[Labelled]:
    """Sheets from before and after an upgrade may name one target by two records."""
    by_record: dict[str, Labelled] = {}
    for entry in labelled:
        first = by_record.setdefault(entry.record.id, entry)
        if first is not entry:
            first.votes += entry.votes
    return list(by_record.values())


def _is_current(record: Record, config: Config) -> bool:
    """Whether the question is still configured as it was when the record was made."""
    question = config.question(record.question, record.level)
    return question is not None and question.fingerprint(config.policy, record.state_tokens) == record.fingerprint


def _record_for(vote: Vote, candidates: list[Record], only: Sequence[str]) -> Record:
    if len(candidates) == 1 and candidates[0].id == vote.id.lower():
        return candidates[0]
    # The id is a plain row's, which has a record for each question and turn.
    asked = [vote.question] if vote.question else list(map(normal, only))
    found = [record for record in candidates if not asked or normal(record.question) in asked]
    if vote.about:
        content, variant = vote.about
        found = [record for record in found if record.content == content]
        of_format_1 = [record for record in found if not record.variant]
        found = [record for record in found if record.variant == variant] or of_format_1
    if not found:
        raise InputError(f"no stored record has the id {vote.id[:64]!r}; check it and --store, or `run` the rows first")
    if len({(record.question, record.level) for record in found}) > 1:
        raise InputError(f"{vote.id[:64]!r} was asked several questions; add a `question` column, or give --question")
    last = max(found, key=lambda record: (record.turn or 0, record.made_at, record.position))
    runs = {(record.variant, record.evidence) for record in found if record.target == last.target and record.format > 1}
    if len(runs) > 1:
        cure = "label the rows themselves, or a sheet from `sample`"
        raise InputError(f"{vote.id[:64]!r} was judged with the same words but different evidence; {cure}")
    return last


def _label(typed: str, question: Question) -> str:
    for label in question.labels:
        if normal(label) == normal(typed):
            return label
    raise InputError(f"{typed.strip()[:64]!r} is not a label of {question.name}; use {', '.join(question.labels)}")


def labelled_by_question(
    paths: Sequence[Path], store: Store, config: Config, only: Sequence[str], model: str | None = None
) -> dict[str, list[Labelled]]:
    entries = join(read_votes(paths, config), lambda: store.records(Query()), config, only, model)
    if not entries:
        raise InputError(f"the labels are not about {', '.join(only)}; check --question")
    if model:
        models = sorted({entry.record.model for entry in entries if entry.record.model})
        entries = [entry for entry in entries if entry.record.model == model]
        if not entries:
            raise InputError(f"no labelled item was answered by {model}, only by {', '.join(models)}; `run` it first")
    found: dict[str, list[Labelled]] = {}
    for entry in entries:
        found.setdefault(config.title(*entry.question.key), []).append(entry)
    return found
