"""A fitted model with all that it takes to score a table."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn import responses
from pusolve.learn.columns import Ranges, finite_scores
from pusolve.learn.risk import accuracy_of_table
from pusolve.learn.saved.transform import Transform
from pusolve.losses import LOSSES
from pusolve.rows import is_dask, load_rows
from pusolve.rows.inputs import column_names
from pusolve.rows.matrices import as_cells, filled_in, is_filled_in
from pusolve.statistics.mixture import vague_prior
from pusolve.tables.cells import frame_table
from pusolve.tables.encoding import Encoder
from pusolve.tables.table import Note, listing, quote
from pusolve.tables.values import FILLING


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A saved model. Get one from ``load_model``.

    scikit-learn's inspection tools and scorers take it for a fitted classifier or regressor.

    Attributes
    ----------
    task : {"pu", "ridge", "regression", "classification"}
    coef : ndarray
        With a linear basis, one entry for each of ``feature_names``, in the columns' own units.
        Otherwise one for each Gaussian centre, or for each member of a ranker. With several
        targets, or more than two classes, a row for each.
    intercept : float, or an array with an entry for each such row
    feature_names : tuple of str, or None
        A category gives one name for each level, as ``column=level``. None for sparse input.
    settings, certificate : mapping
        As in the file.
    """

    task: str
    coef: np.ndarray
    intercept: Any
    settings: Mapping[str, Any]
    certificate: Mapping[str, Any]
    encoder: Encoder
    transformation: Transform
    missing: str
    # The columns of the training table in order, where the features are others or are reordered.
    inputs: Sequence[str] | None = None
    ranges: Ranges | None = None  # Of the encoded features.

    def __post_init__(self) -> None:
        coef = np.array(self.coef, dtype=np.float64)
        coef.flags.writeable = False
        object.__setattr__(self, "coef", coef)
        if not np.ndim(self.intercept):
            object.__setattr__(self, "intercept", float(self.intercept))
        for name in ("settings", "certificate"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get the model by pickle, which cannot take a read-only mapping.
        values = (getattr(self, field.name) for field in fields(self))
        return Model, tuple(dict(x) if isinstance(x, Mapping) else x for x in values)

    def __repr__(self) -> str:
        return f"<pusolve model: {self.task}, {self.encoder.width} features>"

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.encoder.feature_names

    @property
    def has_classes(self) -> bool:
        return self.task in ("pu", "classification")

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Score rows. With two classes, a score above 0 means ``classes_[1]``.

        Parameters
        ----------
        X : frame, array or sparse matrix
            A frame's columns are matched by name, and others are ignored. An array holds the
            training columns in order, or else the encoded features of ``feature_names``.
        offset : number or array, optional
            Added to the scores. The default is the frame's column that ``--offset`` named.
        """
        scores = self._scores(X, offset)
        return -scores if self._positive_first else scores

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return each row's label from ``classes_``, or its fitted value on the scale of y."""
        return self.predictions(self._scores(X, offset, labelling=True))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        if self.has_classes:
            return responses.labels(scores, self._labels)
        return responses.means(scores, self.settings.get("loss", ""))

    @property
    def predict_proba(self) -> Any:
        """The method that returns each row's chance of each of ``classes_``.

        It is there for a ranker, and for a classifier whose loss gives probabilities.
        """
        if self.chances is None:
            raise AttributeError(
                "predict_proba needs a ranker, or a classifier whose loss gives probabilities, "
                "such as the logistic. decision_function ranks under any loss."
            )

        def predict_proba(X: Any, offset: Any = None) -> np.ndarray:
            found = self.chances(self._scores(X, offset, labelling=True))
            return found[:, ::-1] if self._positive_first else found

        return predict_proba

    def encoded_scores(self, X: Any, note: Note | None = None) -> np.ndarray:
        """Score rows that ``encoder`` has encoded, with the positives highest.

        With ``note`` they are new rows, and are compared with those of the training.
        """
        scores = finite_scores(
            lambda X: self.transformation.scores(X, self.coef) + self.intercept, X
        )
        if note is None:
            return scores
        for name in self.settings.get("known_levels_only", ()):
            if not np.all(X[:, self.encoder.positions_of(name)].sum(axis=1)):
                raise InputError(
                    f"Column {quote(name)} has a level that the model was not trained on. Correct "
                    'it, or fit with OneHotEncoder(handle_unknown="ignore").'
                )
        if self.ranges and (far := self.ranges.complaint(X, self._quoted)):
            note(far)
        return scores

    def _quoted(self, position: int) -> str:
        return quote(self.encoder.name_of(position))

    @property
    def doubt(self) -> str | None:
        """A ranker's warning that its prior is too vague for labels and probabilities."""
        interval = self.settings.get("prior_interval")
        return vague_prior(self.settings["prior"], *interval) if interval else None

    def _scores(self, X: Any, offset: Any, *, labelling: bool = False) -> np.ndarray:
        notes = [self.doubt] if labelling and self.doubt else []
        if offset is None and isinstance(name := self.settings.get("offset"), str):
            offset = X[name] if name in (column_names(X) or ()) else None
        if not (X := self._features(X, notes.append)).shape[0]:
            raise InputError("X has no rows.")
        scores = self.encoded_scores(X, notes.append)
        for note in notes:
            warnings.warn(note, PusolveWarning, stacklevel=3)
        return responses.with_offset(scores, offset, bool(self.settings.get("offset")))

    @property
    def chances(self) -> Any:
        """The function from scores to the chances of ``_labels``, or None."""
        loss = LOSSES.get(self.settings.get("loss", "")) if self.has_classes else None
        if not loss or self.settings.get("risk") == "weighted" or not responses.has_chances(loss):
            return None
        return lambda scores: responses.chances(self.settings.get("slope", 1.0) * scores, loss)

    def _features(self, X: Any, note: Note) -> Any:
        names = list(self.inputs or [column.name for column in self.encoder.columns])
        width = self.encoder.sparse_width or self.encoder.width
        X = X.compute() if is_dask(X) else X
        if np.ma.is_masked(X):
            raise InputError("X has masked entries. Fill them in, or drop their rows.")
        given = column_names(X)
        if given and not isinstance(X, pd.DataFrame):
            X = pd.DataFrame({name: np.asarray(X[name]) for name in given})
        if given and self.settings.get("unnamed") and "x1" not in given:
            note("X has column names, but the model was fitted without. They are taken in order.")
            given = None
        if not given:
            X = as_cells(X)
            if X.shape[1:] == (len(names),) and (self.inputs or is_filled_in(X)):
                X = pd.DataFrame(filled_in(X), columns=names)
            elif X.shape[1:] == (width,):
                return self.encoder.narrowed(load_rows(X, "X")[0].X)
            else:
                columns = f"the {len(names)} columns {listing(names)}"
                columns = columns if names else f"{width} columns"
                raise InputError(
                    f"X must have a row for each case and {columns}; got shape {X.shape}."
                )
        missing = self.missing if self.missing in FILLING else "error"
        remedy = "Fill or drop those rows, or fit a model that imputes."
        return self.encoder.encode(frame_table("X", X, None), missing, note, remedy)[1]

    # The rest is what scikit-learn asks of an estimator. It is imported only once it does.

    @property
    def classes_(self) -> np.ndarray:
        """Those of the estimator that was saved, or else 0 and 1."""
        if not self.has_classes:
            raise AttributeError("A regression has no classes_.")
        return self._labels[::-1] if self._positive_first else self._labels

    @property
    def _labels(self) -> np.ndarray:
        """The labels, in the order of the scores: of two, the positive one is the second."""
        return np.array(self.settings.get("classes", [0, 1]), self.settings.get("class_type"))

    @property
    def _positive_first(self) -> bool:
        return bool(self.settings.get("positive_first"))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R² or the accuracy. From PU labels, the true accuracy is estimated."""
        scores = self._scores(X, offset)
        if self.task != "pu":
            found = self.predictions(scores)
            return responses.score(y, found, sample_weight, has_classes=self.has_classes)
        sampling, prior = self.settings.get("sampling", "two-sample"), self.settings["prior"]
        positive = self._labels.tolist()[1]
        return accuracy_of_table(scores > 0, y, positive, sample_weight, sampling, prior)

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse: a saved model is final."""
        raise InputError("A saved model cannot be fitted again. Fit an estimator, and save that.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import get_tags

        from pusolve.learn.classifier import PUClassifier
        from pusolve.learn.regressor import RidgeRegressor

        return get_tags(PUClassifier() if self.has_classes else RidgeRegressor())


def certificate_of(solutions: Sequence[Any]) -> dict[str, Any]:
    """The proof of a solution. Of several, their weakest status and the proof of each."""
    proofs = []
    for solution in solutions:
        names = "objective", "lower_bound", "gap", "excess", "scale", "tol"
        numbers = {name: float(getattr(solution, name)) for name in names}
        # JSON has no infinity.
        finite = {name: x if math.isfinite(x) else None for name, x in numbers.items()}
        words = {"solver": solution.solver, "assumptions": list(solution.assumptions)}
        proofs.append({"status": solution.status, **finite, **words})
    status = next((x.status for x in solutions if x.status != "optimal"), "optimal")
    return proofs[0] if len(proofs) == 1 else {"status": status, "solutions": proofs}
