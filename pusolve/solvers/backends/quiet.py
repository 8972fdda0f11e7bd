"""Keep a backend from printing and warning. OSQP prints even when it is not verbose."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import Any

from pusolve.process import Setting


class _Filter:
    """Standard output, less what the muted threads write."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if self._stream is None or threading.get_ident() in _muted.threads:
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _filtered() -> Iterator[None]:
    with redirect_stdout(_Filter(sys.stdout)), warnings.catch_warnings(action="ignore"):
        yield


_muted = Setting(_filtered)


def quiet(verbose: bool = False) -> AbstractContextManager[None]:
    """Mute this thread, unless ``verbose``."""
    return nullcontext() if verbose else _muted.held()
