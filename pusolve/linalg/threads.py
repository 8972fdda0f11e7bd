"""Share the BLAS thread allowance between row blocks and large factorisations.

BLAS does not parallelise elementwise work, and NumPy's and SciPy's separate thread pools spin
against each other on small products. So while pusolve works, BLAS is held to one thread and the
allowance that it had, as set by threadpoolctl or the environment, goes to row blocks instead.

A limit may hold for the calling thread alone (MKL, and OpenBLAS on OpenMP) or for the process
(OpenBLAS on its own threads, where threadpoolctl obeys only the thread that set a limit first).
One rule serves both: each thread lowers only the limits that it sees above one, and itself puts
those back. No thread can then mistake another's limit of one for the value to restore.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import LibController, ThreadpoolController

from pusolve.process import awaited_by_fork

_LARGE = 768  # From this order on, a threaded factorisation repays waking the pool.
_lock = awaited_by_fork(threading.Lock())  # Makes one step of reading a limit and lowering it.


class _Claim(threading.local):
    """What this thread took from BLAS: each library's allowance, or None outside ``claimed``."""

    allowances: dict[LibController, int] | None = None
    workers = 1


_claim = _Claim()
_open: set[int] = set()  # The threads that hold a claim.
calls = 0  # How often work has begun while there was none.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def multiplies_in_place() -> bool:
    """Whether BLAS has kernels for small products, as OpenBLAS has for AVX-512."""
    kinds = {getattr(library, "architecture", None) for library in _blas().lib_controllers}
    return bool(kinds & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def _threaded() -> dict[LibController, int]:
    """Return the libraries that this thread may run on several threads, and on how many."""
    counts = {library: library.get_num_threads() or 1 for library in _blas().lib_controllers}
    return {library: count for library, count in counts.items() if count > 1}


@contextmanager
def claimed() -> Iterator[int]:
    """Hold BLAS to one thread and yield the number of threads that row blocks may use.

    A pool of more than one such thread must start each with ``limit_worker``.
    """
    global calls
    if _claim.allowances is not None:
        yield _claim.workers
        return
    with ExitStack() as undo:
        with _lock:
            calls += not _open
            _open.add(threading.get_ident())
            undo.callback(_open.discard, threading.get_ident())
            allowances, workers = _threaded(), 1
            if allowances:
                paths = [library.filepath for library in allowances]
                undo.enter_context(_blas().select(filepath=paths).limit(limits=1))
                if len(allowances) == len(_blas().lib_controllers) and not _threaded():
                    workers = min(allowances.values())
        try:
            _claim.allowances, _claim.workers = allowances, workers
            yield workers
        finally:
            _claim.allowances = None


def limit_worker() -> None:
    """Hold BLAS to one thread in a new thread. For pools that end before ``claimed`` does."""
    for library in _threaded():
        library.set_num_threads(1)


def released(order: int) -> AbstractContextManager[None]:
    """Give BLAS its threads back for one operation on a matrix of this order, if it is large."""
    return _restored(_claim.allowances) if order >= _LARGE and _claim.allowances else nullcontext()


@contextmanager
def _restored(allowances: dict[LibController, int]) -> Iterator[None]:
    try:
        for library, allowance in allowances.items():
            library.set_num_threads(allowance)
        yield
    finally:
        with _lock:
            for library in allowances:
                library.set_num_threads(1)
