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

from pusolve.process import Setting

T = TypeVar("T")


@contextmanager
def _handler_restored() -> Iterator[None]:
    """Note the handler of Ctrl-C, and put it back.

    This calls the C library, because ``signal.signal`` works in the main thread only.
    """
    if sys.platform == "win32":  # There, each backend adds a handler to a list and removes it.
        yield
        return
    sigaction = ctypes.CDLL(None).sigaction
    action = ctypes.create_string_buffer(1024)  # Room for any system's struct sigaction.
    sigaction(signal.SIGINT, None, action)
    try:
        yield
    finally:
        sigaction(signal.SIGINT, action, None)


@Setting(_handler_restored).held()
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
