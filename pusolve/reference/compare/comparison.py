"""The result of ``compare``, and its forms as text, HTML and JSON."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.reference.layout import as_html, as_text, one_line, plain
from pusolve.reference.tight import NO_OPTIMUM
from pusolve.solvers import Solution

_COLUMNS = {
    "solver": "",
    "claimed": "",
    "status": "",
    "objective": ".10g",
    "excess": ".1e",
    "violation": ".1e",
    "coef_error": ".1e",
    "solver_seconds": ".4f",
    "iterations": "d",
}


@dataclass(frozen=True, eq=False)
class Row(Stored):
    """How one solver, or one candidate, did. A number that does not apply is NaN.

    Attributes
    ----------
    solver : str
    claimed : str
        The solver's own word; empty for a candidate, and for a solver that did not run.
    status : str
        Our verdict: "optimal", "inaccurate", "failed", "declined" or "local". Or "unbounded",
        "unattained" or "infeasible", which mean that the solver said so, and that it is proven.
    objective : float
        Recomputed from the data.
    excess : float
        The least bound on ``objective`` less the optimum that any row proved. A loss that is not
        convex has no useful bound, so there it is the excess over the lowest objective. An answer
        that breaks a constraint has none.
    coef_error : float
        ‖w − w_best‖/‖w_best‖, or ‖w‖ if w_best is zero.
    seconds : float
        Compilation and the certificate included.
    note : str
        Why it failed, declined or stopped, and anything else that the solver reported.
    solution : Solution or None
        What ``solve`` returned, if there is an answer. ``coef`` and ``intercept`` are its own.
    solver_seconds : float
        The solver's own time, without our judging.
    iterations : int or None
    violation : float
        The most by which the answer breaks a constraint.
    false_claim : bool
        Whether it said "optimal", "unbounded" or "infeasible", and is proven wrong.
    """

    solver: str
    claimed: str
    status: str
    objective: float = math.nan
    excess: float = math.nan
    coef_error: float = math.nan
    seconds: float = math.nan
    note: str = ""
    solution: Solution | None = field(default=None, repr=False)
    solver_seconds: float = math.nan
    iterations: int | None = None
    violation: float = math.nan
    false_claim: bool = False

    @property
    def certified(self) -> bool:
        """Whether it is proven right."""
        return self.status in ("optimal", "local", *NO_OPTIMUM)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the answer, as plain values that strict JSON can hold."""
        names = (*_COLUMNS, "seconds", "false_claim", "note")
        return {name: plain(getattr(self, name)) for name in names}

    @property
    def coef(self) -> Array | None:
        return None if self.solution is None else self.solution.coef

    @property
    def intercept(self) -> float:
        return math.nan if self.solution is None else self.solution.intercept


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Stored):
    """Several answers to one problem, judged against the best lower bound among them.

    Attributes
    ----------
    rows : tuple of Row
        The solvers in the order asked for, then the candidates.
    best : Row or None
        The row with the lowest objective that meets the constraints; the first, where only rounding
        separates them. None if the problem has no optimum.
    agree : bool
        Whether there is an answer, every answer is within ``tol``, and no claim is false. A solver
        that failed or declined gave none. A true "unbounded" or "infeasible" is a right answer.
    lower_bound, tol : float
    no_optimum : {"unbounded", "unattained", "infeasible"} or None
        Why the problem has no optimum, if that is proven.
    """

    rows: tuple[Row, ...]
    best: Row | None
    agree: bool
    lower_bound: float
    tol: float
    no_optimum: str | None = None

    @property
    def fastest(self) -> Row | None:
        """The row with the least ``solver_seconds`` among those that are proven right."""
        timed = (row for row in self.rows if row.certified and not math.isnan(row.solver_seconds))
        return min(timed, key=lambda row: row.solver_seconds, default=None)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that strict JSON can hold: None stands for NaN and infinity."""
        return {
            "rows": [row.to_dict() for row in self.rows],
            "best": self.best.solver if self.best else None,
            "fastest": self.fastest.solver if self.fastest else None,
            "agree": self.agree,
            "lower_bound": plain(self.lower_bound),
            "tol": self.tol,
            "no_optimum": self.no_optimum,
            "assumptions": sorted(
                {name for row in self.rows if row.solution for name in row.solution.assumptions}
            ),
        }

    def _verdict(self) -> str:
        statuses = [row.status for row in self.rows if row.solution is not None]
        if self.no_optimum:
            what = "infimum" if self.no_optimum == "unattained" else "problem"
            right = sum(row.certified for row in self.rows)
            verdict = f"The {what} is proved {self.no_optimum}. Solvers that said so: {right}."
        elif not statuses:
            verdict = "No solver gave an answer."
        elif "local" in statuses:
            same = "All answers have" if self.agree else "Not all answers have"
            verdict = f"{same} the same objective. This loss has local optima only."
        else:
            proved = f"{statuses.count('optimal')} of {len(statuses)}"
            verdict = f"Answers proved optimal at tol={self.tol:g}: {proved}."
        return verdict + (f" Fastest: {one_line(self.fastest.solver)}." if self.fastest else "")

    def _columns(self) -> dict[str, str]:
        broken = any(row.violation > 0 for row in self.rows)
        return {name: style for name, style in _COLUMNS.items() if broken or name != "violation"}

    def __repr__(self) -> str:
        who: dict[str, list[str]] = {}
        for row in self.rows:
            if row.note:
                who.setdefault(row.note, []).append(row.solver)
        notes = [
            textwrap.fill(one_line(f"{', '.join(names)}: {note}"), 100, subsequent_indent="  ")
            for note, names in who.items()
        ]
        return "\n".join([as_text(self.rows, self._columns()), self._verdict(), *notes])

    def _repr_html_(self) -> str:
        return as_html(self.rows, self._columns() | {"note": ""}, self._verdict())
