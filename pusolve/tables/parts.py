"""Parse one piece of the training data: its features, and its label or target and weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.tables import labels
from pusolve.tables.columns import Column, Number
from pusolve.tables.files.parquet import Piece
from pusolve.tables.table import Note, Table, quote
from pusolve.tables.values import FILLING, REMEDY, Values, read_values, usable_rows


@dataclass(frozen=True)
class Outcome:
    """The columns that are not features, by their names in the file."""

    label: str | None = None
    target: str | None = None
    weight: str | None = None
    positive: tuple[str, ...] = ()
    blank_is_missing: bool = False
    numbers: tuple[Number, ...] = ()  # How to parse the target and the weight.

    @property
    def reserved(self) -> list[str]:
        return [name for name in (self.label, self.target, self.weight) if name is not None]


@dataclass(frozen=True)
class Part:
    """The usable rows of a piece. ``table`` says where they are, and holds no cells."""

    table: Table
    values: Values
    y: np.ndarray
    weight: np.ndarray | None

    def take(self, keep: Any) -> "Part":
        values = {name: column[keep] for name, column in self.values.items()}
        weight = None if self.weight is None else self.weight[keep]
        return Part(self.table.take(keep), values, self.y[keep], weight)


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
        given, unknown = read_values(table, outcome.numbers)
        remedy = "Correct the file, or give --missing drop to leave such rows out."
        y = given[outcome.target] if outcome.target else np.full(len(table), self.all_positive)
        if outcome.label is not None:
            texts = labels.read_labels(table, outcome.label)
            y = texts.isin(outcome.positive)
            if outcome.blank_is_missing and (blank := texts == labels.BLANK).any():
                unknown[outcome.label] = np.flatnonzero(blank)
                remedy += f" With --positive {outcome.positive[0]}, a blank label means unlabeled."
        weight = given[outcome.weight] if outcome.weight else None
        if weight is not None and (weight < 0).any():
            where = f"{table.where(int(np.argmax(weight < 0)))}, column {quote(outcome.weight)}"
            raise InputError(f"{table.source}, {where}: a weight cannot be negative.")
        values, faults = read_values(table, self.columns)
        if self.missing in FILLING:
            usable_rows(table, faults, self.missing, note, remedy)
            keep = usable_rows(table, unknown, "drop", note, remedy)
        else:
            if faults:
                remedy = f"{REMEDY} --categorical or --ignore deals with a whole column."
            keep = usable_rows(table, unknown | faults, self.missing, note, remedy)
        return Part(replace(table, frame=table.frame[[]]), values, y, weight).take(keep)
