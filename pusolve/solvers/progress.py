"""Show the progress of a long solve, when asked to."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pusolve.options import as_flag

Progress = bool | Callable[[str], None]


@contextmanager
def reporter(progress: Progress) -> Iterator[Callable[[str], None] | None]:
    """Yield the function that takes each line: the caller's, or one that writes to stderr."""
    if callable(progress):
        yield progress
        return
    if not as_flag(progress, "progress"):
        yield None
        return
    began, due, overwrite = time.perf_counter(), 0.0, sys.stderr.isatty()

    def show(line: str) -> None:
        nonlocal due
        elapsed = time.perf_counter() - began
        if elapsed >= due:
            due = elapsed + (0.1 if overwrite else 2.0)
            text = f"pusolve {elapsed:.1f} s: {line}"
            print(
                f"\r{text:79.79}" if overwrite else f"{text}\n", end="", file=sys.stderr, flush=True
            )

    try:
        yield show
    finally:
        if overwrite and due:
            print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)
