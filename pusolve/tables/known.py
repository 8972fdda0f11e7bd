"""Find the rows that a file of positives names by their identifiers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.cluster import Workers
from pusolve.tables.files.read import Source
from pusolve.tables.roles import identifiers, is_left_out
from pusolve.tables.table import Note, ReadOptions, Table, listing, name_key, silent


@dataclass(frozen=True)
class Listed:
    """What the known positives hold in the columns ``names``. Case always counts."""

    names: Sequence[str]
    retyped: bool = False  # Whether 007, 7 and 7.0 are one, as after a spreadsheet has saved them.
    keys: frozenset[tuple[str, ...]] = frozenset()

    @classmethod
    def of(cls, names: Sequence[str], positives: Iterable[Table], other: Table) -> "Listed":
        """``other`` is like the tables to be searched. If it has both 007 and 7, they differ."""
        exact, loose = (len(set(cls(names, x).keys_of(other))) for x in (False, True))
        listed = cls(names, exact == loose)
        keys = frozenset(chain.from_iterable(map(listed.keys_of, positives)))
        return replace(listed, keys=keys - {("",) * len(names)})

    def keys_of(self, table: Table) -> list[Any]:
        def spelling(cell: Any) -> str:
            whole = isinstance(cell, float) and cell.is_integer()
            text = f"{cell:.0f}" if whole else cells.level(cell) or ""
            return re.sub(r"^0*(\d+)([.,]0)?$", r"\1", text) if self.retyped else text

        columns = (table.frame[table.require(name, "--match")] for name in self.names)
        texts = [cells.categories(column, spelling).tolist() for column in columns]
        return list(zip(*texts, strict=True)) or [()] * len(table)

    def find(self, table: Table) -> np.ndarray:
        return np.array([key in self.keys for key in self.keys_of(table)], dtype=bool)

    def count(self, pieces: Sequence[Any], sources: Sequence[Source], workers: Workers) -> int:
        """Count the rows that are named, and report the names that no row has."""
        found = list(chain.from_iterable(workers.map(partial(_found, self), pieces)))
        if absent := sorted(map(", ".join, self.keys - set(found))):
            said = (
                f"{sources[0].name} holds identifiers alone, and {listing(self.names)} of "
                f"{sources[1].name} lacks {len(absent):,} of them: {listing(absent, 5)}."
            )
            if not found:
                raise InputError(f"{said} Add the features, or name the column with --match.")
            workers.note(f"{said} They are left out.")
        return len(found)


def _found(listed: Listed, piece: Any, note: Note) -> list[Any]:
    return [key for key in listed.keys_of(piece.read(listed.names)) if key in listed.keys]


def listed_rows(
    source: Source, options: ReadOptions, other: Table, match: Sequence[str], features: set[str]
) -> Listed | None:
    """The positives, if their file holds identifiers alone, and none of the ``features``."""
    options = replace(options, note=silent, as_text=lambda name: True)
    pieces: Sequence[Any] = source.pieces(options)
    first, named = pieces[0].read(most=1), other.named(set(match) - {"*"}, "--match")
    shared = [own for name in first.names if (own := other.find(name))]
    if first.sparse is not None or other.sparse is not None or len(shared) == len(other.names):
        return None
    if len(first.names) == 1 and not shared and first.lines is not None:
        # A bare list, whose first line is an identifier like the rest.
        bare: Any = source.pieces(replace(options, header_row=0))[0]
        tried = [
            Listed.of([name], [replace(bare, frame=bare.frame.set_axis([name], axis=1))], other)
            for name in named or identifiers(other)
        ]
        return max(tried, key=lambda listed: listed.find(other).sum(), default=None)
    names = named or [name for name in identifiers(other) if name in shared]
    if not names and len(shared) == 1 and (column := other.frame[shared[0]]).is_unique:
        names = [] if np.any(cells.numbers(column, other.decimal) % 1 > 0) else shared
    alone = all(
        name_key(x) not in features and (x in names or is_left_out(other, x)) for x in shared
    )
    return Listed.of(names, (piece.read() for piece in pieces), other) if names and alone else None
