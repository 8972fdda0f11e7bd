"""From files, or folders of Parquet files, to the rows to learn from.

A file is one piece, which stays in memory. Of a folder only counts, category levels and a random
sample reach this process, and the whole becomes lazy Dask arrays.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.parts import Job, Outcome, Part
from pusolve.errors import InputError
from pusolve.rows.columns import dense
from pusolve.rows.matrices import stack_rows
from pusolve.tables import labels, sampling
from pusolve.tables.cells import is_missing, is_numeric_dtype, looks_numeric
from pusolve.tables.cluster import Workers, task
from pusolve.tables.columns import Category, Column, Number, Text
from pusolve.tables.encoding import Encoder, first_index_unknown
from pusolve.tables.files.read import Source
from pusolve.tables.known import listed_rows
from pusolve.tables.roles import Roles, choose_columns, number_column, shared_columns
from pusolve.tables.table import (
    Note,
    ReadOptions,
    Table,
    listing,
    name_key,
    name_keys,
    quote,
    silent,
)
from pusolve.tables.values import read_values

# What each column of a folder is for is told from this many rows.
_FIRST_ROWS = 5000
_WIDE = 100_000
_MOST_CLASSES = 200


@dataclass(frozen=True)
class Request:
    """What to learn from which columns, as the user named them."""

    label: str | None = None
    positive: str | None = None
    target: str | None = None
    weight: str | None = None
    roles: Roles = field(default_factory=Roles)
    missing: str = "error"
    seed: int = 0
    # Whether to leave out the empty columns of a very wide sparse matrix. Their coefficients are
    # exactly 0, but hashed indices leave millions, and each would be carried through every solve.
    narrow: bool = False
    # Further lists of columns, by flag. A misspelt one is better found before the fit than after.
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)
    offset: str | None = None
    # Whether the target holds classes, or which ones. None leaves it to the cells.
    classes: bool | tuple[str, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """Encoded features, with ``y`` the target or whether each row is a labelled positive."""

    X: Any
    y: Any
    weight: Any
    encoder: Encoder
    outcome: Outcome
    n_dropped: int
    n_positive: int
    offset: Any = None

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def is_pu(self) -> bool:
        return self.outcome.target is None

    def pu_rows(self, sampling: str) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows in P and in U."""
        return self.y, np.ones_like(self.y) if sampling == "one-sample" else ~self.y


