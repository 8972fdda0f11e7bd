"""Which rows a ranking leaves out, for being in the file of positives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pusolve.rows.columns import row_keys
from pusolve.rows.matrices import stored_values
from pusolve.tables.encoding import Encoder
from pusolve.tables.files.read import Source
from pusolve.tables.known import Listed, listed_rows
from pusolve.tables.roles import identifiers
from pusolve.tables.table import ReadOptions, Table, name_keys, silent
from pusolve.tables.values import read_values

# Of the rows that share a positive's identifiers, this share must have its features too. Otherwise
# each file counts its own rows, or the identifier is that of a site with many rows.
_AGREEING = 0.9


def _feature_keys(X: Any) -> list[int]:
    # Rounded to about 10 digits, since a spreadsheet keeps only 15 of the 17 that a CSV can.
    X = X.astype(np.float64, copy=True)
    bits = stored_values(X).view(np.uint64)
    bits += 1 << 19
    bits &= ~np.uint64((1 << 20) - 1)
    return row_keys(X).tolist()


@dataclass(frozen=True)
class KnownRows:
    """The known positives' identifiers, and where they count, each one's features beside them."""

    listed: Listed
    pairs: frozenset[tuple[Any, int]] | None = None
    # Whether a row that agrees is that positive. Equal features alone may be another row's.
    certain: bool = True

    @classmethod
    def of(
        cls,
        source: Source,
        options: ReadOptions,
        other: Table,
        encoder: Encoder,
        match: Sequence[str],
    ) -> "KnownRows":
        """``other`` is like the tables to be searched. ``match`` names all that has to agree."""
        features = [other.find(column.name) or "" for column in encoder.columns]
        if listed := listed_rows(source, options, other, match, name_keys(features)):
            return cls(listed)
        pieces: Sequence[Any] = source.pieces(options)
        if match and list(match) != ["*"]:
            return cls(Listed.of(other.named(match, "--match"), (x.read() for x in pieces), other))
        first = pieces[0].read(most=1)
        names = [x for x in identifiers(other) if first.find(x) and x not in features and not match]
        listed = Listed.of(names, (piece.read() for piece in pieces), other)

        def pairs(table: Table) -> list[tuple[Any, int]]:
            X = encoder.matrix(table, read_values(table, encoder.columns_for(table))[0], silent)
            return list(zip(listed.keys_of(table), _feature_keys(X), strict=True))

        known = frozenset(pair for piece in pieces for pair in pairs(piece.read()))
        named = other.take(listed.find(other))
        agreeing = sum(pair in known for pair in pairs(named)) if len(named) else 0
        return cls(listed, known, bool(match or (names and agreeing >= _AGREEING * len(named))))

    def find(self, table: Table, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are known, and which others agree with one in features or in name."""
        named = self.listed.find(table)
        if self.pairs is None:
            return named, np.zeros_like(named)
        keys, features = _feature_keys(X), {pair[1] for pair in self.pairs}
        own = zip(self.listed.keys_of(table), keys, strict=True)
        known = np.array([pair in self.pairs for pair in own], dtype=bool) & self.certain
        known &= named | (not self.listed.names)
        return known, ~known & (named | np.array([key in features for key in keys], dtype=bool))
