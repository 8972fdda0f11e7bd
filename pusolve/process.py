"""State that belongs to the whole process, kept sound under threads and across a fork.

A forked child has only the thread that forked. Whatever another thread held at that moment, a
lock or a changed setting, nobody would give back.
"""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

L = TypeVar("L")

_at_fork: Any = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows has no fork.
_locks: list[Any] = [threading.Lock()]  # The first keeps two forks apart.
_taken: list[Any] = []


def awaited_by_fork(lock: L) -> L:
    """Make a fork wait until a lock is free. Its holder may take only those added after it."""
    _locks.append(lock)
    return lock


def _take_locks() -> None:
    for lock in _locks:  # The list may grow meanwhile.
        lock.acquire()
        _taken.append(lock)


def _free_locks() -> None:
    for _ in range(len(_taken)):
        _taken.pop().release()


_at_fork(before=_take_locks, after_in_parent=_free_locks, after_in_child=_free_locks)


class Setting:
    """A change of a global setting, which the first thread in makes and the last out undoes.

    Attributes
    ----------
    threads : Counter
        How many blocks of ``held`` each thread is inside.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self.threads: Counter[int] = Counter()
        self._change, self._undo = change, ExitStack()
        self._lock = awaited_by_fork(threading.Lock())
        _at_fork(after_in_child=self._forget_other_threads)

    @contextmanager
    def held(self) -> Iterator[None]:
        thread = threading.get_ident()
        depth = self.threads[thread]
        try:
            with self._lock:
                if not self.threads:
                    self._undo.enter_context(self._change())
                self.threads[thread] = depth + 1
            yield
        finally:
            with self._lock:
                self.threads[thread] = depth
                self._settle()

    def _forget_other_threads(self) -> None:
        for thread in self.threads.keys() - {threading.get_ident()}:
            self.threads[thread] = 0
        self._settle()

    def _settle(self) -> None:
        self.threads = +self.threads
        if not self.threads:
            self._undo.close()


def _renew_property_locks() -> None:
    """Until Python 3.12, a ``cached_property`` computes under one lock for all instances."""
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("pusolve."))
    classes = {each for m in modules if m for each in vars(m).values() if isinstance(each, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):
    _at_fork(after_in_child=_renew_property_locks)
