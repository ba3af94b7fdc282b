"""The parts of a new project, and writing those that a folder lacks."""

import os
from dataclasses import dataclass
from pathlib import Path

from decision_eval.base.errors import InputError
from decision_eval.base.settings import DEFAULT_CONFIG
from decision_eval.questions.json_schema import json_schema_text
from decision_eval.starter.sam_project import sam_files

_FILES = Path(__file__).with_name("files")
SCHEMA = "decision-eval.schema.json"
SESSIONS = "sessions/"
SAM_PROJECT = "template.yaml"
# SAM reads these too. Beside them, our template could be deployed over another application's stack.
_OTHER_SAM_FILES = ("template.yml", "template.json", "samconfig.yaml", "samconfig.yml")


@dataclass(frozen=True, kw_only=True)
class Part:
    """Files that belong together, so that all of them are written or none."""

    name: str
    purpose: str
    files: dict[str, bytes]
    rivals: tuple[str, ...] = ()  # other paths that it must not be written beside


@dataclass(frozen=True, kw_only=True)
class Outcome:
    name: str
    purpose: str
    written: bool
    in_the_way: str | None  # the path that exists, if it was not written


def write_project(folder: Path, *, tools_table: str, with_examples: bool) -> list[Outcome]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    outcomes = []
    for part in _parts(tools_table):
        if part.name == SESSIONS and not with_examples:
            continue
        in_the_way = _in_the_way(part, folder)
        if in_the_way is None:
            _write(part, folder)
        outcomes.append(Outcome(name=part.name, purpose=part.purpose, written=not in_the_way, in_the_way=in_the_way))
    return outcomes


def _parts(tools_table: str) -> list[Part]:
    config = (_FILES / DEFAULT_CONFIG).read_text("utf-8") + tools_table
    sessions = {SESSIONS + path.name: path.read_bytes() for path in sorted((_FILES / SESSIONS).glob("*.jsonl"))}
    return [
        Part(name=DEFAULT_CONFIG, purpose="your policy, questions and tools", files={DEFAULT_CONFIG: config.encode()}),
        Part(name=SCHEMA, purpose="lets an editor check that file", files={SCHEMA: json_schema_text().encode()}),
        # Examples among the user's own sessions would be judged with them.
        Part(name=SESSIONS, purpose="three runs of an example agent", files=sessions, rivals=(SESSIONS,)),
        Part(
            name=SAM_PROJECT,
            purpose="the AWS stack, with samconfig.toml, src/ and layers/",
            files=sam_files(),
            rivals=_OTHER_SAM_FILES,
        ),
        Part(
            name=".gitignore",
            purpose="keeps the store and builds out of git",
            files={".gitignore": (_FILES / "gitignore").read_bytes()},
        ),
    ]


def _in_the_way(part: Part, folder: Path) -> str | None:
    for name in (*part.rivals, *part.files):
        if _is_taken(folder / name):
            return name
        for parent in Path(name).parents[:-1]:
            if os.path.lexists(folder / parent) and not (folder / parent).is_dir():
                return parent.as_posix()
    return None


def _is_taken(path: Path) -> bool:
    if path.is_dir() and path.name == Path(SESSIONS).name:
        return any(path.iterdir())
    return os.path.lexists(path)


def _write(part: Part, folder: Path) -> None:
    """After a fault no half of a part stays, which the next run would take for the user's own."""
    made = []
    try:
        for name, content in part.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                made.append(path)
                file.write(content)
    except BaseException:
        for path in made:
            path.unlink()
        raise
