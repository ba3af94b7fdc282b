"""Copy decision-eval.toml, its policy file and whatever you add to layers/config into the layer: LAYER_FOLDER"""

import shutil
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

CONFIG = Path("decision-eval.toml")
MAX_CHARACTERS = 2**20


def text_of(path: Path) -> str:
    """Ends the build if the function would refuse the file."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        sys.exit(f"{path}: not UTF-8 text; save it as UTF-8")
    if len(text) > MAX_CHARACTERS:
        sys.exit(f"{path}: larger than 1 MB; shorten it")
    return text


def holds_policy_file(values: Iterable[object]) -> bool:
    tables = [value for value in values if isinstance(value, dict)]
    return any("policy_file" in table or holds_policy_file(table.values()) for table in tables)


def collect(layer: Path) -> None:
    shutil.copytree("layers/config", layer, dirs_exist_ok=True)
    for build_file in ("Makefile", "collect.py"):
        (layer / build_file).unlink()
    shutil.copyfile(CONFIG, layer / CONFIG)
    settings = tomllib.loads(text_of(CONFIG))
    if holds_policy_file(settings.values()):
        sys.exit(f"{CONFIG}: policy_file: move it to the top of the file, above the first table")
    if "policy_file" in settings:
        policy = Path(settings["policy_file"])
        if policy.is_absolute() or ".." in policy.parts:
            sys.exit(f"{CONFIG}: policy_file: to deploy it, move it into this folder and give a relative path")
        if not policy.is_file():
            sys.exit(f"{CONFIG}: policy_file: {settings['policy_file']!r} is not a file; correct it, with / for \\")
        if settings.get("policy"):
            sys.exit(f"{CONFIG}: policy_file: policy is set too; keep one")
        if not text_of(policy).strip():
            sys.exit(f"{policy}: the file is empty, so no rule would be checked; fill it in")
        (layer / policy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(policy, layer / policy)


if __name__ == "__main__":
    try:
        collect(Path(sys.argv[1]))
    except OSError as error:
        sys.exit(str(error))
    except ValueError as error:
        sys.exit(f"{CONFIG}: not valid TOML: {error}; correct it")