def glimpse(pieces: Sequence[Any], source: str) -> Table:
    """The first rows and some from further on, by which to tell what each column is."""
    tables: list[Table] = []
    for piece in pieces:
        tables.append(piece.read(most=_FIRST_ROWS))
        if sum(map(len, tables)) >= _FIRST_ROWS:
            break
    rest = pieces[len(tables) :]
    tables += [piece.read(most=200) for piece in rest[:: -(len(rest) // 8 + 1)]]
    first = tables[0]
    if len(tables) == 1:
        return first
    frames = [t.frame.rename(columns=lambda name: first.find(name) or name) for t in tables]
    return replace(first, source=source, frame=pd.concat(frames, ignore_index=True))


def _outcome(request: Request, table: Table, *, paired: bool) -> Outcome:
    """Resolve the flags that name columns. Which labels are positive is settled later."""
    label = request.label
    if not paired and label is None and request.target is None:
        if table.sparse is None or table.lines is None or not table.names:
            raise InputError(
                "Say what to learn: --label COL for the column that marks the known positives, "
                f"or fit's --target COL. {table.source} has: {listing(table.names, 30)}."
            )
        (label,) = table.names
    given = {"--label": label, "--target": request.target, "--weight": request.weight}
    given["--offset"] = request.offset
    names = [x if x is None else table.require(x, flag) for flag, x in given.items()]
    label, target, weight, offset = names
    for role, name in ("weight", weight), ("offset", offset):
        if name is not None and names.count(name) > 1:
            raise InputError(f"{quote(name)} cannot be the {role} as well as the label or target.")
    has_classes = request.classes
    if target and has_classes is None:
        seen = [cell for cell in table.frame[target].iloc[:_FIRST_ROWS] if not is_missing(cell)]
        has_classes = not is_numeric_dtype(table.frame[target]) and 2 * sum(
            map(looks_numeric, seen)
        ) < len(seen)
    plain = table.named(request.roles.numeric, "--numeric") if table.sparse is None else ()
    measured = filter(None, (None if has_classes else target, weight, offset))
    numbers = tuple(number_column(table, x, x in plain) for x in measured)
    classes = Category(target, (), "") if target and has_classes else None
    if classes and isinstance(has_classes, tuple):
        classes = Category(classes.name, has_classes, has_classes[0])
    return Outcome(label, target, weight, numbers=numbers, offset=offset, classes=classes)


def _count_classes(column: Category, piece: Any, note: Note) -> Counter:
    return column.tally(read_values(piece.read([column.name]), [column])[0][column.name])


def _learn_classes(
    column: Category, pieces: Sequence[Any], workers: Workers, note: Note
) -> Category:
    counts = sum(workers.map(partial(_count_classes, column), pieces), Counter[str]())
    most = min(max(counts.total() // 2, 20), _MOST_CLASSES)
    found = column.learned([counts], note)[0] if len(counts) <= 2 * most else None
    if found is None or not 2 <= len(found.levels) <= most:
        raise InputError(
            f"The target {quote(column.name)} has {len(counts):,} distinct value(s), such as "
            f"{listing(counts, 3)}, but as classes it needs 2 to {most}. A regression needs plain "
            "numbers there, and a --loss such as squared, or binomial for shares."
        )
    if lone := [level for level in found.levels if counts[level] == 1]:
        note(f"In {quote(column.name)}, a class has one row, as a slip would: {listing(lone)}.")
    return found


def _sparse_encoder(tables: Sequence[Table], roles: Roles) -> Encoder:
    if any(table.sparse is None for table in tables):
        raise InputError("One file is sparse and the other is not. Save both in the same format.")
    if roles.features or roles.ignore or roles.categorical:
        raise InputError(
            f"{tables[-1].source} is a sparse matrix without column names, so --features, "
            "--ignore and --categorical do not apply."
        )
    first = None if any(x.lines is None for x in tables) else min(x.first_index for x in tables)
    widths = [x.sparse.shape[1] for x in tables]
    if first == 0 and len(set(widths)) == 1 and any(x.first_index for x in tables):
        raise first_index_unknown(max(tables, key=lambda table: table.first_index))
    width = max(n + (first == 0) * x.first_index for n, x in zip(widths, tables, strict=True))
    if not width:
        raise InputError(f"{tables[0].source} has no features.")
    return Encoder(sparse_width=width, first_index=first)


def _pieces(
    source: Source, request: Request, options: ReadOptions, texts: Sequence[str]
) -> tuple[Sequence[Any], Table]:
    """The pieces of a source, and a glimpse of them. The columns ``texts`` keep their spelling."""
    keys = name_keys([*request.roles.categorical, *texts])
    expected = tuple(filter(None, (request.label, request.target, request.weight, request.offset)))
    options = replace(options, expected=expected, as_text=lambda x: name_key(x) in keys)
    pieces = source.pieces(options)
    return pieces, glimpse(pieces, source.name)


def _survey_piece(sampler: sampling.Sampler | None, job: Job, note: Note) -> tuple[Any, ...]:
    part = job.parse(note)
    tallies = {column.name: column.tally(part.values[column.name]) for column in job.columns}
    kept = part if sampler is None else part.take(sampler.draw(part.y, job.number))
    return job.all_positive, tallies, len(part.y), int(np.count_nonzero(part.y)), kept


def _survey(
    jobs: Sequence[Job], sampler: sampling.Sampler, workers: Workers
) -> tuple[dict[str, list[Counter]], list[Part], list[int], int]:
    """Each column's tally in the two files, the parts, their full sizes, and the positives."""
    tallies = {column.name: [Counter[str](), Counter[str]()] for column in jobs[0].columns}
    parts, sizes, n_positive = [], [], 0
    survey = partial(_survey_piece, sampler if workers.threads else None)
    for all_positive, tallied, size, positives, part in workers.map(survey, jobs):
        for name, more in tallied.items():
            tallies[name][0 if all_positive else 1].update(more)
        parts.append(part)
        sizes.append(size)
        n_positive += positives
    if not any(sizes) or (jobs[0].outcome.target is None and n_positive in (0, sum(sizes))):
        which = "" if not any(sizes) else "unlabeled " if n_positive else "positive "
        raise InputError(
            f"No {which}row is left after dropping. Give --missing impute, or --ignore the "
            "columns with most missing cells."
        )
    return tallies, parts, sizes, n_positive


def _encode(encoder: Encoder, job: Job) -> tuple[Any, ...]:
    part = job.parse(silent)
    return dense(encoder.matrix(part.table, part.values, silent)), part.y, part.weight, part.offset


def _lazy(sample: Dataset, jobs: Sequence[Job], sizes: Sequence[int]) -> dict[str, Any]:
    """The arrays of all the rows, which are like those of the sample."""
    import dask.array as da

    blocks = [task(partial(_encode, sample.encoder), job) for job in jobs]

    def joined(position: int, like: Any) -> Any:
        pieces = [(block[position], n) for block, n in zip(blocks, sizes, strict=True) if n]
        return da.concatenate(
            [da.from_delayed(x, (n, *like.shape[1:]), like.dtype) for x, n in pieces]
        )

    likes = {name: getattr(sample, name) for name in ("X", "y", "weight", "offset")}
    return {name: x if x is None else joined(k, x) for k, (name, x) in enumerate(likes.items())}


def load_dataset(
    sources: Sequence[Source],
    request: Request,
    options: ReadOptions,
    workers: Workers,
    encoder: Encoder | None = None,
) -> tuple[Dataset, Dataset]:
    """Return all the rows, and a random sample in memory, which is all of them if they are few.

    ``sources`` is one table, or the positives and then the unlabeled rows. A given ``encoder``,
    from a saved model, replaces a learned one.
    """
    note, roles, listed = options.note, request.roles, None
    texts = [x.name for x in encoder.columns if type(x) is not Number] if encoder else []
    read = [_pieces(sources[-1], request, options, texts)]
    if len(sources) == 2:
        main, match = read[0][1], request.others.get("--match", ())
        features = [x.name for x in encoder.columns] if encoder else roles.features
        if listed := listed_rows(sources[0], options, main, match, name_keys(features)):
            read = [_pieces(sources[1], request, options, [*texts, *listed.names])]
        else:  # A category of the unlabeled rows may hold only numbers among the few positives.
            texts += [x for x in main.names if not is_numeric_dtype(main.frame[x])]
            read.insert(0, _pieces(sources[0], request, options, texts))
    pieces, tables = zip(*read, strict=True)
    main, n_read = tables[-1], sum(len(piece) for each in pieces for piece in each)

    for flag, lists in request.others.items():
        main.named([x for x in lists if x != "*"], flag)
    outcome = replace(_outcome(request, main, paired=len(sources) == 2), listed=listed)
    paired = len(tables) == 2
    n_positive = sum(map(len, pieces[0])) if paired else 0
    if listed is not None:
        n_positive = listed.count(pieces[0], sources, workers)
    elif outcome.label is not None:
        counted = workers.map(partial(labels.count_labels, outcome.label), pieces[0])
        fields, n_positive = labels.positives(outcome.label, counted, request.positive, note)
        outcome = replace(outcome, **fields)
    elif outcome.classes and not outcome.classes.levels:
        outcome = replace(
            outcome, classes=_learn_classes(outcome.classes, pieces[0], workers, note)
        )
    if encoder is None and any(table.sparse is not None for table in tables):
        encoder = _sparse_encoder(tables, roles)
    columns: Sequence[Column]
    if encoder is not None:
        columns = encoder.columns_for(main)
    else:
        columns = choose_columns(main, roles, outcome.reserved, note)
        columns = shared_columns(columns, tables[0], main, note) if paired else columns

    marked = [(piece, each is not pieces[-1]) for each in pieces for piece in each]
    jobs = [Job(x, i, pos, columns, outcome, request.missing) for i, (x, pos) in enumerate(marked)]
    streamed = workers.threads > 0
    sampler = sampling.Sampler.of(n_read, n_positive, len(columns) if streamed else 1, request.seed)
    tallies, parts, sizes, n_positive = _survey(jobs, sampler, workers)
    n_rows = sum(sizes)
    if encoder is None:
        encoder = Encoder.learn(columns, tallies, n_rows, request.missing, note)

    X = stack_rows([encoder.matrix(x.table, x.values, silent if streamed else note) for x in parts])
    if request.narrow and (encoder.sparse_width or 0) > _WIDE:
        used = np.unique(X.indices)
        encoder = replace(encoder, occupied=used) if 0 < 2 * len(used) < X.shape[1] else encoder
        X = encoder.narrowed(X)
    y = np.concatenate([part.y for part in parts])
    weight = np.concatenate([x.weight for x in parts]) if outcome.weight else None
    offset = np.concatenate([x.offset for x in parts]) if outcome.offset else None
    data = sample = Dataset(X, y, weight, encoder, outcome, n_read - n_rows, n_positive, offset)
    if streamed:
        worded = any(isinstance(column, Text) for column in encoder.columns)
        sample = data if worded else replace(data, X=dense(X))
        data = replace(data, **_lazy(data, jobs, sizes))
    elif n_rows > 2 * sampling.ROWS:
        rows = np.flatnonzero(sampler.draw(y))
        weight, offset = (None if x is None else x[rows] for x in (weight, offset))
        sample = replace(data, X=X[rows], y=y[rows], weight=weight, offset=offset)
    else:
        return data, data
    weight = sampler.weights(sample.y, sample.weight)
    return data, replace(sample, weight=weight, n_positive=int(np.count_nonzero(sample.y)))
