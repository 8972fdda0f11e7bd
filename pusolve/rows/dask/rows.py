"""Rows that Dask holds: each task treats its chunk as rows in memory, and the results are added."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from dask.base import tokenize

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows.base import Meter, Reading, Rows, Summary, T
from pusolve.rows.block import Block, Indices
from pusolve.rows.dask.aligned import AlignedTable, Chunk, Side
from pusolve.rows.dask.chunk import ChunkRows, SortedRows
from pusolve.rows.dask.graph import Graph, Task
from pusolve.rows.dask.inputs import Sizes
from pusolve.rows.dask.survey import Found, survey
from pusolve.rows.memory import MemoryRows
from pusolve.rows.values import first_bad_value, reject_entry


def _wrap(
    y: float, offset: float, reading: Reading, shuffled: bool, start: int, mask: Any, chunk: Chunk
) -> MemoryRows:
    given = chunk.vectors.get
    vectors = given("weight", 1.0), given("y", y), given("offset", offset)
    rows = ChunkRows(chunk.X, *vectors, start=start)
    if shuffled and not rows.is_sparse:
        rows = SortedRows.arrange(rows)
    if mask is not None:
        rows = replace(rows, weight=rows.weight * mask)
    return rows.view(reading, Meter())


def _call(method: str, settings: Any, rows: MemoryRows, **arguments: Any) -> Any:
    with np.errstate(**settings):  # Another thread or process does not inherit them.
        return getattr(rows, method)(**arguments)


def _on_chunk(method: str, **arguments: Any) -> Callable[[MemoryRows], Any]:
    return partial(_call, method, np.geterr(), **arguments)


def _take(positions: Indices, rows: MemoryRows) -> list[Block]:
    return [rows.take(positions)]


def _project(function: Callable[[MemoryRows], MemoryRows], rows: MemoryRows) -> MemoryRows:
    scores = function(rows)
    return ChunkRows(scores.X, scores.weight, scores.y, scores.offset, start=scores.start)


@dataclass
class DaskRows(Rows):
    """One side of a table. Nothing is read until the first ``summary``, and no chunk is kept."""

    table: AlignedTable
    side: Side
    X: Any
    y: Any = -1.0
    weight: Any = 1.0
    offset: Any = 0.0
    reading: Reading = field(default_factory=Reading)
    meter: Meter = field(default_factory=Meter)
    kept: tuple[Any, list[Any]] | None = None  # The scores of a projection, and their keys.
    mask: tuple[Any, Summary] | None = None  # The rows that count, and their summary.

    in_memory = False
    storage = "Dask"

    def __post_init__(self) -> None:
        self.n_features = self.table.n_features

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._found.summary.n_rows

    @property
    def _found(self) -> Found:
        self.validate(self.meter)
        return self.table.found[self.side]

    def validate(self, meter: Meter) -> None:
        survey(self.table, meter)

    def _describe(self) -> Summary:
        return self.mask[1] if self.mask else self._found.summary

    def masked(self, mask: Any) -> "DaskRows":
        rows = replace(self, mask=(mask, self.summary()))
        total = rows.reduce(methodcaller("total", 1.0))
        return replace(self, mask=(mask, replace(self.summary(), total_weight=total)))

    def mean(self, centre: Array | None) -> Array:
        moments = self._found.moments
        if moments is None or self.mask:
            return super().mean(centre)
        point = np.zeros(self.n_features) if centre is None else centre
        return moments.mean_from(point)

    def matches(self, other: Rows) -> bool:
        if not isinstance(other, DaskRows):
            return False
        if self.table is other.table:
            return self.side == other.side
        mine, theirs = ((rows.X, rows.weight, rows.offset) for rows in (self, other))
        return tokenize(mine) == tokenize(theirs)

    def _chunks(self) -> tuple[Graph, list[Task], Sizes]:
        """Return a graph to build on, and the task and length of each chunk that has rows."""
        sizes = self._found.sizes
        filled = tuple(filter(None, sizes))
        if self.kept is not None:
            return Graph(self.kept[:1]), self.kept[1], filled
        y = -1.0 if "y" in self.table.vectors else self.y
        offset = 0.0 if "offset" in self.table.vectors else self.offset
        wrap = partial(_wrap, y, offset, self.reading, self.table.is_shuffled)
        starts = np.cumsum([0, *sizes]).tolist()
        tasks = [
            (
                partial(
                    wrap,
                    starts[index],
                    self.mask and self.mask[0][starts[index] : starts[index + 1]],
                ),
                task,
            )
            for index, task in enumerate(self.table.side_tasks(self.side))
            if sizes[index]
        ]
        return Graph(self.table.sources), tasks, filled

    def _begin_pass(self) -> tuple[Graph, list[Task], Sizes]:
        self.meter.check()
        self.meter.passes += 1
        return self._chunks()

    def reduce(self, function: Callable[[Block], T], *, gram: bool = False) -> T:
        graph, chunks, _ = self._begin_pass()
        return graph.total(graph.calls(_on_chunk("reduce", function=function, gram=gram), chunks))

    def per_row(self, function: Callable[[Block], Array]) -> Any:
        graph, chunks, sizes = self._chunks()
        return graph.array(graph.calls(_on_chunk("per_row", function=function), chunks), sizes)

    def view(self, reading: Reading, meter: Meter) -> "DaskRows":
        return replace(self, reading=reading, meter=meter)

    def project(self, thetas: Sequence[Array]) -> "DaskRows":
        graph, chunks, _ = self._begin_pass()
        project = partial(_project, _on_chunk("project", thetas=list(thetas)))
        # Reading two scores a row is no pass over the data, but it does take time.
        meter = Meter(deadline=self.meter.deadline)
        rows = replace(self, kept=graph.keep(graph.calls(project, chunks)), meter=meter)
        rows.n_features = len(thetas)
        return rows

    def take(self, ids: Indices) -> Block:
        graph, chunks, sizes = self._begin_pass()
        starts = np.cumsum([0, *sizes])
        groups = np.split(ids, ids.searchsorted(starts[1:-1]))
        tasks = [
            (partial(_take, group - start), chunk)
            for chunk, start, group in zip(chunks, starts, groups, strict=False)
            if len(group)
        ]
        return Block.stack(graph.total(tasks or [(partial(_take, ids), chunks[0])]))

    def whole(self) -> Block:
        raise InputError(
            f"This step needs all of {self.table.sides[self.side]} at once, and Dask data is never "
            "collected. If it fits in memory, call compute() on it first."
        )


def _scores(
    theta: Array, reject: Callable[..., None], where: str, first: int, chunk: Chunk
) -> Array:
    if not len(chunk):
        return np.empty(0)
    rows = ChunkRows(chunk.X, start=first)
    with np.errstate(all="ignore"):
        for row, column, value in rows.reduce(first_bad_value)[:1]:
            reject(value, f"row {row} {where}", column)
    return rows.per_row(lambda block: block.scores(theta))


def lazy_scores(rows: Rows, theta: Array) -> Any:
    """Return Xw + b with the chunks of X. Each task validates its own, so one pass does it all."""
    assert isinstance(rows, DaskRows)
    table = rows.table
    score = partial(_scores, theta, partial(reject_entry, table.name, table.names))
    starts = np.cumsum([0, *(table.sizes or ())]).tolist()
    tasks = [
        (partial(score, f"(in chunk {index})", starts[index]), chunk)
        if table.sizes
        else (partial(score, f"of chunk {index}", 0), chunk)
        for index, chunk in enumerate(table.side_tasks(None))
    ]
    return Graph(table.sources).array(tasks, table.sizes)
