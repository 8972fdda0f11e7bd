"""``to_cvxpy`` and ``to_qp``: the problems as programs that any solver can read."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from pusolve.errors import InputError
from pusolve.problems.qp import QP, QPWriter
from pusolve.problems.units import Units
from pusolve.rows import is_dask

if TYPE_CHECKING:
    from pusolve.problems.program import Model, Program


class Explicit(ABC):
    """A problem that writes out its own formula, sharing no code with the normal form."""

    _MATRICES: ClassVar[tuple[str, ...]]
    _VECTORS: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _write_cvxpy(self, model: "Model") -> Any:
        """Return the objective as a cvxpy expression."""

    @abstractmethod
    def _write_qp(self, qp: QPWriter) -> QP:
        """Return the quadratic program."""

    def _why_no_program(self) -> str | None:
        if getattr(self, "loss", None) == "ramp":
            return "the ramp loss is not convex, so it has no convex program"
        if any(is_dask(getattr(self, name)) for name in self._MATRICES + self._VECTORS):
            return "an explicit program holds every row in memory, and this is Dask data"
        return None

    def _why_no_qp(self) -> str | None:
        loss = getattr(self, "loss", None)
        if loss == "logistic":
            return "the logistic loss needs the exponential cone, so it is not a QP"
        if loss == "squared" and getattr(self, "nonnegative", False):
            return "the larger of two quadratics needs the second-order cone, so it is not a QP"
        return None

    def _require_program(self) -> None:
        if reason := self._why_no_program():
            ramp = getattr(self, "loss", None) == "ramp"
            other = "choose a convex loss" if ramp else "call compute() on the data, or on a sample"
            raise InputError(
                f"This problem cannot be written out: {reason}. Use solve(), or {other}."
            )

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
            For the ramp loss, and for Dask data.
        """
        self._require_program()
        from pusolve.problems.program import Model  # Importing cvxpy takes about a second.

        model = Model(self)
        return model.minimise(self._write_cvxpy(model))

    def to_qp(self) -> QP:
        """Write the problem as: minimise ½·xᵀPx + qᵀx + offset subject to l ≤ Ax ≤ u.

        Returns
        -------
        QP
            ``P``, ``q``, ``A``, ``l`` and ``u`` as OSQP takes them, ``offset``, and ``unpack(x)``,
            which returns (coef, intercept).

        Raises
        ------
        InputError
            For the logistic and ramp losses, the non-negative squared risk, and Dask data.
        """
        self._require_program()
        if reason := self._why_no_qp():
            raise InputError(f"This problem has no to_qp(): {reason}. Use to_cvxpy().")
        return self._write_qp(QPWriter(self, Units()))
