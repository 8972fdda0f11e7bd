"""Parse one piece of the training data: its features, and its label or target and weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.tables import labels
from pusolve.tables.columns import Category, Column, Number
from pusolve.tables.files.parquet import Piece
from pusolve.tables.known import Listed
from pusolve.tables.table import Note, Table, quote
from pusolve.tables.values import REMEDY, Faults, Values, read_values, usable_rows


@dataclass(frozen=True)
class Outcome:
    """The columns that are not features, by their names in the file."""

    label: str | None = None
    target: str | None = None
    weight: str | None = None
    positive: tuple[str, ...] = ()
    blank_is_missing: bool = False
    cased: bool = False
    listed: Listed | None = None  # The positives, where a file names them and no label does.
    numbers: tuple[Number, ...] = ()  # How to parse the target, the weight and the offset.
    offset: str | None = None
    classes: Category | None = None  # Those of a target that is no number. y is a place among them.

    @property
    def reserved(self) -> list[str]:
        listed = self.listed.names if self.listed else ()
        names = self.label, self.target, self.weight, self.offset, *listed
        return [name for name in names if name is not None]

    def read(self, table: Table) -> tuple[Any, Any, Any, Faults]:
        """The target or which rows are positive, the weights, the offsets, and unusable cells."""
        given, unknown = read_values(table, self.numbers)
        y = self.listed.find(table) if self.listed else given.get(self.target or "")
        if self.label is not None:
            texts = labels.read_labels(table, self.label, self.cased)
            y = texts.isin(self.positive)
            if self.blank_is_missing and (blank := texts == labels.BLANK).any():
                unknown[self.label] = np.flatnonzero(blank)
        if self.classes is not None:
            ((name, texts),) = read_values(table, [self.classes])[0].items()
            y = self.classes.codes(texts, table.decimal)
            for row in np.flatnonzero((y < 0) & (texts.codes >= 0))[:1]:
                where = f"{table.source}, {table.where(row)}, column {quote(name)}"
                raise InputError(f"{where}: {quote(texts[row])} is none of the model's classes.")
            unknown |= {name: np.flatnonzero(y < 0)} if (y < 0).any() else {}
        weight = given.get(self.weight or "")
        if weight is not None and (weight < 0).any():
            where = f"{table.where(int(np.argmax(weight < 0)))}, column {quote(self.weight)}"
            raise InputError(f"{table.source}, {where}: a weight cannot be negative.")
        return y, weight, given.get(self.offset or ""), unknown


@dataclass(frozen=True)
class Part:
    """The usable rows of a piece. ``table`` says where they are, and holds no cells."""

    table: Table
    values: Values
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None

    def take(self, keep: Any) -> "Part":
        values = {name: column[keep] for name, column in self.values.items()}
        weight, offset = (None if x is None else x[keep] for x in (self.weight, self.offset))
        return Part(self.table.take(keep), values, self.y[keep], weight, offset)


@dataclass(frozen=True)
class Job:
    """A piece, and how to parse it."""

    piece: Table | Piece
    number: int
    all_positive: bool  # It comes from --positives.
    columns: Sequence[Column]
    outcome: Outcome
    missing: str

    def parse(self, note: Note) -> Part:
        """Apply --missing as well. A label, target or weight is never imputed."""
        outcome = self.outcome
        table = self.piece.read([*(column.name for column in self.columns), *outcome.reserved])
        y, weight, offset, unknown = outcome.read(table)
        y = np.full(len(table), self.all_positive) if y is None else y
        values, faults = read_values(table, self.columns)
        remedy = "Correct the file, or give --missing drop to leave such rows out."
        if faults:
            remedy = f"{REMEDY} --categorical or --ignore deals with a whole column."
        if outcome.label in unknown:
            remedy += f" With --positive {outcome.positive[0]}, a blank label means unlabeled."
        keep = usable_rows(table, faults, self.missing, note, remedy, unknown)
        return Part(replace(table, frame=table.frame[[]]), values, y, weight, offset).take(keep)
