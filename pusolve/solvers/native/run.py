"""What a native method is, and what it is told about the solve that it is part of."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from pusolve.certificate import Iterate
from pusolve.form import NormalForm
from pusolve.rows import Meter

NEEDS_MEMORY = "it needs the whole matrix at once, and Dask data is never collected"


class TooSlowError(Exception):
    """An iterative method has cost about as much as the direct one behind it will."""


def factoring_cost(form: NormalForm) -> float:
    """Estimate what forming and factoring a Newton matrix costs, in passes over the data."""
    rows = form.rows
    order = min(rows.n_rows, rows.n_features)
    work: float = max(rows.n_rows, rows.n_features) * order**2
    if rows.is_sparse:  # A stored entry costs about four dense ones in a pass.
        work = min(work, 200 * rows.n_entries**2 / max(rows.n_rows, rows.n_features)) / 4
    return (work + order**3 / (12 if rows.is_sparse else 3)) / 12 / max(rows.n_entries, 1)


@dataclass
class Run:
    """The tolerance, the clock and the record of one solve."""

    tol: float
    meter: Meter
    report: Callable[[str], None] | None = None
    notes: list[str] = field(default_factory=list)
    latest: Iterate | None = None
    certifies: bool = True  # Whether what is yielded goes to the certificate.
    size: int = 0  # The entries of the problem that this one is a part of, if any.
    patience: float = math.inf  # Passes of CG that are worth making before a fallback is cheaper.

    def spend(self, passes: float) -> None:
        """Account for an iteration of conjugate gradients, and check the clock."""
        self.meter.passes += passes >= 1 and self.certifies  # A subproblem has its own rows.
        self.patience -= passes
        self.meter.check()

    def offer(self, iterate: Iterate, what: str, measure: float) -> None:
        """Record the answer to give if time runs out, show progress, and check the clock."""
        self.latest = iterate
        if self.report:
            self.report(f"{what} {measure:.3g}, pass {self.meter.passes}")
        self.meter.check()
        if self.patience < 0:
            raise TooSlowError

    def inner(self, form: NormalForm) -> "Run":
        """Return a run for a subproblem of ``form``, whose iterates are not answers to it."""
        size = self.size or form.rows.n_entries
        return replace(
            self, report=None, latest=None, certifies=False, patience=math.inf, size=size
        )

    def aim(self, form: NormalForm, objective: float) -> float:
        """Return the gap to stop at.

        A gap of ε leaves the coefficients open to about √ε, so small problems, on which another
        step costs next to nothing, go well past the tolerance.
        """
        entries = self.size or form.rows.n_entries
        tol = self.tol * (1e-6 if entries <= 10**4 else 1e-3 if entries <= 10**5 else 0.7)
        return form.allowance(max(tol, min(0.7 * self.tol, 1e-15)), objective)


@dataclass(frozen=True)
class Method:
    """A row of the table of native solvers."""

    name: str
    iterates: Callable[[NormalForm, Iterate | None, Run], Iterator[Iterate]]
    declines: Callable[[NormalForm], str | None]
