"""A folder as a data set whose matrices are lazy Dask arrays.

Only counts, category levels and a random sample reach this process.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.console import Console
from pusolve.cli.dataset import (
    Dataset,
    Outcome,
    Part,
    check_counts,
    feature_columns,
    find_outcome,
    input_paths,
    parse_part,
    read_options,
    shared_columns,
    stacked,
)
from pusolve.cli.features import labels
from pusolve.cli.features.encoding import Encoder, Tally, tally
from pusolve.cli.features.roles import named_columns
from pusolve.cli.features.values import Column
from pusolve.cli.files.table import Note, Table
from pusolve.cli.sampling import SampleRates
from pusolve.cli.stream.cluster import in_order, task
from pusolve.cli.stream.pieces import Piece, list_pieces

_FIRST_ROWS = 5000


@dataclass(frozen=True)
class _Job:
    """One piece, and how to parse it."""

    piece: Piece
    number: int
    all_positive: bool
    columns: Sequence[Column]
    outcome: Outcome
    missing: str

    def parse(self, note: Note) -> Part:
        table = self.piece.read([*(c.name for c in self.columns), *self.outcome.reserved])
        return parse_part(
            table, self.columns, self.outcome, self.missing, note, all_positive=self.all_positive
        )


def _glimpse(pieces: Sequence[Piece], source: str) -> Table:
    """The first rows and some from further on, by which to tell what each column is."""
    tables: list[Table] = []
    for piece in pieces:
        tables.append(piece.read(most=_FIRST_ROWS))
        if sum(map(len, tables)) >= _FIRST_ROWS:
            break
    rest = pieces[len(tables) :]
    tables += [piece.read(most=200) for piece in rest[:: -(len(rest) // 8 + 1)]]
    first = tables[0]
    frames = [t.frame.rename(columns=lambda name: first.find(name) or name) for t in tables]
    return replace(first, source=source, frame=pd.concat(frames, ignore_index=True))


def _count_labels(name: str, piece: Piece, note: Note) -> Counter:
    table = piece.read([name])
    return labels.count_labels(labels.read_labels(table, table.require(name, "--label")))


def _survey(rates: SampleRates, job: _Job, note: Note) -> tuple[Tally, int, int, Part]:
    part = job.parse(note)
    sample = part.take(rates.draw(part.y, job.number))
    # The sample's values are parsed, so its raw cells need not travel.
    sample = replace(sample, table=replace(sample.table, frame=sample.table.frame[[]]))
    return tally([part.values]), len(part.y), int(np.count_nonzero(part.y)), sample


def _silent(text: str) -> None:
    """The survey has said it all."""


def _encode(encoder: Encoder, job: _Job) -> tuple[np.ndarray, np.ndarray, Any]:
    part = job.parse(_silent)
    return encoder.matrix(part.table, part.values, _silent, dense=True), part.y, part.weight


def _lazy(
    jobs: Sequence[_Job], sizes: Sequence[int], encoder: Encoder, outcome: Outcome
) -> tuple[Any, Any, Any]:
    import dask.array as da

    blocks = [(task(partial(_encode, encoder), job), n) for job, n in zip(jobs, sizes, strict=True)]

    def joined(position: int, dtype: type, *width: int) -> Any:
        return da.concatenate(
            [da.from_delayed(block[position], (n, *width), dtype) for block, n in blocks if n]
        )

    weight = None if outcome.weight is None else joined(2, float)
    return joined(0, float, encoder.width), joined(1, float if outcome.target else bool), weight


def stream_dataset(args: Namespace, console: Console, threads: int) -> tuple[Dataset, Dataset]:
    """The whole data, lazy, and a random sample of it in memory."""
    note, paths = console.note, input_paths(args)
    options = read_options(args, note, [args.label, args.target, args.weight])
    sources = [list_pieces(path, options) for path in paths]
    main, paired = _glimpse(sources[-1], paths[-1]), len(paths) == 2
    outcome = find_outcome(args, main, paired=paired)
    columns = feature_columns(args, main, outcome, note)
    n_read = sum(piece.n_rows for pieces in sources for piece in pieces)
    n_positive = sum(piece.n_rows for piece in sources[0]) if paired else 0
    if paired:
        columns = shared_columns(columns, _glimpse(sources[0], paths[0]), main, note)

    def each(what: str, function: Callable[..., Any], items: Sequence[Any]) -> Any:
        with console.working(what) as detail:
            yield from in_order(function, items, threads, note, detail)

    if outcome.label is not None:
        counts: Counter = Counter()
        for more in each("counting labels", partial(_count_labels, outcome.label), sources[0]):
            counts.update(more)
            if len(counts) > 1000 and args.positive is None:
                break  # These are not labels, and the next step says so.
        positive, doubt = labels.positive_labels(outcome.label, counts, args.positive, note)
        outcome = replace(outcome, positive=positive, blank_is_missing=doubt)
        n_positive = sum(counts[text] for text in positive)

    missing = args.missing or "error"
    marked = [(piece, pieces is not sources[-1]) for pieces in sources for piece in pieces]
    jobs = [_Job(p, i, pos, columns, outcome, missing) for i, (p, pos) in enumerate(marked)]
    task_name = "ridge" if outcome.target else "pu"
    rates = SampleRates.of(task_name, n_read, n_positive, len(columns), args.seed)
    total: Tally = {column.name: Counter() for column in columns}
    sizes, samples, n_positive = [], [], 0
    for tallied, size, positives, sample in each("reading", partial(_survey, rates), jobs):
        for name, more in tallied.items():
            total[name].update(more)
        sizes.append(size)
        samples.append(sample)
        n_positive += positives
    check_counts(task_name, sum(sizes), n_positive)
    exact = named_columns(main, tuple(args.categorical), "--categorical")
    encoder = Encoder.learn(columns, total, exact, note)

    X, y, weight = _lazy(jobs, sizes, encoder, outcome)
    data = Dataset(X, y, weight, encoder, outcome, n_read - sum(sizes), n_positive)
    X = stacked([encoder.matrix(s.table, s.values, _silent, dense=True) for s in samples])
    weight = None if weight is None else stacked([s.weight for s in samples])
    return data, rates.sample_of(data, X, stacked([s.y for s in samples]), weight)
