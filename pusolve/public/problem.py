"""``Problem`` as users know it. Its methods import a solver or a program only when called."""

from typing import TYPE_CHECKING, Any

from pusolve.problems import base
from pusolve.problems.statement import Statement

if TYPE_CHECKING:
    from pusolve.programs import QP, Program


class Problem(base.Problem):
    """Minimise risk + lam·penalty subject to constraints, over the model f(x) = w·x + b.

    A problem is immutable. ``print`` gives its formula.

    Parameters
    ----------
    risk : Term
        Multiples of ``mean_loss`` and ``mean_score``, and any penalty that ``lam`` should not
        scale. A loss may be subtracted as it is in the PU risk.
    lam : float
        λ ≥ 0.
    penalty : Term, optional
        Multiples of ``l1``, ``l2``, ``lq`` and ``quadratic``. None means ``l2()``.
    constraints : sequence
        Constraints made by ``bounds``.
    fit_intercept : bool
        False fixes b = 0. The intercept is never penalised.
    baseline : float, optional
        A floor under the ``scale`` of a solution: an excess of tol·baseline is always optimal.

    Attributes
    ----------
    n_features : int
    feature_names : tuple of str, or None
        The column names, where the data came as a frame.

    Raises
    ------
    InputError
        If the risk is not convex, or the terms disagree in their columns.
    """

    def lam_max(self) -> float:
        """Return the least ``lam`` at which every coefficient with an ℓ₁ penalty is zero.

        Raises
        ------
        InputError
            If the penalty has no ℓ₁ term or one with a matrix, or a constraint excludes zero.
        """
        from pusolve.solvers.lam_max import lam_max

        self.statement.check_seals()
        if (layout := self.layout) and layout.is_separable:
            return max(lam_max(self.single(k)) for k in range(layout.shape[0]))
        return lam_max(self.flat())

    def to_cvxpy(self) -> "Program":
        """Write the problem as a cvxpy program, whose optimal value is that of ``objective``.

        Returns
        -------
        Program
            ``problem`` is DCP, and DPP in the parameters ``lam`` and ``prior``. ``coef`` and
            ``intercept`` are its variables, to read or to add constraints on.

        Raises
        ------
        InputError
            For a loss that is not convex, and for Dask data.
        """
        from pusolve.programs import to_cvxpy  # Importing cvxpy takes about a second.

        self.statement.check_seals()
        return to_cvxpy(self)

    def to_qp(self) -> "QP":
        """Write the problem as: minimise ½·xᵀPx + qᵀx + offset subject to l ≤ Ax ≤ u.

        Returns
        -------
        QP
            ``P``, ``q``, ``A``, ``l`` and ``u`` as OSQP takes them, ``offset``, and ``unpack(x)``,
            which returns (coef, intercept).

        Raises
        ------
        InputError
            If a term is not piecewise linear-quadratic, and for Dask data.
        """
        from pusolve.programs import to_qp

        self.statement.check_seals()
        return to_qp(self)

    def _stated(self, statement: Statement, **changes: Any) -> "Problem":
        return _Stated.of(self, statement, **changes)


class _Stated(base.Stated, Problem):
    """Several outputs in one vector, or one of them. A user's solver may be handed this."""
