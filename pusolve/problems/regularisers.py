"""The terms and constraints on the coefficients alone: norms and bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from pusolve.errors import InputError
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, PerRow
from pusolve.moved import Stored
from pusolve.options import as_number
from pusolve.problems.terms import Notation, Term
from pusolve.rows import MemoryRows, as_matrix, is_dask, load_rows
from pusolve.rows.inputs import LARGEST, Names, as_numbers, entry_names, is_borrowed
from pusolve.rows.load import check_entries

_GAP = 1e5
_SCATTER = 8  # How far one eigenvalue that is only error may lie above the size of another.
_LARGEST_Q = 10_000  # The order up to which Q may be made dense and factored.


@dataclass(frozen=True, eq=False, repr=False)
class Norm(Stored):
    """Σ weightsₖ·|(Mw)ₖ|^q/q, with M the identity if ``matrix`` is None.

    ``assumption`` is what a proof must take on trust about M, if anything.
    """

    q: float
    weights: PerRow
    matrix: Any = None
    names: Names = None
    assumption: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        names = "q", "weights", "matrix", "names", "assumption"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ((_, norm),) = lq(state["q"], state["weights"], matrix=state["matrix"]).multiples
        vars(self).update(vars(norm), names=state["names"], assumption=state["assumption"])

    def value(self, coef: Any) -> float:
        values = np.abs(coef if self.matrix is None else coef @ self.matrix.T)
        return float(np.sum(self.weights * values**self.q)) / self.q

    def formula(self, notation: Notation) -> str:
        target, q = "w" if self.matrix is None else "Mw", f"{self.q:g}"
        if np.ndim(self.weights) or self.weights != 1:
            weight = notation.pick("cₖ·", "c_k") if np.ndim(self.weights) else f"{self.weights:g} "
            entry = target if self.matrix is None else f"({target})"
            body = notation.pick(f"Σ {weight}|{entry}ₖ|", rf"\sum_k {weight}|{entry}_k|")
            power = notation.pick(f"^{q}/{q}", f"^{{{q}}}/{q}")
            return body if self.q == 1 else body + power
        text = {1.0: f"‖{target}‖₁", 2.0: f"½‖{target}‖²"}.get(self.q, f"Σ |{target}|^{q}/{q}")
        latex = rf"\|{target}\|_{{{q}}}" + (f"^{{{q}}}/{q}" if self.q != 1 else "")
        return notation.pick(text, latex)

    def __repr__(self) -> str:
        call = {1.0: "l1(", 2.0: "l2("}.get(self.q, f"lq({self.q:g}, ")
        shown = [_show(self.weights)] * bool(np.ndim(self.weights) or self.weights != 1)
        return (call + ", ".join(shown + show_matrix(self.matrix))).rstrip(", ") + ")"


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Stored):
    """The constraint lower ≤ Mw ≤ upper, with M the identity if ``matrix`` is None."""

    lower: PerRow
    upper: PerRow
    matrix: Any = None
    names: Names = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("lower", "upper", "matrix", "names")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        built = bounds(state["lower"], state["upper"], matrix=state["matrix"])
        vars(self).update(vars(built), names=state["names"])

    def violation(self, coef: Any) -> float:
        values = coef if self.matrix is None else coef @ self.matrix.T
        return float(max(np.max(self.lower - values), np.max(values - self.upper)))

    def _ends(self) -> dict[str, PerRow]:
        ends = {"lower": self.lower, "upper": self.upper}
        return {name: end for name, end in ends.items() if np.isfinite(end).any()}

    def formula(self, notation: Notation) -> str:
        ends = {name: name if np.ndim(end) else f"{end:g}" for name, end in self._ends().items()}
        target = "w" if self.matrix is None else "Mw"
        if np.all(self.lower == self.upper):
            return f"{target} = {'values' if np.ndim(self.lower) else ends['lower']}"
        chain = filter(None, (ends.get("lower"), target, ends.get("upper")))
        return notation.pick(" ≤ ", r" \le ").join(chain)

    def __repr__(self) -> str:
        shown = [f"{name}={_show(end)}" for name, end in self._ends().items()]
        return f"bounds({', '.join(shown + show_matrix(self.matrix))})"


def _show(values: PerRow) -> str:
    return f"<{len(values):,} values>" if isinstance(values, np.ndarray) else f"{values:g}"


def show_matrix(matrix: Any) -> list[str]:
    return [] if matrix is None else ["matrix=<{:,} × {:,}>".format(*matrix.shape)]


def load_matrix(matrix: Any, call: str) -> tuple[Any, Names]:
    if matrix is None:
        return None, None
    if is_dask(matrix):
        raise InputError(f"The matrix of {call} must be in memory. Call compute() on it.")
    rows, names = load_rows(matrix, f"The matrix of {call}")
    assert isinstance(rows, MemoryRows)
    M = rows.whole().X
    return (M.copy() if is_borrowed(M) else M), names


def names_of_columns(matrix: Any, names: Names, vectors: dict[str, Any]) -> Names:
    """Require the labels of some vectors to agree, and return those that name the coefficients."""
    labels = {"its matrix's rows": entry_names(matrix)}
    labels |= {name: entry_names(values) for name, values in vectors.items()}
    of, first = next((each for each in labels.items() if each[1]), ("", None))
    for name in vectors:
        check_entries(name, labels[name], of, first)
    if matrix is None:
        return first
    check_entries(of, first if of in vectors else None, "its matrix's rows", None)
    return names


def per_entry(values: Any, name: str, matrix: Any) -> PerRow:
    """Return one float, or a read-only array with one for each row of the matrix."""
    found = as_numbers(values, name).astype(np.float64)
    if found.ndim > 1 or (found.ndim and matrix is not None and len(found) != matrix.shape[0]):
        each = "coefficient" if matrix is None else f"of the matrix's {matrix.shape[0]} rows"
        raise InputError(
            f"{name} has shape {found.shape}. Give one number, or one value for each {each}."
        )
    if np.isnan(found).any():
        raise InputError(f"{name} holds NaN. Every value must be a number.")
    found.flags.writeable = False
    return found if found.ndim else float(found)


def _norm(call: str, q: float, weights: Any, matrix: Any) -> Term:
    M, names = load_matrix(matrix, call)
    values = per_entry(weights, f"weights of {call}", M)
    for bad in np.flatnonzero((values < 0) | np.isinf(values))[:1]:
        raise InputError(
            f"The weights of {call} hold {np.ravel(values)[bad]:g} at position {bad}, but must be "
            "finite and not negative, or the penalty is not convex. A weight of 0 leaves a "
            "coefficient free, and bounds(0, 0) holds one at zero."
        )
    names = names_of_columns(matrix, names, {f"weights of {call}": weights})
    return Term.of(Norm(q, values, M, names))


def l2(weights: Any = 1, *, matrix: Any = None) -> Term:
    """Return the penalty ½·Σ weightsₖ·(Mw)ₖ².

    Parameters
    ----------
    weights : number or array
        One for each coefficient, or for each row of ``matrix``. A weight of 0 leaves it free.
    matrix : matrix of shape (m, d), optional
        M, dense or sparse. The default is the identity.
    """
    return _norm("l2()", 2.0, weights, matrix)


def l1(weights: Any = 1, *, matrix: Any = None) -> Term:
    """Return the penalty Σ weightsₖ·|(Mw)ₖ|. The parameters are those of ``l2``."""
    return _norm("l1()", 1.0, weights, matrix)


def lq(q: float, weights: Any = 1, *, matrix: Any = None) -> Term:
    """Return the penalty Σ weightsₖ·|(Mw)ₖ|^q/q, for q ≥ 1. The rest is as for ``l2``."""
    q = as_number(q, "q")
    if not 1 <= q < math.inf:
        raise InputError(
            f"lq() needs a finite q of at least 1, got {q:g}. Below 1 the penalty is not convex; "
            "l1() is the sparsest that is, and bounds() limits the largest coefficient."
        )
    return _norm("lq()", q, weights, matrix)


def quadratic(Q: Any) -> Term:
    """Return the penalty ½·wᵀQw, for a positive semidefinite Q such as a kernel matrix.

    It stands for ``l2(matrix=R)``, where RᵀR is Q with the eigenvalues that are only rounding
    error clipped. Proofs then list ``psd`` among their assumptions.

    Raises
    ------
    InputError
        If Q is not square, not symmetric or indefinite, or is of an order above 10,000.
    """
    matrix, names = load_matrix([] if Q is None else Q, "quadratic()")
    d = matrix.shape[1]
    if matrix.shape[0] != d or d > _LARGEST_Q:
        raise InputError(
            f"quadratic() needs a square Q of an order up to {_LARGEST_Q:,}, got the shape "
            f"{matrix.shape}. For Q = MᵀM, use l2(matrix=M), which has no such limit."
        )
    check_entries("the rows of Q", entry_names(Q), "its columns", names)
    # The type says only how much error may be forgiven. What is clipped goes by the numbers.
    dtype = as_matrix(Q, "Q").dtype
    noise = min(8 * d * max(np.finfo(dtype if dtype.kind == "f" else float).eps, EPS), 0.01)
    dense = MemoryRows(matrix).whole().dense()
    diagonal = np.abs(dense.diagonal())
    if dense.min() >= 0 and np.count_nonzero(dense) == np.count_nonzero(diagonal):
        return Term.of(Norm(2.0, per_entry(diagonal, "Q", None), None, names))
    # With a diagonal of ones, the eigenvalues do not depend on the units of the columns.
    scale = np.sqrt(np.where(diagonal > 0, diagonal, diagonal.max() or 1.0))
    scaled = dense / scale / scale[:, None]
    if np.abs(scaled - scaled.T).max() > max(noise, 1e-8):
        raise InputError("quadratic() needs a symmetric Q. (Q + Q.T) / 2 gives the same penalty.")
    root, is_exact = _root((scaled + scaled.T) / 2, noise)
    root *= scale
    root.flags.writeable = False
    return Term.of(Norm(2.0, 1.0, root, names, None if is_exact else "psd"))


def _root(scaled: Array, noise: float) -> tuple[Array, bool]:
    """Return an R for a matrix with a unit diagonal, and whether nothing had to be clipped."""
    root, failed = linalg.lapack.dpotrf(scaled)
    if not failed and linalg.lapack.dpocon(root, 1.0)[0] > _SCATTER * len(root) * EPS:
        return np.ascontiguousarray(root), True
    values, vectors = linalg.eigh(scaled)
    if values[0] < -noise * values[-1]:
        raise InputError(
            f"quadratic() needs a positive semidefinite Q, but this one is indefinite: scaled to a "
            f"unit diagonal, it has the eigenvalue {values[0]:.3g}. So the penalty is not convex. "
            "Add a multiple of the identity, or check how Q was computed."
        )
    # Eigenvalues that are rounding error, and far below all others, stand for zero.
    # A negative one shows the size of Q's own error. Otherwise there is only that of ``eigh``.
    least = max(-values[0], EPS * values[-1])
    tiny = values <= _SCATTER * least
    if values[~tiny][0] > _GAP * np.abs(values[tiny]).max(initial=0):
        clipped = np.where(tiny, 0.0, values)
    else:
        # A kernel's fade into the noise. At zero, they would let w fit the data's noise for free.
        clipped = np.maximum(values, least)
    root = (np.sqrt(clipped)[:, None] * vectors.T)[clipped > 0]
    return root, bool(clipped.all() and np.array_equal(clipped, values))


def bounds(lower: Any = None, upper: Any = None, *, matrix: Any = None) -> Bounds:
    """Return the constraint lower ≤ Mw ≤ upper.

    Parameters
    ----------
    lower, upper : number or array, optional
        One for each coefficient, or for each row of ``matrix``. Equal ends make an equality, and
        None, an infinity or a value beyond ±1e150 is no end.
    matrix : matrix of shape (m, d), optional
        M, dense or sparse. The default is the identity.
    """
    M, names = load_matrix(matrix, "bounds()")
    ends = []
    for name, given, none in (("lower", lower, -np.inf), ("upper", upper, np.inf)):
        if isinstance(given, list | tuple):
            given = [none if each is None else each for each in given]
        end = per_entry(none if given is None else given, f"{name} of bounds()", M)
        # No coefficient gets this far, and sums of such ends would overflow.
        ends.append(per_entry(np.where(np.sign(none) * end > LARGEST, none, end), name, M))
    names = names_of_columns(
        matrix, names, {"lower of bounds()": lower, "upper of bounds()": upper}
    )
    if len({np.size(end) for end in ends if np.ndim(end)}) > 1:
        raise InputError(
            f"bounds() has {np.size(ends[0])} values in lower and {np.size(ends[1])} in upper. "
            "Give equally many, or one number for all."
        )
    low, high = np.broadcast_arrays(*np.atleast_1d(*ends))
    for bad in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf))[:1]:
        raise InputError(
            f"bounds() has lower = {low[bad]:g} and upper = {high[bad]:g} at position {bad}, and "
            "no number lies between them. lower must not be above upper; None is no end."
        )
    if (farthest := np.maximum(low, -high).max(initial=0)) > LARGEST:
        raise InputError(
            f"bounds() asks for a value of size {farthest:g}, whose square overflows. Rescale it "
            f"to below {LARGEST:g}."
        )
    return Bounds(ends[0], ends[1], M, names)
