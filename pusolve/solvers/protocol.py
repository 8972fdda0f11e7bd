"""What a method is, and what it is told about the solve that it is part of."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from pusolve.certificate import Certificate, Iterate
from pusolve.form import Form
from pusolve.rows import Meter

NEEDS_MEMORY = "it needs the whole matrix at once, and Dask data is never collected"

# A gap of ε leaves the coefficients open to about √ε. So small problems, on which another step
# costs next to nothing, go well past the tolerance: by entries, the share of it that is aimed at.
_AIMS = ((10**4, 1e-6), (10**5, 1e-3), (math.inf, 0.7))
_FINEST_AIM = 1e-15
_LEAST_ALLOWANCE = 1e-305


class TooSlowError(Exception):
    """An iterative method has cost about as much as the direct one behind it will."""


class DivergenceError(Exception):
    """The objective has fallen so far, or the multipliers risen, that there may be no solution."""


@dataclass
class Record:
    """What a solve tells the user beside its answer."""

    notes: list[str] = field(default_factory=list)
    iterations: int | None = None
    judging: float = 0.0  # The seconds that certificates took.
    solver: str = ""  # The first that ran.
    claimed: str = ""  # An outside solver's word for its status,
    seconds: float | None = None  # and its time.


@dataclass
class Run:
    """The tolerance, the clock and the record of one solve.

    Attributes
    ----------
    latest : Iterate or None
        The answer to give if time runs out.
    certifies : bool
        Whether what is yielded goes to the certificate. A subproblem's iterates do not.
    finishes : bool
        Whether an answer is taken to rounding level, where that is cheap.
    entries : int
        In the run of a subproblem, the whole problem's.
    size : float or None
        The scale of an excess, once a certificate or an outer method has told it.
    patience : float
        The passes of conjugate gradients that are worth making before a fallback is cheaper.
    floor : float
        The objective below which a method is stopped, so that a ray can be looked for.
    serves : callable or None
        Whether an answer that misses the tolerance will do, given how many were judged before it.
    may_be_infeasible : bool
        Whether a method that cannot meet the constraints stops, so that a proof can be sought.
    """

    tol: float
    meter: Meter
    report: Callable[[str], None] | None = None
    record: Record = field(default_factory=Record)
    latest: Iterate | None = None
    certifies: bool = True
    finishes: bool = True
    entries: int = 0
    size: float | None = None
    patience: float = math.inf
    floor: float = -math.inf
    serves: Callable[[Certificate, int], bool] | None = None
    may_be_infeasible: bool = False

    def spend(self, passes: float) -> None:
        """Account for an iteration of conjugate gradients, and check the clock."""
        self.meter.passes += passes > 0.9 and self.certifies  # A subproblem has its own rows.
        self.patience -= passes
        self.meter.check()

    def offer(self, iterate: Iterate, what: str, measure: float, objective: float = 0.0) -> None:
        """Record the best answer so far, show progress, and stop the method if it must stop."""
        self.latest = iterate
        self.record.iterations = (self.record.iterations or 0) + 1
        if self.report:
            self.report(f"{what} {measure:.3g}, pass {self.meter.passes}")
        self.meter.check()
        if objective < self.floor:
            raise DivergenceError
        if self.patience < 0:
            raise TooSlowError

    def inner(self, form: Form, objective: float | None = None) -> "Run":
        """Return a run for a subproblem of ``form``, whose objective is about ``objective``."""
        return replace(
            self,
            report=None,
            latest=None,
            certifies=False,
            entries=self.entries or form.n_entries,
            size=self.size or (None if objective is None else form.usual_size(objective)),
            patience=math.inf,
            floor=-math.inf,
            serves=None,
            may_be_infeasible=False,
        )

    def allowance(self, form: Form, objective: float) -> float:
        """Estimate the largest excess that counts as optimal."""
        return max(self.tol * (self.size or form.usual_size(objective)), _LEAST_ALLOWANCE)

    def aim(self, form: Form, objective: float) -> float:
        """Return the gap to stop at."""
        entries = self.entries or form.n_entries
        share = next(share for most, share in _AIMS if entries <= most)
        share = max(share, min(_AIMS[-1][1], _FINEST_AIM / self.tol))
        return share * self.allowance(form, objective)


@dataclass(frozen=True)
class Method:
    """A way to solve a convex form.

    ``iterates(form, start, run)`` yields a candidate whenever it believes that it is done, and is
    resumed only if the certificate fails. What it can reuse goes in the candidate's ``state``, and
    comes back in the next start's. ``declines(form)`` returns None or the reason. ``is_close`` says
    that even an answer which fails is a good start for the next method.
    """

    name: str
    iterates: Callable[[Form, Iterate | None, Run], Iterator[Iterate]]
    declines: Callable[[Form], str | None]
    is_close: bool = False
