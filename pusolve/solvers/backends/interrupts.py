"""Keep Ctrl-C from being lost.

ECOS, OSQP and SCS put their own handler in place of Python's. They report what it catches while
they iterate, but forget what it catches at other times, such as during SCS's long factorisation.
"""

import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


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
