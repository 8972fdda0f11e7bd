"""The result of ``compare``, and its forms as text, HTML and JSON."""

import html
import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

from pusolve.losses import Array
from pusolve.solvers import Solution

_WORDS = ("solver", "claimed", "status")
_NUMBERS = {"objective": ".10g", "excess": ".1e", "coef_error": ".1e", "seconds": ".3f"}


@dataclass(frozen=True, eq=False)
class Row:
    """How one solver, or one candidate, did. A number that does not apply is NaN.

    Attributes
    ----------
    solver : str
    claimed : str
        The solver's own word; empty for a candidate, and for a solver that did not run.
    status : {"optimal", "inaccurate", "failed", "declined", "local"}
        Our verdict, from ``excess`` alone.
    objective : float
        Recomputed from the data.
    excess : float
        ``objective`` less the best lower bound that any row proved. The ramp loss has no useful
        bound, so there it is the excess over the lowest objective.
    coef_error : float
        ‖w − w_best‖/‖w_best‖, or ‖w‖ if w_best is zero.
    seconds : float
        Compilation and the certificate included.
    note : str
        Why it failed, declined or stopped, and anything else that the solver reported.
    solution : Solution or None
        What ``solve`` returned, if there is an answer. ``coef`` and ``intercept`` are its own.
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

    @property
    def coef(self) -> Array | None:
        return None if self.solution is None else self.solution.coef

    @property
    def intercept(self) -> float:
        return math.nan if self.solution is None else self.solution.intercept


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several answers to one problem, judged against the best lower bound among them.

    Attributes
    ----------
    rows : tuple of Row
        The solvers in the order asked for, then the candidates.
    best : Row or None
        The row with the lowest objective; the first, where only rounding separates them.
    agree : bool
        Whether there is an answer, and every answer is within ``tol``. A solver that failed or
        declined gave none, and does not count.
    lower_bound, tol : float
    """

    rows: tuple[Row, ...]
    best: Row | None
    agree: bool
    lower_bound: float
    tol: float

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that strict JSON can hold: None stands for NaN and infinity."""
        rows = [
            {name: getattr(row, name) for name in _WORDS}
            | {name: _finite(getattr(row, name)) for name in _NUMBERS}
            | {"note": row.note}
            for row in self.rows
        ]
        return {
            "rows": rows,
            "best": self.best.solver if self.best else None,
            "agree": self.agree,
            "lower_bound": _finite(self.lower_bound),
            "tol": self.tol,
        }

    def _verdict(self) -> str:
        statuses = [row.status for row in self.rows if row.solution is not None]
        if not statuses:
            return "No solver gave an answer."
        if "local" in statuses:
            same = "All answers have" if self.agree else "Not all answers have"
            return f"{same} the same objective. The ramp loss has local optima only."
        proved = f"{statuses.count('optimal')} of {len(statuses)}"
        return f"Answers proved optimal at tol={self.tol:g}: {proved}."

    def __repr__(self) -> str:
        table = [[*_WORDS, *_NUMBERS], *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        sides = "<" * len(_WORDS) + ">" * len(_NUMBERS)
        lines = [
            "  ".join(f"{cell:{s}{w}}" for cell, s, w in zip(cells, sides, widths, strict=True))
            for cells in table
        ]
        who: dict[str, list[str]] = {}
        for row in self.rows:
            if row.note:
                who.setdefault(row.note, []).append(row.solver)
        notes = [
            textwrap.fill(_one_line(f"{', '.join(names)}: {note}"), 100, subsequent_indent="  ")
            for note, names in who.items()
        ]
        return "\n".join([*lines, self._verdict(), *notes])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            sides = ["left"] * len(_WORDS) + ["right"] * len(_NUMBERS) + ["left"]
            parts = (
                f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        head = line("th", [*_WORDS, *_NUMBERS, "note"])
        body = "".join(line("td", [*_cells(row), row.note]) for row in self.rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{self._verdict()}</p>"


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _one_line(text: str) -> str:
    """Keep a name or a note from breaking the table, or sending controls to a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _cells(row: Row) -> list[str]:
    numbers = [(getattr(row, name), style) for name, style in _NUMBERS.items()]
    return [_one_line(getattr(row, name)) or "-" for name in _WORDS] + [
        "-" if math.isnan(value) else format(value, style) for value, style in numbers
    ]
