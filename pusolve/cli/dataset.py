"""From a command's flags to the rows that it learns from."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pusolve.cli.features import labels
from pusolve.cli.features.encoding import Encoder, tally
from pusolve.cli.features.roles import Roles, choose_columns, named_columns
from pusolve.cli.features.values import Column, Values, read_values, rows_to_keep
from pusolve.cli.files import read
from pusolve.cli.files.source import source_name
from pusolve.cli.files.table import Note, ReadOptions, Table, listing, quote
from pusolve.errors import InputError

_REMEDY = (
    "Correct the file, or give --missing drop to leave such rows out, or --missing impute to fill "
    "such cells. --categorical or --ignore deals with a whole column."
)


@dataclass(frozen=True)
class Outcome:
    """The columns that are not features, by their names in the file."""

    label: str | None = None
    positive: tuple[str, ...] = ()
    blank_is_missing: bool = False
    target: str | None = None
    weight: str | None = None

    @property
    def reserved(self) -> list[str]:
        return [name for name in (self.label, self.target, self.weight) if name is not None]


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

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def task(self) -> str:
        return "pu" if self.outcome.target is None else "ridge"

    @property
    def total_weight(self) -> float:
        return float(self.n_rows if self.weight is None else self.weight.sum())

    def pu_rows(self, sampling: str) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows in P and in U."""
        return self.y, np.ones_like(self.y) if sampling == "one-sample" else ~self.y


@dataclass(frozen=True)
class Part:
    """The usable rows of one table, parsed."""

    table: Table
    values: Values
    y: np.ndarray
    weight: np.ndarray | None

    def take(self, keep: np.ndarray) -> "Part":
        values = {name: column[keep] for name, column in self.values.items()}
        weight = None if self.weight is None else self.weight[keep]
        return Part(self.table.take(keep), values, self.y[keep], weight)


def read_options(args: Namespace, note: Note, expected: Sequence[str | None]) -> ReadOptions:
    names = ("separator", "decimal", "encoding", "header_row", "sheet", "variable")
    given = {name: getattr(args, name) for name in names}
    return ReadOptions(note, **given, expected=tuple(filter(None, expected)))


def input_paths(args: Namespace) -> list[str]:
    """The one table, or the positives and then the unlabeled rows."""
    pair = [args.positives, args.unlabeled]
    if args.label is not None and args.target is not None:
        raise InputError("Give --label for PU learning or --target for ridge, not both.")
    if pair == [None, None]:
        if args.data is None:
            raise InputError("Give a DATA file, or --positives FILE and --unlabeled FILE.")
        return [args.data]
    if None in pair:
        hint = " --positive (no s) names the positives' label." if args.label else ""
        raise InputError(f"--positives FILE and --unlabeled FILE go together.{hint}")
    if any(given is not None for given in (args.data, args.label, args.target, args.positive)):
        raise InputError(
            "--positives and --unlabeled stand in for DATA, --label and --target. Give one form "
            "or the other; --ignore leaves a label column out."
        )
    if pair[0] == pair[1]:
        raise InputError("--positives and --unlabeled must be different files.")
    return pair


def require_file(path: str) -> None:
    if Path(path).is_dir():
        raise InputError(
            f"{path} is a folder. Only fit and predict stream a folder of Parquet files; this "
            "command needs one file."
        )


def _read_tables(args: Namespace, note: Note) -> list[Table]:
    options = read_options(args, note, [args.label, args.target, args.weight])
    paths = input_paths(args)
    for path in paths:
        require_file(path)
    if len(paths) == 2:
        return [read.read_table(path, options) for path in paths]
    source, (kind, data) = source_name(paths[0]), read.open_file(paths[0])
    if kind in ("NumPy", "MATLAB") and not (args.label or args.target or args.variable):
        samples, found = ("X_pos", "X_unl"), read.load_variables(source, kind, data)
        if "formula" in found:
            note(f"The settings stored in {source} are not used: the flags set the problem.")
        if set(samples) <= set(found):
            return [
                read.parse_table(f"{source} ({x})", kind, data, replace(options, variable=x))
                for x in samples
            ]
    return [read.parse_table(source, kind, data, options)]


def find_outcome(args: Namespace, table: Table, *, paired: bool) -> Outcome:
    """Resolve the flags that name columns. Which labels are positive is settled later."""
    label = args.label
    if not paired and label is None and args.target is None:
        if table.sparse is None or table.lines is None or not table.names:
            raise InputError(
                "Say what to learn: --label COL for the column that marks the known positives, or "
                f"--target COL for ridge. {table.source} has: {listing(table.names, 30)}."
            )
        (label,) = table.names
    label, target, weight = (
        None if name is None else table.require(name, flag)
        for name, flag in [(label, "--label"), (args.target, "--target"), (args.weight, "--weight")]
    )
    if weight is not None and weight in (label, target):
        raise InputError(f"{quote(weight)} cannot be the weight as well as the label or target.")
    return Outcome(label=label, target=target, weight=weight)


def feature_columns(
    args: Namespace, table: Table, outcome: Outcome, note: Note
) -> tuple[Column, ...]:
    roles = Roles(*map(tuple, (args.features, args.ignore, args.categorical, args.numeric)))
    if table.sparse is None:
        return choose_columns(table, roles, outcome.reserved, note)
    if roles != Roles():
        raise InputError(
            f"{table.source} is a sparse matrix without column names, so --features, --ignore, "
            "--categorical and --numeric do not apply."
        )
    return ()


