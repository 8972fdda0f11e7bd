"""A Dask matrix and the vectors that go with its rows, lined up chunk by chunk."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from pusolve.errors import InputError
from pusolve.rows.dask.graph import Graph, Task
from pusolve.rows.dask.inputs import Sizes, cut, matrix_width
from pusolve.rows.inputs import Names, as_matrix, column_names, is_dask
from pusolve.rows.weightless import tamed

# Which rows of a table are meant: the labelled ones, the others, or with None all of them.
Side = bool | None


class Labels(Protocol):
    """How a column of labels is read. What labels mean is for the problems to say."""

    def mask(self, values: np.ndarray) -> np.ndarray:
        """Return which of a chunk's rows are labelled."""

    def scan(self, values: np.ndarray) -> tuple[list[Any], int | None]:
        """Return a chunk's distinct labels, and the position of its first missing one."""

    def check(self, distinct: list[Any], missing: int | None) -> None:
        """Raise unless the whole column, with these findings, is usable."""


@dataclass(frozen=True)
class Chunk:
    """Whole rows as they were read, with the vectors "y", "weight" and "labels" where given."""

    X: Any
    vectors: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def is_aligned(self) -> bool:
        return all(len(values) == len(self) for values in self.vectors.values())

    def select(self, labels: Labels | None, side: Side) -> "Chunk":
        """Return the rows of one side."""
        if labels is None or side is None:
            return self
        chosen = np.flatnonzero(labels.mask(self.vectors["labels"]) == side)
        if len(chosen) == len(self):
            return self
        return Chunk(self.X[chosen], {role: v[chosen] for role, v in self.vectors.items()})


def _read_matrix(where: str, width: int, names: Names, raw: Any) -> Any:
    if np.shape(raw)[:1] == (0,):
        return np.empty((0, width))
    X, found = as_matrix(raw, where), column_names(raw)
    if X.shape[1] != width or (names and found and found != names):
        raise InputError(
            f"The columns of {where} ({found or X.shape[1]}) are not those that Dask was told to "
            f"expect ({names or width}). Give every chunk the same columns, in the same order."
        )
    return X


def _read_vector(where: str, numeric: bool, raw: Any) -> np.ndarray:
    if not numeric:
        return np.asarray(raw.tolist() if np.ma.is_masked(raw) else raw).ravel()
    if not length(raw):
        return np.empty(0)
    if raw.ndim == 1:
        raw = raw.to_frame() if hasattr(raw, "to_frame") else raw[:, None]
    return as_matrix(raw, where)[:, 0].astype(np.float64, copy=False)


def length(raw: Any) -> int:
    """Return the number of rows of a chunk of any kind."""
    return np.shape(raw)[0]


