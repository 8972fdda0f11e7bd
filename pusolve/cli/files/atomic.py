"""Write a file so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces ``path`` if the block succeeds."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device has no contents to lose, and must not be replaced by a file.
            yield Path(path)
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(prefix=".pusolve-", dir=target.parent) as folder:
            scratch = Path(folder, Path(path).name)
            yield scratch
            with scratch.open("rb+") as stream:
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
