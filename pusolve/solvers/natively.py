"""Solve a lowered problem with the native methods, through whichever outer loop it needs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pusolve.certificate import Certificate, Iterate
from pusolve.certificate.rays import prove_ray
from pusolve.errors import InputError
from pusolve.form import Form
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.lowering import Lowering
from pusolve.rows import OutOfTimeError
from pusolve.solvers.convex import solve_form
from pusolve.solvers.largest import solve_largest
from pusolve.solvers.local import solve_locally
from pusolve.solvers.native.plan import NATIVE, choose
from pusolve.solvers.no_solution import NoMinimumError, inquest, require_consistent_bounds
from pusolve.solvers.protocol import Method, Run


def solve_convex(
    form: Form, start: Iterate | None, run: Run, method: Method | None = None
) -> Certificate:
    """Solve one convex form with this method if it can, and otherwise as ``auto`` would.

    Raises
    ------
    NoMinimumError
        If the form is proven to be unbounded or infeasible.
    """
    methods, why = ([method], "") if method and not method.declines(form) else choose(form)
    if not methods:
        reasons = "; ".join(f"{name}: {each.declines(form)}" for name, each in NATIVE.items())
        raise InputError(
            f"Every native solver declines this problem ({reasons}). Use fewer features, or load "
            "the data into memory."
        )
    if not run.record.solver:
        run.record.solver = methods[0].name
        if method is None:
            run.record.notes.append(f"auto chose {methods[0].name}: {why}.")
    require_consistent_bounds(form)
    return solve_form(form, start, run, methods, inquest)


@dataclass
class Natively:
    """A native method, or ``auto`` if that is None, at work on the forms of one problem."""

    lowering: Lowering
    method: Method | None
    unbounded: NoMinimumError | None = None  # On a path, a larger λ's ray is likely to serve again.

    def solve(self, problem: Problem, start: Iterate | None, run: Run) -> Certificate:
        """Solve at the problem's λ, or raise ``NoMinimumError``."""
        forms = self.lowering.forms(problem.lam)
        if not forms[0].is_convex:
            return solve_locally(forms, self._starts(problem, start, run), run, self._convex)
        if (known := self.unbounded) and known.ray is not None:
            with suppress(OutOfTimeError):
                if ray := prove_ray(forms[0], known.ray):
                    trusted = known.assumptions | ray.assumptions
                    raise replace(known, ray=ray.theta, assumptions=trusted)
        try:
            return solve_largest(forms, start, run, self._convex)
        except NoMinimumError as proof:
            self.unbounded = proof
            raise

    def _convex(self, form: Form, start: Iterate | None, run: Run) -> Certificate:
        return solve_convex(form, start, run, self.method)

    def _starts(
        self, problem: Problem, start: Iterate | None, run: Run
    ) -> Iterator[tuple[str, Array]]:
        """Yield the points from which to descend on a loss that is not convex, with their names."""
        coordinates = self.lowering.coordinates
        if start:
            yield "the given start", start.theta
        for near in problem.convex_starts():
            form = near.lowered(run.meter, compact=coordinates.columns is not None).form(near.lam)
            with suppress(NoMinimumError):
                model = form.coordinates.unpack(self._convex(form, None, run).theta)
                yield "the double-hinge solution", coordinates.pack(*model)
        yield "zero", 0 * self.lowering.spread
