"""Write a file so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pusolve.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces ``path`` if the block succeeds."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device has no contents to lose, and must not be replaced by a file.
            yield Path(path)
            return
        target = Path(path).resolve()
        if target.exists() and not os.access(target, os.W_OK):
            # Renaming asks only the folder, so it would pass over the file's own protection.
            raise PermissionError("it is read-only")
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


def as_path(path: object) -> Path:
    """Return a user's file name as a path."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be a file name, got {type(path).__name__} {path!r:.60}.")
    return Path(path)
