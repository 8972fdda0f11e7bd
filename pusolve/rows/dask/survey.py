"""The first pass over Dask data: it validates every value, and measures what solvers ask for."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows.base import Meter, Summary, add, add_all, is_far
from pusolve.rows.dask.aligned import AlignedTable, Chunk, Labels, Side
from pusolve.rows.dask.chunk import ChunkRows
from pusolve.rows.dask.graph import Graph, Task
from pusolve.rows.dask.inputs import Sizes
from pusolve.rows.inputs import LARGEST, reject_value
from pusolve.rows.memory import MemoryRows
from pusolve.rows.values import (
    first_bad_value,
    reject_entry,
    reject_negative_weight,
    reject_zero_weights,
)

_MERGING = 12  # The operations that adding one more chunk's mean takes.


@dataclass(frozen=True)
class Moments:
    """The summary and the mean of some rows. Adding two gives those of all their rows.

    The mean of x is held as ``anchor`` + ``offset``, so that a column far from zero keeps its
    digits whichever centre is taken from it later.
    """

    summary: Summary
    offset: Array

    @classmethod
    def of(cls, rows: MemoryRows) -> "Moments":
        summary = rows.summary()
        return cls(summary, rows.mean(_anchor(summary)))

    def mean_from(self, point: Array) -> Array:
        """Return the mean of x − point."""
        return (_anchor(self.summary) - point) + self.offset

    def __add__(self, other: "Moments") -> "Moments":
        a, b = self.summary, other.summary
        total = a.total_weight + b.total_weight
        p, q, step = a.total_weight / total, b.total_weight / total, b.y_mean - a.y_mean
        merged = Summary(
            a.n_rows + b.n_rows,
            total,
            max(a.largest_weight, b.largest_weight),
            a.y_mean + q * step if p >= q else b.y_mean - p * step,
            p * a.y_variance + q * b.y_variance + p * q * step * step,
            min(a.y_low, b.y_low),
            max(a.y_high, b.y_high),
            a.y_is_sign and b.y_is_sign,
            np.minimum(a.low, b.low),
            np.maximum(a.high, b.high),
            a.squares + b.squares,
            max(a.longest_row, b.longest_row),
            max(a.longest_sum, b.longest_sum),
        )
        anchor = _anchor(merged)
        return Moments(merged, p * self.mean_from(anchor) + q * other.mean_from(anchor))


def _anchor(summary: Summary) -> Array:
    """Return the value nearest to zero of each column that is far from it, and else zero."""
    low, high = summary.low, summary.high
    return np.where(is_far(low, high), np.clip(0.0, low, high), 0.0)


@dataclass(frozen=True)
class Found:
    """One side of a validated table. ``moments`` is None where the mean was not measured."""

    sizes: Sizes
    summary: Summary
    moments: Moments | None


class _Ledger(dict):
    """Findings by topic. Adding two merges the topics that both have."""

    def __add__(self, other: "_Ledger") -> "_Ledger":
        shared = {topic: add(self[topic], other[topic]) for topic in self.keys() & other.keys()}
        return _Ledger({**self, **other, **shared})


def _faults(chunk: Chunk) -> list[tuple[str, int, int, float]]:
    """Return the role, row, column and value of the first unusable entry of each array."""
    faults = [("X", *fault) for fault in ChunkRows(chunk.X).reduce(first_bad_value)[:1]]
    for role, lowest in (("y", -LARGEST), ("offset", -LARGEST), ("weight", 0.0)):
        values = chunk.vectors.get(role, np.empty(0))
        bad = np.flatnonzero(~((values >= lowest) & (values <= LARGEST)))
        faults += [(role, int(row), 0, float(values[row])) for row in bad[:1]]
    return faults


def _inspect(labels: Labels | None, sides: list[Side], index: int, chunk: Chunk) -> dict:
    found: dict[Any, Any] = {("sizes", "X"): [len(chunk)]}
    if not chunk.is_aligned:
        found["misaligned"], chunk = 1, Chunk(chunk.X, {})
    with np.errstate(all="ignore"):
        faults = _faults(chunk) if len(chunk) else []
        if labels is not None and "labels" in chunk.vectors:
            found["labels"], missing = labels.scan(chunk.vectors["labels"])
            faults += [] if missing is None else [("labels", missing, 0, np.nan)]
        found["faults"] = [(index, *fault) for fault in faults[:1]]
        if faults or (labels is not None and "labels" not in chunk.vectors):
            return found
        for side in sides:
            part = chunk.select(labels, side)
            weight, y = part.vectors.get("weight", 1.0), part.vectors.get("y", 0.0)
            found["rows", side] = [len(part)]
            if len(part) and np.any(weight):
                found["moments", side] = Moments.of(ChunkRows(part.X, weight, y))
    return found


def _note_length(role: str, size: int) -> dict:
    return {("sizes", role): [size]}


def _file_under(number: int, found: dict) -> _Ledger:
    return _Ledger({number: _Ledger(found)})


def _series(table: AlignedTable, *, skip_matrix: bool) -> list[list[Task]]:
    """Return the tasks that inspect the chunks, and those that measure each vector's."""
    inspect = partial(_inspect, table.labels, list(table.sides))
    chunks = table.tasks(table.aligned_roles(), skip_matrix=skip_matrix)
    unmeasured = [role for role, each in table.chunks.items() if role != "X" and not each.sizes]
    return [
        [(partial(inspect, index), task) for index, task in enumerate(chunks)],
        *([(partial(_note_length, r), task) for task in table.length_tasks(r)] for r in unmeasured),
    ]


