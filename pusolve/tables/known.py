"""Tell which rows of a table are known positives, by finding them in a file of positives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pusolve.rows.columns import row_keys
from pusolve.rows.matrices import stored_values
from pusolve.tables import cells
from pusolve.tables.encoding import Encoder
from pusolve.tables.roles import identifiers
from pusolve.tables.table import Table, silent
from pusolve.tables.values import read_values


def _feature_keys(X: Any) -> np.ndarray:
    # Rounded to about 10 digits, since a spreadsheet keeps only 15 of the 17 that a CSV can.
    X = X.astype(np.float64, copy=True)
    bits = stored_values(X).view(np.uint64)
    bits += 1 << 19
    bits &= ~np.uint64((1 << 20) - 1)
    return row_keys(X)


def _name_keys(table: Table, names: Sequence[str]) -> np.ndarray:
    def spelling(cell: Any) -> str:
        # 007, 7 and 7.0 name one row, but 1.1 and 1.10 two.
        return (cells.level(cell) or "").casefold().removesuffix(f"{table.decimal}0").lstrip("0")

    own = [table.require(name, "--match") for name in names]
    frame = pd.DataFrame({name: cells.categories(table.frame[name], spelling) for name in own})
    if not names:
        return np.zeros(len(table), dtype=np.uint64)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


@dataclass(frozen=True)
class KnownRows:
    """Hashes of the known positives: of their features, and of the columns that identify them."""

    names: Sequence[str]
    by_name: np.ndarray
    by_features: np.ndarray | None

    @classmethod
    def of(
        cls, positives: Iterable[Table], other: Table, encoder: Encoder, match: Sequence[str]
    ) -> "KnownRows":
        """``other`` is like the tables to be searched. ``match`` names all that has to agree."""
        names = other.named(match, "--match")
        by_name: list[np.ndarray] = []
        by_features = []
        for table in positives:
            if not match and not by_name:
                features = {other.find(column.name) for column in encoder.columns}
                names = [x for x in identifiers(other) if table.find(x) and x not in features]
            by_name.append(_name_keys(table, names))
            if not match:
                values, _ = read_values(table, encoder.columns_for(table))
                by_features.append(_feature_keys(encoder.matrix(table, values, silent)))
        features_too = None if match else np.concatenate(by_features)
        return cls(names, np.concatenate(by_name), features_too)

    def find(self, table: Table, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are known, and which others agree with one in features or in name alone."""
        by_name = _name_keys(table, self.names)
        named = np.isin(by_name, self.by_name)
        if self.by_features is None:
            return named, np.zeros_like(named)
        by_features = _feature_keys(X)
        known = np.isin(by_name ^ by_features, self.by_name ^ self.by_features)
        return known, ~known & (np.isin(by_features, self.by_features) | (named & bool(self.names)))
