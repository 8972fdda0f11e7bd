"""A linear PU classifier with a given penalty."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.learn.classifier_base import BasePUClassifier
from pusolve.learn.columns import Ranges
from pusolve.learn.inputs import in_memory, pu_weights, registered
from pusolve.learn.prior import MAX_ROWS
from pusolve.options import as_positive
from pusolve.rows import Rows, is_dask
from pusolve.solvers import solve
from pusolve.statistics.sampling import draw

_SAMPLE_CELLS = 5_000_000


@dataclass(eq=False, repr=False, kw_only=True)
class PUClassifier(BasePUClassifier):
    """A linear classifier, fitted to positives and unlabeled rows by minimising the PU risk.

    It takes the columns as they are, so scale them first, or use ``PUClassifierCV``. ``X`` and
    ``y`` may be Dask collections; the prior is then estimated from a sample of the rows.

    Parameters
    ----------
    prior : float or "auto", default "auto"
        The share of positives (see ``sampling``). "auto" calls ``estimate_prior``.
    loss : str or Loss, default "double_hinge"
        One with a linear composite, such as "double_hinge", "logistic", "squared" or
        "modified_huber"; the smooth ones give ``predict_proba``. Or "ramp" or "sigmoid", which give
        a local optimum.
    lam : float, default 0.01
        The penalty λ > 0.
    sampling : {"two-sample", "one-sample"}, default "two-sample"
        With "two-sample", ``prior`` is the share of positives among the rows without a label, and
        the classifier is for rows like them. With "one-sample", the labelled rows were picked at
        random from the table's positives, and both refer to the whole table.
    pos_label : optional
        The label of the positives. Not needed for 0/1, −1/1 or booleans.
    nonnegative : bool, default False
        Minimise the non-negative risk, as in ``PUProblem``.
    fit_intercept : bool, default True
    penalty : Term, optional
    constraints : sequence of bounds
        As in ``PUProblem``.
    solver : str or solver object, default "auto"
    tol : float, default 1e-8
        The relative duality gap that the answer must meet.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the estimate of the prior.

    Attributes
    ----------
    classes_ : array of shape (2,)
        The two labels, sorted.
    coef_ : array of shape (n_features,)
    intercept_ : float
        ``X @ coef_ + intercept_`` is above 0 for a positive.
    prior_ : float
        The prior that was used.
    prior_estimate_ : PriorEstimate or None
        With ``prior="auto"``, the estimate and its interval.
    solution_ : Solution
        The certified solution.
    """

    lam: float = 1e-2

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows ``X``, whose labelled positives are marked in ``y``."""
        self._check_options()
        lam = as_positive(self.lam, "lam")
        X = registered(self, X, reset=True)
        if is_dask(X):
            problem = self._dask_problem(X, y, sample_weight, lam)
        else:
            matrix = in_memory(X, "X")
            labelled = self._read_labels(y, matrix.shape[0])
            weight = pu_weights(sample_weight, labelled)
            self._ranges = Ranges.of(matrix, weight)
            self._set_prior(matrix, labelled, weight)
            problem = self._problem(X, labelled, sample_weight, lam, prior=self.prior_)
        self._keep(solve(problem, self.solver, tol=self.tol))
        return self

    def _dask_problem(self, X: Any, y: Any, sample_weight: Any, lam: float) -> Any:
        """Pose the problem, and learn the labels and the prior without collecting the rows."""
        pos_label, self._ranges = self.pos_label, None
        if not is_dask(y):
            y, pos_label = self._read_labels(y, None), None
        estimated = isinstance(self.prior, str)
        self.prior_, self.prior_estimate_ = 0.5 if estimated else float(self.prior), None
        pose = partial(self._problem, X, y, sample_weight, lam, pos_label=pos_label)
        problem = pose(prior=self.prior_)
        if is_dask(y):
            rows = problem.samples["U"]
            rows.summary()  # The solve's own first pass, which it then need not repeat.
            self._read_labels(np.array(rows.table.distinct_labels, dtype=_numpy_type(y)), None)
        if estimated:
            apart = (
                problem if self.sampling == "two-sample" else pose(prior=0.5, sampling="two-sample")
            )
            pos, unl = apart.samples["P"], apart.samples["U"]
            labelled, others = pos.summary().total_weight, unl.summary().total_weight
            samples = [_sample(rows, sample_weight is not None) for rows in (pos, unl)]
            self._estimate_prior(samples[0], samples[1], labelled / (labelled + others))
        return problem.replace(prior=self.prior_)

    def _positive_scores(self, X: Any) -> Any:
        return self._linear_scores(X)


def _numpy_type(y: Any) -> Any:
    """Return the type of Dask labels, or None to infer one where it is not NumPy's own."""
    dtype = getattr(y, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else None


def _sample(rows: Rows, weighted: bool) -> tuple[Any, Any]:
    """Fetch rows for the estimate of the prior, with their weights."""
    size = min(rows.n_rows, MAX_ROWS, max(_SAMPLE_CELLS // rows.n_features, 1000))
    if weighted:
        weights = rows.per_row(lambda block: np.broadcast_to(block.weight, len(block)))
        drawn, weight = draw(weights.compute(), size, np.random.default_rng(0))
        return rows.take(drawn).X, weight
    block = rows.sample(size)
    return block.X, None
