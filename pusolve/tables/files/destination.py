"""Whether an output may go where the user asked."""

import os
from collections.abc import Iterable
from pathlib import Path

from pusolve.errors import InputError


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
    if target.is_file() and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    if not os.path.exists(path) and not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only.")
    for name in filter(None, inputs):
        other = Path(name).resolve()
        if other == target or (other.exists() and target.exists() and other.samefile(target)):
            raise InputError(f"Writing {path} would destroy {name}. Choose another name.")
        if other.is_dir() and other in target.parents and target.suffix == ".parquet":
            raise InputError(f"{path} would become part of the data in {name}. Write it elsewhere.")