def _needs_matrix(table: AlignedTable) -> bool:
    return table.averaged or table.labels is not None


def _read(tables: list[AlignedTable], *, again: bool) -> list[_Ledger]:
    # Chunks at the same place in their collections may come from one read, so they share a task.
    places = defaultdict(list)
    for number, table in enumerate(tables):
        for series in _series(table, skip_matrix=again and not _needs_matrix(table)):
            for index, task in enumerate(series):
                places[(index + 0.5) / len(series)].append((partial(_file_under, number), task))
    graph = Graph([source for table in tables for source in table.sources])
    ledgers = graph.total([(add_all, places[place]) for place in sorted(places)])
    return [ledgers[number] for number in range(len(tables))]


def _judge(table: AlignedTable, ledger: _Ledger) -> None:
    """Record the lengths, and raise for the first fault."""
    for role, chunks in table.chunks.items():
        if ("sizes", role) in ledger:
            chunks.sizes = tuple(ledger["sizes", role])
    table.require_equal_lengths()
    # Where a vector's chunks did not line up, its rows are not those of X.
    faults = [f for f in ledger["faults"] if f[1] == "X" or "misaligned" not in ledger]
    for index, role, row, column, value in faults[:1]:
        row += sum(ledger["sizes", "X"][:index])
        if role == "X":
            reject_entry(table.name, table.names, value, f"row {row} (in chunk {index})", column)
        elif role == "labels" and table.labels is not None:
            table.labels.check([], row)
        elif role == "weight" and -LARGEST <= value < 0:
            reject_negative_weight(table.vectors[role][0], row, value)
        reject_value(table.vectors[role][0], value, f"position {row}")
    if not sum(ledger["sizes", "X"]):
        raise InputError(f"{table.name} is empty. It needs at least one row.")


def _conclude(table: AlignedTable, ledger: _Ledger, ranges: Moments | None = None) -> None:
    """Describe each side. ``ranges`` stands in for X if this ledger was made without it."""
    if table.labels is not None:
        table.distinct_labels = list(dict.fromkeys(ledger["labels"]))
        table.labels.check(table.distinct_labels, None)
    found = {}
    for side, name in table.sides.items():
        if ("moments", side) not in ledger:
            reject_zero_weights(table.vectors["weight"][0], name)
        sizes, moments = tuple(ledger["rows", side]), ledger["moments", side]
        chain = moments.summary.longest_sum + _MERGING * len(sizes)
        summary = replace(moments.summary, n_rows=sum(sizes), longest_sum=chain)
        if ranges is not None:
            of_x = ranges.summary
            chain = max(chain, of_x.longest_sum + _MERGING * len(sizes))
            summary = replace(summary, low=of_x.low, high=of_x.high, squares=of_x.squares)
            summary, moments = (
                replace(summary, longest_row=of_x.longest_row, longest_sum=chain),
                None,
            )
        found[side] = Found(sizes, summary, moments)
    table.found = found


def survey(table: AlignedTable, meter: Meter) -> None:
    """Validate a table and its companions in one pass, unless that has been done.

    A vector that lines up with X only once the lengths are known takes a second look.
    """
    if table.found:
        return
    tables = [each for each in table.companions if not each.found]
    complete = [len(each.aligned_roles()) == len(each.vectors) for each in tables]
    meter.passes += 1
    waiting = []
    for each, whole, ledger in zip(tables, complete, _read(tables, again=False), strict=True):
        _judge(each, ledger)
        if whole and "misaligned" not in ledger:
            _conclude(each, ledger)
        else:
            waiting.append((each, None if _needs_matrix(each) else ledger.get(("moments", None))))
    if not waiting:
        return
    tables = [each for each, _ in waiting]
    meter.passes += any(_needs_matrix(each) or each.vectors_share_source() for each in tables)
    for (each, ranges), ledger in zip(waiting, _read(tables, again=True), strict=True):
        if "misaligned" in ledger:
            raise InputError(
                f"The chunks of {each.name} changed length between two reads. The data must be "
                "the same on every read: persist it, or write it to disk first."
            )
        _judge(each, ledger)
        _conclude(each, ledger, ranges)
