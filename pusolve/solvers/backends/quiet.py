"""Keep a backend from printing and warning. OSQP prints even when it is not verbose."""

import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

_lock = threading.Lock()
_muted: Counter[int] = Counter()  # How many calls of ``quiet`` each thread is inside.
_undo = ExitStack()


class _Filter:
    """Standard output, less what the muted threads write."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if self._stream is None or threading.get_ident() in _muted:
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet(verbose: bool = False) -> Iterator[None]:
    """Mute this thread, unless ``verbose``.

    Both settings are global: the first thread in changes them, and the last out restores them.
    """
    if verbose:
        yield
        return
    thread = threading.get_ident()
    try:
        with _lock:
            if not _muted:
                _undo.enter_context(redirect_stdout(_Filter(sys.stdout)))
                _undo.enter_context(warnings.catch_warnings(action="ignore"))
            _muted[thread] += 1
        yield
    finally:
        with _lock:
            _muted[thread] -= 1
            if _muted[thread] <= 0:
                del _muted[thread]
            if not _muted:
                _undo.close()