def parse_part(
    table: Table,
    columns: Sequence[Column],
    outcome: Outcome,
    policy: str,
    note: Note,
    *,
    all_positive: bool = False,
    texts: Any = None,
) -> Part:
    """Parse features and outcome, and apply --missing. An outcome is never imputed.

    ``texts`` is the label column, if it has been read already.
    """
    numbers = [Column(name) for name in (outcome.target, outcome.weight) if name is not None]
    given, unknown = read_values(table, numbers)
    remedy = "Correct the file, or give --missing drop to leave such rows out."
    y = np.full(len(table), all_positive) if outcome.target is None else given[outcome.target]
    if outcome.label is not None:
        if texts is None:
            texts = labels.read_labels(table, table.require(outcome.label, "--label"))
        y = labels.marked(texts, outcome.positive)
        if outcome.blank_is_missing and (blank := labels.marked(texts, [labels.BLANK])).any():
            unknown[outcome.label] = np.flatnonzero(blank)
            remedy += f" With --positive {outcome.positive[0]}, a blank label means unlabeled."
    values, faults = read_values(table, columns)
    weight = None if outcome.weight is None else given[outcome.weight]
    if weight is not None and (weight < 0).any():
        where = f"{table.source}, {table.where(int(np.argmax(weight < 0)))}"
        raise InputError(f"{where}, column {quote(outcome.weight)}: a weight cannot be negative.")
    if policy == "impute":
        rows_to_keep(table, faults, policy, note, remedy=_REMEDY)
        keep = rows_to_keep(table, unknown, "drop", note, remedy=remedy)
    else:
        remedy = _REMEDY if faults else remedy
        keep = rows_to_keep(table, unknown | faults, policy, note, remedy=remedy)
    part = Part(table, values, y, weight)
    return part if keep is None else part.take(keep)


def shared_columns(
    columns: Sequence[Column], pos: Table, unl: Table, note: Note
) -> tuple[Column, ...]:
    """Drop what would tell the two files apart by itself, as a label column left in them does."""
    telling = []
    for column in columns:
        name = pos.find(column.name)
        if name is not None and unl.matrix_columns is None and min(len(pos), len(unl)) > 4:
            own, other = pos.frame[name], unl.frame[column.name]
            constant = own.nunique() == 1 and other.nunique() == 1
            if constant and own.iloc[0] != other.iloc[0]:
                telling.append(column.name)
    if telling:
        note(f"Not used as features, having one value in each file: {listing(telling)}.")
    if alone := [name for name in pos.names if unl.find(name) is None and pos.sparse is None]:
        note(f"Not used as features, being only in {pos.source}: {listing(alone)}.")
    return tuple(column for column in columns if column.name not in telling)


def _sparse_encoder(tables: Sequence[Table]) -> Encoder:
    if any(table.sparse is None for table in tables):
        raise InputError("One file is sparse and the other is not. Save both in the same format.")
    first = min(table.first_index for table in tables)
    width = max(table.sparse.shape[1] + table.first_index for table in tables) - first
    if not width:
        raise InputError(f"{tables[0].source} has no features.")
    return Encoder(sparse_width=width, first_index=first)


def check_counts(task: str, n_rows: int, n_positive: int) -> None:
    """For when dropping rows has left too few."""
    if not n_rows or (task == "pu" and n_positive in (0, n_rows)):
        which = "" if not n_rows else "unlabeled " if n_positive else "positive "
        raise InputError(
            f"No {which}row is left after dropping. Give --missing impute, or --ignore the "
            "columns with most missing cells."
        )


def stacked(blocks: Sequence[Any]) -> Any:
    from scipy import sparse

    if len(blocks) == 1:
        return blocks[0]
    dense = not sparse.issparse(blocks[0])
    return np.concatenate(blocks) if dense else sparse.vstack(blocks, format="csr")


def load_dataset(args: Namespace, note: Note, encoder: Encoder | None = None) -> Dataset:
    """Read the data into memory. A given encoder, from a saved model, replaces a learned one."""
    tables = _read_tables(args, note)
    main, paired = tables[-1], len(tables) == 2
    outcome = find_outcome(args, main, paired=paired)
    texts = None
    if outcome.label is not None:
        texts = labels.read_labels(main, outcome.label)
        counts = labels.count_labels(texts)
        positive, doubt = labels.positive_labels(outcome.label, counts, args.positive, note)
        outcome = replace(outcome, positive=positive, blank_is_missing=doubt)
    if encoder is None and any(table.sparse is not None for table in tables):
        encoder = _sparse_encoder(tables)
        feature_columns(args, main, outcome, note)
    columns = encoder.columns_for(main) if encoder else feature_columns(args, main, outcome, note)
    if paired and encoder is None:
        columns = shared_columns(columns, tables[0], main, note)
    policy = args.missing or "error"
    parts = [
        parse_part(
            table, columns, outcome, policy, note, all_positive=table is not main, texts=texts
        )
        for table in tables
    ]
    y = stacked([part.y for part in parts])
    n_positive = int(np.count_nonzero(y))
    check_counts("ridge" if outcome.target else "pu", len(y), n_positive)
    if encoder is None:
        exact = named_columns(main, tuple(args.categorical), "--categorical")
        encoder = Encoder.learn(columns, tally(part.values for part in parts), exact, note)
    X = stacked([encoder.matrix(part.table, part.values, note) for part in parts])
    weight = None if outcome.weight is None else stacked([part.weight for part in parts])
    return Dataset(X, y, weight, encoder, outcome, sum(map(len, tables)) - len(y), n_positive)
