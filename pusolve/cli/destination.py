"""Whether an output may go where the user asked."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pusolve.errors import InputError
from pusolve.tables.files.contents import source_name
from pusolve.tables.files.parquet import ENDINGS, is_parquet, walk


def _is_file(target: Path, name: str | Path) -> bool:
    """Whether a name, a link or redirected standard input leads to the target."""
    with suppress(OSError, ValueError, AttributeError):
        other = os.fstat(sys.stdin.fileno()) if name == "-" else os.stat(name)
        return target.is_file() and os.path.samestat(target.stat(), other)
    return Path(name).resolve() == target


def check_output(path: str | None, inputs: Iterable[str | None], *, dash: bool = False) -> None:
    """Refuse before the work, not after it, a path that cannot or must not be written."""
    if path is None or (path == "-" and dash):
        return
    if path == "-":
        raise InputError("This output needs a file name; standard output carries the report.")
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"Cannot write {path!r}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if not os.access(path if os.path.exists(path) else target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: it or its folder is read-only.")
    for name in filter(None, inputs):
        folders = dict(walk(Path(name))) if os.path.isdir(name) else {}
        parts = [file for files in folders.values() for file in files if is_parquet(file)]
        if _is_file(target, name) or any(_is_file(target, part) for part in parts):
            raise InputError(
                f"Writing {path} would destroy {source_name(name)}. Choose another name."
            )
        if target.parent in folders and target.suffix.lower() in ENDINGS:
            raise InputError(f"{path} would become part of the data in {name}. Write it elsewhere.")
