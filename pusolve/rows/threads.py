"""Share the BLAS thread allowance between row blocks and large factorisations.

BLAS does not parallelise elementwise work, and NumPy's and SciPy's separate thread pools spin
against each other on small products. So while pusolve works, BLAS is held to one thread and the
allowance that it had, as set by threadpoolctl or the environment, goes to row blocks instead.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_LARGE = 768  # From this order on, a threaded factorisation repays waking the pool.
_lock = threading.Lock()
_holders = 0
_allowances: list[int] = []


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(*, threaded: bool) -> None:
    for library, allowance in zip(_libraries(), _allowances, strict=True):
        if allowance > 1:
            library.set_num_threads(allowance if threaded else 1)


@contextmanager
def claimed() -> Iterator[int]:
    """Hold BLAS to one thread and yield the number of threads that row blocks may use."""
    global _holders
    with _lock:  # Counted, because the setting is global and solves may overlap.
        if _holders == 0:
            _allowances[:] = [library.get_num_threads() or 1 for library in _libraries()]
            _set_blas(threaded=False)
        _holders += 1
    try:
        yield min(_allowances, default=1)
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _set_blas(threaded=True)


@contextmanager
def released(order: int) -> Iterator[None]:
    """Give BLAS its threads back for one operation on a matrix of this order, if it is large."""
    if order < _LARGE or _holders != 1 or min(_allowances, default=1) == 1:
        yield
        return
    with _lock:
        _set_blas(threaded=True)
    try:
        yield
    finally:
        with _lock:
            _set_blas(threaded=_holders == 0)
