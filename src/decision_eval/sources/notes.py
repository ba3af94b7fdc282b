"""What the user is told about input that was read without a fault."""

from collections.abc import Iterator

from decision_eval.sources.saved import SavedSessions

_NAMED = 5
_KEYS_NAMED = 50


def reading_notes(saved: SavedSessions) -> Iterator[str]:
    """Whole sentences."""
    if files := [*saved.ignored, *saved.skipped]:
        count = "1 file" if len(files) == 1 else f"{len(files):,} files"
        more = f" and {len(files) - _NAMED} more" if len(files) > _NAMED else ""
        yield f"Passed over {count} with no spans or rows: {', '.join(files[:_NAMED])}{more}."
    if saved.passed_over:
        keys = ", ".join(sorted(saved.passed_over)[:_KEYS_NAMED])
        yield f"Passed over these keys of rows, which the judge is not shown: {keys}."
    yield from (f"{assumption}." for assumption in saved.assumed[:_NAMED])
    if len(saved.assumed) > _NAMED:
        yield f"The same holds for {len(saved.assumed) - _NAMED} more."