def _splice(first: int, size: int, pieces: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(pieces)[first : first + size]


def _assemble(roles: list[str], X: Any, vectors: list[np.ndarray]) -> Chunk:
    chunk = Chunk(X, dict(zip(roles, vectors, strict=True)))
    if "weight" not in roles or not chunk.is_aligned:
        return chunk
    weight = chunk.vectors["weight"]
    numbers = {role: tamed(chunk.vectors[role], weight) for role in {"y", "offset"} & {*roles}}
    return Chunk(tamed(X, weight), chunk.vectors | numbers)


def _checked(where: str, size: int | None, chunk: Chunk) -> Chunk:
    if not chunk.is_aligned or size not in (None, len(chunk)):
        raise InputError(
            f"The length of {where} ({len(chunk)} rows) differs from that of its targets, weights "
            "or labels, or from its own length before. The data must be the same on every read: "
            "persist it, or write it to disk first."
        )
    return chunk


class AlignedTable:
    """The user's collections, which are only ever read inside tasks.

    Attributes
    ----------
    vectors : dict
        By role, each vector's name and its values: a Dask collection, or a validated array.
    sides : dict
        The samples that the table provides, with the name of each.
    averaged : bool
        Whether a problem needs the mean of these rows.
    companions : list of AlignedTable
        The tables that one pass validates together, so that a source they share is read once.
    found : dict
        What that pass learnt about each side; empty until then.
    """

    def __init__(
        self, X: Any, name: str, vectors: dict[str, tuple[str, Any]], labels: Labels | None = None
    ) -> None:
        self.name, self.vectors, self.labels = name, vectors, labels
        self.n_features, self.names = matrix_width(X, name), column_names(X)
        lazy = {role: values for role, (_, values) in vectors.items() if is_dask(values)}
        self.chunks = cut({"X": X, **lazy})
        self.sides: dict[Side, str] = {None: name}
        self.averaged = False
        self.companions = [self]
        self.found: dict[Side, Any] = {}
        self.distinct_labels: list[Any] = []
        self.require_equal_lengths()

    @property
    def sizes(self) -> Sizes | None:
        return self.chunks["X"].sizes

    @property
    def sources(self) -> list[Any]:
        return [chunks.source for chunks in self.chunks.values()]

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether X may come out of a shuffle. A false alarm costs only a sort of each chunk."""
        keys = self.chunks["X"].source.__dask_graph__()
        names = {key[0] if isinstance(key, tuple) else key for key in keys}
        return any(re.search("shuffle|p2p", str(name), re.IGNORECASE) for name in names)

    def vectors_share_source(self) -> bool:
        """Whether reading the vectors means reading what X is made from."""
        matrix, *vectors = (source.__dask_graph__() for source in self.sources)
        return any(not set(graph).isdisjoint(matrix) for graph in vectors)

    def require_equal_lengths(self) -> None:
        """Compare the lengths that are known so far."""
        for role, (name, values) in self.vectors.items():
            sizes = self.chunks[role].sizes if role in self.chunks else (len(values),)
            if sizes and self.sizes and sum(sizes) != sum(self.sizes):
                raise InputError(
                    f"{name} has {sum(sizes)} values, but {self.name} has {sum(self.sizes)} rows. "
                    "Give one value a row."
                )

    def aligned_roles(self) -> list[str]:
        """Return the vectors that can be lined up with the chunks of X from what is known."""

        def lines_up(role: str) -> bool:
            if role not in self.chunks:
                return self.sizes is not None
            own = self.chunks[role]
            return bool(own.sizes and self.sizes) or len(own.tasks) == len(self.chunks["X"].tasks)

        return list(filter(lines_up, self.vectors))

    def length_tasks(self, role: str) -> list[Task]:
        return [(length, task) for task in self.chunks[role].tasks]

    def measure(self) -> None:
        """Learn the lengths that are unknown. This reads the collections that have them."""
        unknown = [role for role, chunks in self.chunks.items() if chunks.sizes is None]
        tasks = [(list, [task]) for role in unknown for task in self.length_tasks(role)]
        lengths = iter(Graph(self.sources).total(tasks))
        for role in unknown:
            self.chunks[role].sizes = tuple(next(lengths) for _ in self.chunks[role].tasks)
        self.require_equal_lengths()

    def _vector_tasks(self, role: str) -> list[Task]:
        name, values = self.vectors[role]
        edges = np.cumsum([0, *(self.sizes or ())]).tolist()
        spans = list(pairwise(edges))
        if role not in self.chunks:
            return [(partial(np.asarray, values[first:last]),) for first, last in spans]
        own = self.chunks[role]
        pieces = [
            (partial(_read_vector, f"chunk {index} of {name}", role != "labels"), task)
            for index, task in enumerate(own.tasks)
        ]
        if not (own.sizes and self.sizes) or own.sizes == self.sizes:
            return pieces
        starts, tasks = np.cumsum([0, *own.sizes[:-1]]), []
        for first, last in spans:
            low = starts.searchsorted(first, "right") - 1
            high = max(starts.searchsorted(last), low + 1)
            tasks.append((partial(_splice, first - starts[low], last - first), pieces[low:high]))
        return tasks

    def tasks(self, roles: Collection[str], *, skip_matrix: bool = False) -> list[Task]:
        """Return the task that makes each ``Chunk``; ``skip_matrix`` leaves X unread, as zeros."""
        matrices: list[Task]
        if skip_matrix:
            matrices = [(partial(np.zeros, (size, 1)),) for size in self.sizes or ()]
        else:
            matrices = [
                (partial(_read_matrix, self._where(index), self.n_features, self.names), task)
                for index, task in enumerate(self.chunks["X"].tasks)
            ]
        assemble = partial(_assemble, list(roles))
        rows = zip(matrices, *map(self._vector_tasks, roles), strict=True)
        return [(assemble, matrix, vectors) for matrix, *vectors in rows]

    def _where(self, index: int) -> str:
        return f"chunk {index} of {self.name}"

    def side_tasks(self, side: Side) -> list[Task]:
        """Return the task that makes each ``Chunk`` of one side, with all its vectors."""
        select = partial(Chunk.select, labels=self.labels, side=side)
        tasks = self.tasks(self.vectors)
        sizes = self.sizes or [None] * len(tasks)
        return [
            (select, (partial(_checked, self._where(index), sizes[index]), task))
            for index, task in enumerate(tasks)
        ]

    def lazy(self, side: Side, function: Callable[[Chunk], Any], *width: int) -> Any:
        """Return a function of one side's chunks as a lazy array."""
        graph = Graph(self.sources)
        tasks = graph.calls(function, self.side_tasks(side))
        return graph.array(tasks, self.sizes if side is None else None, *width)
