"""Keep Ctrl-C from being lost.

ECOS, OSQP and SCS put their own handler in place of Python's. They report what it catches while
they iterate, but forget what it catches at other times, such as during SCS's long factorisation.
Each also keeps the handler that it replaced in one global, so two runs that overlap leave the
backend's handler in place for good.
"""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_running: list[object] = []
_action = ctypes.create_string_buffer(1024)  # Room for any system's struct sigaction, kept opaque.


@contextmanager
def _handler_restored() -> Iterator[None]:
    """Have the first thread in note the handler of Ctrl-C, and the last out put it back.

    This calls the C library, because ``signal.signal`` works in the main thread only.
    """
    if sys.platform == "win32":  # There, each backend adds a handler to a list and removes it.
        yield
        return
    sigaction, run = ctypes.CDLL(None).sigaction, object()
    try:
        with _lock:
            if not _running:
                sigaction(signal.SIGINT, None, _action)
            _running.append(run)
        yield
    finally:
        with _lock:
            if _running == [run]:
                sigaction(signal.SIGINT, _action, None)
            _running[:] = [other for other in _running if other is not run]


@_handler_restored()
def interruptible(call: Callable[[], T]) -> T:
    """Call a backend in a second thread, while this one waits for Ctrl-C and passes it on.

    Linux offers a signal to the main thread first, and ``sigtimedwait`` takes it ahead of any
    handler. Elsewhere, only the backend's own report tells of it.
    """
    handler = signal.getsignal(signal.SIGINT)
    on_main = threading.current_thread() is threading.main_thread()
    if sys.platform != "linux" or not on_main or not callable(handler):
        return call()
    caught: list[object] = []
    signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(threading.get_ident).result()
            future = pool.submit(call)
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            while not future.done():
                if signal.sigtimedwait({signal.SIGINT}, 0.002):
                    caught.append(signal.SIGINT)
                if caught:  # Again and again, until it arrives when the backend is listening.
                    signal.pthread_kill(worker, signal.SIGINT)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)
    return future.result()
