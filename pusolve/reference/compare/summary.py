"""The result of ``benchmark``: every run, and how each solver did over all problems."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import TYPE_CHECKING, Any, NamedTuple

from pusolve.moved import Stored
from pusolve.reference.compare.comparison import Comparison, Row
from pusolve.reference.layout import as_html, as_text, plain

if TYPE_CHECKING:
    from pandas import DataFrame

# Added to each time before the geometric mean and taken off after it, so that the problems which
# every solver finishes in a millisecond do not decide the ranking.
_SHIFT = 0.01

_COLUMNS = {
    "solver": "",
    "certified": ".0%",
    "declined": "d",
    "inaccurate": "d",
    "failed": "d",
    "false_claims": "d",
    "mean_seconds": ".4f",
}


class Standing(NamedTuple):
    """How one solver did. A problem counts by the solver's worst run on it.

    Attributes
    ----------
    solver : str
    certified : float
        The share of all problems on which it is proven right.
    declined, inaccurate, failed : int
        How many of the other problems had each status.
    false_claims : int
        On how many problems it made a claim that is proven wrong.
    mean_seconds : float
        The shifted geometric mean of its own median times. A problem that is not certified counts
        as the time limit or, without one, as the longest run of any solver.
    """

    solver: str
    certified: float
    declined: int
    inaccurate: int
    failed: int
    false_claims: int
    mean_seconds: float


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Stored):
    """Several solvers on several problems. It prints as its ``summary``.

    Attributes
    ----------
    comparisons : mapping from a problem's name to Comparison
        Each has one row per timed run, in the order in which they ran.
    solvers : tuple of str
    tol : float
    time_limit : float or None
    """

    comparisons: Mapping[str, Comparison]
    solvers: tuple[str, ...]
    tol: float
    time_limit: float | None

    def _runs(self, solver: str) -> list[list[Row]]:
        return [[row for row in c.rows if row.solver == solver] for c in self.comparisons.values()]

    def times(self, solver: str) -> list[float]:
        """Return a solver's median time on each problem, or infinity where it is not certified."""
        return [
            median(row.solver_seconds for row in runs)
            if all(row.certified for row in runs)
            else math.inf
            for runs in self._runs(solver)
        ]

    @property
    def summary(self) -> tuple[Standing, ...]:
        """One ``Standing`` per solver, from the least ``mean_seconds`` up."""
        spent = (row.solver_seconds for each in self.comparisons.values() for row in each.rows)
        charge = self.time_limit or max(filter(math.isfinite, spent), default=0.0)
        standings = (self._standing(solver, charge) for solver in self.solvers)
        return tuple(sorted(standings, key=lambda each: (each.mean_seconds, -each.certified)))

    def _standing(self, solver: str, charge: float) -> Standing:
        runs, times = self._runs(solver), self.times(solver)
        worst = Counter(min(each, key=lambda row: row.certified).status for each in runs)
        shifted = (_SHIFT + (charge if time == math.inf else time) for time in times)
        return Standing(
            solver,
            sum(map(math.isfinite, times)) / len(times),
            worst["declined"],
            worst["inaccurate"],
            worst["failed"],
            sum(any(row.false_claim for row in each) for each in runs),
            geometric_mean(shifted) - _SHIFT,
        )

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"problem": problem, "solver": solver, "repeat": repeat} | row.to_dict()
            for solver in self.solvers
            for problem, runs in zip(self.comparisons, self._runs(solver), strict=True)
            for repeat, row in enumerate(runs)
        ]

    def to_frame(self) -> "DataFrame":
        """Return one row per timed run: ``problem``, ``repeat`` and the fields of a ``Row``."""
        from pandas import DataFrame

        numbers = ("objective", "excess", "violation", "coef_error", "solver_seconds", "seconds")
        types = dict.fromkeys(numbers, "float64") | {"iterations": "Int64"}
        return DataFrame(self._records()).astype(types)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary and the runs, as plain values that strict JSON can hold."""
        summary = [{k: plain(v) for k, v in each._asdict().items()} for each in self.summary]
        limits = {"tol": self.tol, "time_limit": self.time_limit}
        return {"summary": summary, "runs": self._records()} | limits

    def _remark(self) -> str:
        charge = f"{self.time_limit:g} s" if self.time_limit else "the longest run"
        return (
            f"Problems: {len(self.comparisons)}, at tol={self.tol:g}. mean_seconds is the "
            f"geometric mean of each solver's own time, shifted by {_SHIFT:g} s. A problem that "
            f"is not certified counts as {charge}."
        )

    def __repr__(self) -> str:
        return f"{as_text(self.summary, _COLUMNS)}\n{textwrap.fill(self._remark(), 90)}"

    def _repr_html_(self) -> str:
        return as_html(self.summary, _COLUMNS, self._remark())
