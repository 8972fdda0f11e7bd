"""A scikit-learn transformer that encodes a frame as the command line does a file."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, PusolveWarning, unknown_choice
from pusolve.moved import Stored
from pusolve.rows.inputs import column_names
from pusolve.rows.matrices import filled_in
from pusolve.tables.cells import frame_table
from pusolve.tables.columns import Column
from pusolve.tables.encoding import Encoder
from pusolve.tables.roles import Roles, choose_columns
from pusolve.tables.table import Table, silent
from pusolve.tables.values import FILLING, read_values, usable_rows

_REMEDY = (
    'Fill or drop those rows, or put FrameEncoder(missing="indicate") first in a pipeline. Its '
    "`numeric` names the columns in which a code such as -9999 is a number."
)


def _warn(text: str) -> None:
    warnings.warn(text, PusolveWarning, stacklevel=3)


def is_raw(X: Any) -> bool:
    """Whether ``X`` is a frame with names, and not a matrix, which a sparse frame stands for."""
    return bool(column_names(X)) and not (isinstance(X, pd.DataFrame) and hasattr(X, "sparse"))


def _table(X: Any, names: Sequence[str] | None = None) -> Table:
    """Wrap a pandas or Polars frame. The columns of an array are taken to be ``names``."""
    if not isinstance(X, pd.DataFrame) and (given := column_names(X)):
        X = pd.DataFrame({name: np.asarray(X[name]) for name in given})
    elif names is not None and not column_names(X) and np.shape(X)[1:] == (len(names),):
        X = pd.DataFrame(filled_in(X)).set_axis(list(names), axis=1)
    if not isinstance(X, pd.DataFrame) or X.empty:
        raise InputError(f"X must be a frame with rows and named columns, got {X!r:.60}.")
    return frame_table("X", X, None)


class FrameEncoder(Stored, TransformerMixin, BaseEstimator):
    """Turn a pandas or Polars frame into features.

    Numbers stay, categories become one-hot, dates days, and free text hashed words. Identifiers
    are left out, with a warning. ``transform`` matches columns by name.

    Parameters
    ----------
    missing : {"error", "impute", "indicate"}, default "error"
        As ``--missing``. A no-data code, such as −9999 far from the other values, is missing too.
    categorical, numeric : list of str
        Columns to take as categories, or as numbers whatever they look like.

    Attributes
    ----------
    groups_ : array of str
        The column that each feature came from, so that a category's levels can form a group.
    """

    def __init__(
        self,
        missing: str = "error",
        *,
        categorical: Sequence[str] = (),
        numeric: Sequence[str] = (),
    ) -> None:
        self.missing, self.categorical, self.numeric = missing, categorical, numeric

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' kinds, levels, words and fills."""
        if self.missing not in ("error", *FILLING):
            raise unknown_choice("missing", self.missing, ("error", *FILLING))
        table = _table(X)
        roles = Roles((), (), tuple(np.ravel(self.categorical)), tuple(np.ravel(self.numeric)))
        columns = choose_columns(table, roles, (), _warn, everything=True)
        values, faults = read_values(table, columns)
        usable_rows(table, faults, self.missing, silent, _REMEDY)
        tallies = {column.name: [column.tally(values[column.name])] for column in columns}
        self.encoder_ = Encoder.learn(columns, tallies, len(table), self.missing, _warn)
        self.feature_names_in_ = np.array(table.names, dtype=object)
        self.n_features_in_ = len(table.names)
        return self

    def transform(self, X: Any) -> Any:
        """Return the features: an array, or a CSR matrix if there are many words or levels."""
        check_is_fitted(self, "encoder_")
        table = _table(X, self.feature_names_in_.tolist())
        return self.encoder_.encode(table, self.missing, _warn, _REMEDY)[1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the features, such as ``soil=peat``."""
        return np.array(self.encoder_.feature_names, dtype=object)

    @property
    def groups_(self) -> np.ndarray:
        return np.array([x.name for x in self.encoder_.columns for _ in x.feature_names], object)

    def __getstate__(self) -> dict[str, Any]:
        """The columns are recorded as in a model file, under the pickle's format version."""
        found = getattr(self, "encoder_", None)
        return {**vars(self), **({"encoder_": msgspec.to_builtins(found.columns)} if found else {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "encoder_" in state:
            self.encoder_ = Encoder(msgspec.convert(state["encoder_"], tuple[Column, ...]))
