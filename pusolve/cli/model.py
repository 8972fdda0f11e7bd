"""A fitted model: what ``pusolve fit`` saves and ``pusolve predict`` applies."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pusolve.cli.features.encoding import Encoder
from pusolve.cli.features.transform import Transform
from pusolve.cli.features.values import read_values, rows_to_keep
from pusolve.cli.files.frames import frame_table
from pusolve.cli.files.table import Table, listing
from pusolve.errors import InputError, PusolveWarning


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A model that ``pusolve fit`` saved. Get one from :func:`load_model`.

    Attributes
    ----------
    task : {"pu", "ridge"}
    coef : ndarray
        With a linear basis, one entry for each of ``feature_names``, in the columns' own units.
        With a Gaussian basis, one for each centre.
    intercept : float
    feature_names : tuple of str, or None
        A category gives one name for each level, as ``column=level``. None for sparse input.
    settings, certificate : mapping
        As in the file.
    """

    task: str
    coef: np.ndarray
    intercept: float
    settings: Mapping[str, Any]
    certificate: Mapping[str, Any]
    _encoder: Encoder
    _transform: Transform
    _missing: str

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._encoder.feature_names

    def __repr__(self) -> str:
        return f"<pusolve model: {self.task}, {self._encoder.width} features>"

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows. For a PU model, a score above 0 means positive.

        Parameters
        ----------
        X : frame, array or sparse matrix
            A frame's columns are matched by name, and others are ignored. An array holds the
            training columns in order, or else the encoded features of ``feature_names``.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        notes: list[str] = []
        scores = self._scores(self._features(X, notes))
        for note in notes:
            warnings.warn(note, PusolveWarning, stacklevel=2)
        return scores

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for positive and 0 for negative, or for ridge the fitted value."""
        scores = self.decision_function(X)
        return scores if self.task == "ridge" else (scores > 0).astype(np.int64)

    def _scores(self, X: Any) -> np.ndarray:
        return self._transform.scores(X, self.coef) + self.intercept

    def _features(self, X: Any, notes: list[str]) -> Any:
        encoder = self._encoder
        if sparse.issparse(X):
            return self._encoded(sparse.csr_array(X, dtype=np.float64))
        if not isinstance(X, pd.DataFrame) and hasattr(X, "columns"):
            X = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
        if not isinstance(X, pd.DataFrame) or isinstance(X.columns, pd.RangeIndex):
            X = np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object)
            if X.ndim != 2 or not encoder.columns or X.shape[1] != len(encoder.columns):
                return self._encoded(X)
            X = pd.DataFrame(X, columns=[column.name for column in encoder.columns])
        table: Table = frame_table("X", X, None)
        values, faults = read_values(table, encoder.columns_for(table))
        policy = "impute" if self._missing == "impute" else "error"
        remedy = "Fill or drop those rows, or fit the model with --missing impute."
        rows_to_keep(table, faults, policy, notes.append, remedy=remedy)
        return encoder.matrix(table, values, notes.append)

    def _encoded(self, X: Any) -> Any:
        """Check a matrix that needs no encoding."""
        width, names = self._encoder.width, [column.name for column in self._encoder.columns]
        if X.ndim != 2 or X.shape[1] != width:
            columns = f"the {len(names)} columns {listing(names)}" if names else f"{width} columns"
            raise InputError(f"X must have a row for each case and {columns}; got shape {X.shape}.")
        try:
            X = X.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"X must hold numbers: {error}") from None
        if not np.isfinite(X.data if sparse.issparse(X) else X).all():
            entries = sparse.coo_array(X)
            first = np.argmin(np.isfinite(entries.data))
            raise InputError(f"X[{entries.row[first]}, {entries.col[first]}] is not finite.")
        return X

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get the model by pickle, which cannot take a read-only mapping.
        parts = self._encoder, self._transform, self._missing
        fields = self.task, self.coef, self.intercept, dict(self.settings), dict(self.certificate)
        return Model, (*fields, *parts)

    def __post_init__(self) -> None:
        coef = np.array(self.coef, dtype=np.float64)
        coef.flags.writeable = False
        object.__setattr__(self, "coef", coef)
        for name in ("settings", "certificate"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))


def load_model(path: str | os.PathLike[str]) -> Model:
    """Load a model that ``pusolve fit`` saved.

    Parameters
    ----------
    path : str or path
        A JSON file. Loading it runs no code.

    Returns
    -------
    Model
        Its ``decision_function`` and ``predict`` give the numbers that ``pusolve predict`` does.

    Raises
    ------
    InputError
        If the file is missing, damaged, or in a newer format.
    """
    from pusolve.cli.model_file import read_model

    return read_model(os.fspath(path))
