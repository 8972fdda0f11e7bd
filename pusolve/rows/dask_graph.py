"""Hand tasks to Dask. Whichever scheduler the user has made current runs them.

A task is Dask's tuple ``(function, *arguments)``. All but keys and other tasks is bound into the
function beforehand, so that Dask never searches or hashes data.
"""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from pusolve.rows.base import add_all

Task = Any

_FAN_IN = 8
_INLINE_BYTES = 2**16


def _fresh_name(purpose: str) -> str:
    return f"pusolve_{purpose}-{uuid4().hex}"


def _apply(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


class Graph:
    """New tasks on top of the collections whose keys they use."""

    def __init__(self, sources: Sequence[Any]) -> None:
        self._sources = list(sources)
        self._tasks: dict[Any, Task] = {}

    def calls(self, function: Callable[[Any], Any], arguments: Sequence[Task]) -> list[Task]:
        """Return the tasks that apply one function to each argument."""
        # A task with one input fuses with the read of its chunk, which then cannot be moved.
        if len(cloudpickle.dumps(function)) <= _INLINE_BYTES:
            return [(function, argument) for argument in arguments]
        # A function that carries the rows near a kink goes once to each worker instead.
        key = _fresh_name("function")
        self._tasks[key] = (lambda: function,)
        return [(_apply, key, argument) for argument in arguments]

    def _add(self, name: str, tasks: Sequence[Task], *index: int) -> list[Any]:
        keys = [(name, position, *index) for position in range(len(tasks))]
        self._tasks.update(zip(keys, tasks, strict=True))
        return keys

    def _graph(self, name: str) -> Any:
        return HighLevelGraph.from_collections(name, self._tasks, dependencies=self._sources)

    def total(self, tasks: Sequence[Task]) -> Any:
        """Run the tasks and add their results, in a tree and in order."""
        keys = self._add(_fresh_name("pass"), tasks)
        while len(keys) > 1:
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = self._add(_fresh_name("add"), [(add_all, group) for group in groups])
        # Optimised last and as a whole: a read that X and y share must stay one task.
        name = keys[0][0]
        optimised = da.optimize(self._graph(name), keys)
        graph = HighLevelGraph.from_collections(name, dict(optimised))
        return Delayed(keys[0], graph, layer=name).compute()

    def array(self, tasks: Sequence[Task], sizes: Sequence[float] | None, *width: int) -> Any:
        """Return the tasks' results as a lazy array of floats, top to bottom."""
        name = _fresh_name("rows")
        self._add(name, tasks, *(0 for _ in width))
        chunks = (tuple(sizes or [np.nan] * len(tasks)), *((each,) for each in width))
        return da.Array(self._graph(name), name, chunks, meta=np.empty((0,) * len(chunks)))

    def keep(self, tasks: Sequence[Task]) -> tuple[Any, list[Any]]:
        """Run the tasks and leave each result where it was made. Return the holder and the keys.

        The results last as long as the holder. Those of a lost worker are made again.
        """
        name = _fresh_name("kept")
        keys = self._add(name, tasks)
        return da.Array(self._graph(name), name, ((1,) * len(keys),), dtype=object).persist(), keys
