"""Whether the compiled loops can be had, whether they are worth having, and loading them."""

import sys
import threading
import time
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pusolve.form import Form
from pusolve.linalg import threads
from pusolve.process import awaited_by_fork

_KERNELS = "pusolve.solvers.native.kernels"
_LEAST_ENTRIES = 200_000  # NumPy solves a smaller problem long before Numba has been imported.
_LARGE = 2e7  # Dense entries. A sparse one counts for ten.
_LOADING = 1.5  # Seconds.
_first: list[tuple[int, float]] = []  # The first call that could have used them, and its time.
_COMPILING = 10.0  # Seconds, on a slow machine. The time limit cannot interrupt a compilation.
_importing = awaited_by_fork(threading.RLock())  # A child would wait for half an import for ever.


@cache
def _loaded() -> tuple[Any, str | None]:
    try:
        with _importing:
            return import_module(_KERNELS), None
    except (ImportError, OSError) as error:  # As when NumPy is newer than Numba allows.
        return None, f"it needs Numba, which fails to load: {error}"


def kernels() -> Any:
    """Return the module of compiled loops, or None if Numba is installed but broken."""
    return _loaded()[0]


def missing() -> str | None:
    """Return the reason why there are no compiled loops, if one is known. This imports nothing."""
    if _loaded.cache_info().currsize and (reason := _loaded()[1]):
        return reason
    try:
        found = find_spec("numba")
    except ImportError:
        found = None
    return None if found else "it needs Numba, which is not installed (pip install numba)"


def repays(form: Form, *, at_once: bool = True, is_long: bool = False) -> bool:
    """Whether compiled loops would save more time than they may take to load.

    They do in a call that has run for a while, and from the second call on. If they are to replace
    passes over the data, they do so ``at_once`` for a very large problem. A loop that ``is_long``
    takes several times as long to compile, even once the others are loaded.
    """
    now = time.perf_counter()
    has_time = form.meter.deadline - now > _COMPILING
    if (is_small := form.n_entries < _LEAST_ENTRIES / 4) or _KERNELS in sys.modules:
        return not is_small and (has_time or not is_long)
    sparse = all(part.rows.is_mostly_zero for part in form.parts)
    if form.n_entries < _LEAST_ENTRIES and not sparse:
        return False
    if not _first:
        _first.append((threads.calls, now))
    is_busy = threads.calls != _first[0][0] or now - _first[0][1] > _LOADING * (4 if is_long else 1)
    is_large = at_once and form.n_entries >= _LARGE / (10 if sparse else 1)
    return (is_busy or is_large) and has_time
