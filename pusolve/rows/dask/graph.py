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
from dask.core import reverse_dict
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from pusolve.rows.base import add_all

Task = Any

_FAN_IN = 8
_INLINE_BYTES = 2**16
_MOST_FUSED = 32  # More tasks than this behind one chunk are a computation, and stay parallel.


def _fresh_name(purpose: str) -> str:
    return f"pusolve_{purpose}-{uuid4().hex}"


def _apply(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


def _absorb_inputs(graph: dict[Any, Any], keys: Sequence[Any]) -> None:
    """Fuse each key's task with all tasks that serve it alone.

    Dask fuses only chains. A read that forks into X and y would stay several tasks, between which
    a cluster may move the whole chunk to another worker.
    """
    users = reverse_dict({key: task.dependencies for key, task in graph.items()})
    # What follows a shuffle's barrier must run on one particular worker, so it stays apart too.
    barriers = {key for key, task in graph.items() if getattr(task, "block_fusion", False)}
    movable = graph.keys() - barriers.union(*(users[key] for key in barriers))
    for key in keys:
        group, waiting = {key}, list(graph[key].dependencies)
        while waiting and len(group) <= _MOST_FUSED:
            other = waiting.pop()
            if other in movable and other not in group and users[other] <= group:
                group.add(other)
                waiting += graph[other].dependencies
        if 1 < len(group) <= _MOST_FUSED:
            graph[key] = graph[key].fuse(*[graph.pop(each) for each in group], key=key)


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

    def _optimised(self, name: str, outputs: list[Any], leaves: list[Any]) -> Any:
        # Done last and as a whole, so that a read which two collections share stays one read.
        graph = da.optimize(self._graph(name), [*outputs, *leaves])
        if not isinstance(graph, HighLevelGraph):  # It is one if the user has turned fusion off.
            _absorb_inputs(graph, leaves)
        return HighLevelGraph.from_collections(name, dict(graph))

    def total(self, tasks: Sequence[Task]) -> Any:
        """Run the tasks and add their results, in a tree and in order."""
        keys = leaves = self._add(_fresh_name("pass"), tasks)
        while len(keys) > 1:
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = self._add(_fresh_name("add"), [(add_all, group) for group in groups])
        name = keys[0][0]
        return Delayed(keys[0], self._optimised(name, keys, leaves), layer=name).compute()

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
        holder = da.Array(self._optimised(name, keys, keys), name, ((1,) * len(keys),), object)
        return holder.persist(optimize_graph=False), keys
