"""Run methods on one convex form until an answer is certified."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pusolve.certificate import Certificate, Iterate, certify
from pusolve.certificate.rays import fades, feasible_point
from pusolve.form import Form
from pusolve.losses import Array, Square
from pusolve.penalties import Power
from pusolve.rows import OutOfTimeError
from pusolve.solvers.native.finish import finish
from pusolve.solvers.native.plan import choose, patience
from pusolve.solvers.protocol import DivergenceError, Method, Run, TooSlowError
from pusolve.solvers.rebase import CLOSE_FIT, Rebased

Convex = Callable[[Form, Iterate | None, Run], Certificate]
# Raises if it can prove that a form has no solution. It is given the method's last iterate.
Inquest = Callable[[Form, Iterate | None, Run], None]

_MOST_FAILURES = 15  # Candidates of one method that the certificate may turn down.
_MOST_UNBOUNDED = 4  # Equally good ones with no bound. Two methods that end so are the last.
_SUSPICIOUS = 1e3  # An objective this many J₀ below zero may be falling without end.
_WILD = 1e4  # Methods see no target further out than this many usual scores, unless that shows.
_SINGULAR = 1e8  # Such a condition is blamed where only orthonormal columns led to a proof.
_NEAR_MISS = 1e-5  # Of the objective's size, at a usual multiplier.
_MENDING = 4  # Times d³, the operations that moving a point onto its constraints can take.
_SHORTENINGS, _DUST, _FURTHER = 8, 1e-12, 4.0
SINGULAR = (
    "Some columns so nearly depend on each other that the best coefficients cancel beyond the "
    "digits of float64. Use fewer or orthogonal columns, such as Chebyshev polynomials for powers."
)


def judge(form: Form, iterate: Iterate, run: Run, *, quick: bool = False) -> Certificate:
    """Certify an iterate. Once time is up, or if ``quick``, only the cheap bounds are tried."""
    began = time.perf_counter()
    found = certify(form, iterate, run.tol, quick=quick)
    run.record.judging += time.perf_counter() - began
    return found


def best_of(candidates: Sequence[Certificate]) -> Certificate:
    """Return the best answer among some to one problem, with the best of their bounds."""

    def rank(each: Certificate) -> tuple[bool, float, float, float]:
        # Objectives that differ by less than their rounding are told apart by their excess.
        value = max(each.objective, least, 2 * lower - each.upper)  # As in ``bounded_by``.
        return each.objective == math.inf, each.breaches, value, each.excess

    lower = max(each.lower for each in candidates)
    least = max(min(each.upper for each in candidates), lower)
    best = min(candidates, key=rank)
    for other in candidates:
        best = best.bounded_by(other)
    return best


def _is_far_out(found: Certificate) -> bool:
    """Whether an answer breaks the constraints by more than a method's own inaccuracy would."""
    return found.breaches > _NEAR_MISS * min(found.yardstick.size, found.yardstick.ceiling)


class _Attempts:
    """The answers so far to ``form``. Methods are given ``working``, which has the same answer."""

    def __init__(self, form: Form, run: Run) -> None:
        self.form, self.run, self.solver = form, run, ""
        self.seen: list[Certificate] = []
        self.units, self.wild, self.has_squared = form, _WILD, False
        self.has_rebased = self.is_singular = False
        self._refuted: Iterate | None = None  # The last one to have had a full search.
        with form.meter.untimed():
            self.working = form.tamed(_WILD)

    def judged(self, iterate: Iterate, *, quick: bool = False) -> bool:
        """Certify an iterate, or a feasible point near it. Return whether that is optimal."""
        form, run = self.form, self.run
        if iterate is self._refuted:  # The next method may hand its start back.
            return False
        found, self._refuted = judge(form, iterate, run, quick=quick), None if quick else iterate
        # An optimum of zero has a scale only once the answer's dust is gone.
        is_dust = found.yardstick.scale < _DUST * found.yardstick.ceiling
        is_unfit = found.breaches or (is_dust and not found.proves(run.tol))
        if is_unfit and run.meter.affords(_MENDING * form.n_features**3):
            with run.meter.untimed():
                near = feasible_point(form, iterate.theta)
            if near:
                quick = quick and not is_dust
                found = judge(form, replace(iterate, theta=near.theta), run, quick=quick)
        self.seen.append(replace(found, solver=self.solver))
        return found.proves(run.tol) or bool(run.serves and run.serves(found, len(self.seen) - 1))

    def proved(self, iterate: Iterate) -> bool:
        """Finish and certify a candidate. If that fails, tell the method what to aim at."""
        exact = None if iterate.is_tentative else finish(self.units, iterate, self.run)
        if exact and self.judged(exact):
            return True
        is_proven = self.judged(iterate, quick=iterate.is_tentative)
        # A vertex can leave a proof no room, and then the dual from inside serves it too.
        if exact and (both := self.seen[-2].bounded_by(self.seen[-1])).proves(self.run.tol):
            rise = both.objective - self.seen[-1].upper  # An optimum of zero would excuse any.
            self.seen += [both] * (not is_proven or rise <= self.run.tol * both.yardstick.size)
            return True
        if is_proven or (not iterate.is_tentative and self._vanishes()):
            return True
        if self.seen[-1].objective < math.inf:
            self.run.size = self.seen[-1].yardstick.allowance(self.run.tol) / self.run.tol
        return False

    def faded(self) -> bool:
        """Try whether losses that have all but faded do so wholly further along the same ray."""
        last, form = self.seen[-1], self.form
        is_faint = 0 < last.objective - form.constant < self.run.tol * form.baseline
        if not (is_faint and form.data and all(fades(part.shape) for part in form.data)):
            return False
        return self._guessed(_FURTHER * last.theta, quick=True)

    def _guessed(self, theta: Array, *, quick: bool = False) -> bool:
        """Certify a point that no method gave, and forget it unless it is optimal."""
        if not (is_proven := self.judged(Iterate(theta), quick=quick)):
            self.seen.pop()
        return is_proven

    def _vanishes(self) -> bool:
        """Try once whether high powers are zero, which methods only crawl to. Squares then are."""
        parts = self.form.parts
        flat = [part for part in parts if isinstance(part.shape, Power) and part.shape.q > 2]
        if self.has_squared or not flat or self.seen[-1].lower > self.form.constant:
            return False
        self.has_squared = True
        form = self.form.having(replace(p, shape=Square(1.0)) if p in flat else p for p in parts)
        form = replace(form, baseline=form.objective(0 * form.spread))
        found = solve_form(form, None, Run(self.run.tol, self.run.meter), choose(form)[0])
        return self._guessed(found.theta)

    def rebased(self, methods: Sequence[Method]) -> bool:
        """Try once to solve in orthonormal columns, and round a close fit in its own units.

        A method that is alone may have been named, so that no other may stand in for it.
        """
        has_tried, self.has_rebased = self.has_rebased, True
        if has_tried or not (other := Rebased.of(self.form, self.seen)):
            return False
        form, run = other.form(), Run(self.run.tol / 4, self.run.meter)
        methods = choose(form)[0] if methods[1:] else [m for m in methods if not m.declines(form)]
        if not methods:
            return False
        found = solve_form(form, None, run, methods)
        self.run.record.notes.append("It was solved again in orthonormal columns.")
        self.solver = found.solver
        self.is_singular = other.condition > _SINGULAR and found.proves(run.tol)
        return self.judged(other.undone(found.iterate))

    def n_unbounded(self, first: int = 0) -> int:
        """Count the answers from ``first`` on that are as good as the last, and have no bound."""
        last = self.seen[-1]
        near = last.yardstick.allowance(self.run.tol)
        alike = (each for each in self.seen[first:] if abs(each.upper - last.upper) <= near)
        return sum(each.lower == -math.inf for each in alike)

    def polished(self, iterate: Iterate) -> bool:
        """Try to finish a start, or what a method has given up on. Its face may be right."""
        exact = finish(self.units, iterate, self.run)
        return bool(exact and self.judged(exact))

    def reworked(self) -> bool:
        """Change the working form if the last answer shows it to be unfit. Return whether so."""
        last, form = self.seen[-1], self.form
        if self.working is not self.units and not last.proves(math.sqrt(self.run.tol)):
            self.wild *= _WILD
        elif 0 < last.yardstick.scale < CLOSE_FIT * self.units.baseline and not last.breaches:
            self.units = form.at_size(last.yardstick.scale)
        else:
            return False
        self.working = self.units.tamed(self.wild * form.scale / self.units.scale)
        return True

    def fall_back(self, start: Iterate | None) -> None:
        """Add the plain points that may be better than anything that a method reached."""
        form = self.form
        if start:
            self.judged(start, quick=True)
        if any(each.upper <= form.baseline for each in self.seen):
            return
        # An early iterate may overshoot, and yet point the right way.
        theta = best_of(self.seen).theta if self.seen else np.zeros(form.n_features + 1)
        shares = [0.0, *(0.25**k for k in range(1, _SHORTENINGS * form.in_memory))]
        with form.meter.untimed():
            points = [form.penalty.project(share * np.nan_to_num(theta)) for share in shares]
            self.judged(
                Iterate(min(points, key=form.objective) if shares[1:] else points[0]), quick=True
            )


def solve_form(
    form: Form,
    start: Iterate | None,
    run: Run,
    methods: Sequence[Method],
    inquest: Inquest | None = None,
) -> Certificate:
    """Return the first answer that is proved optimal, or else the best that any method found."""
    attempts, claimed, waiting, run.size = _Attempts(form, run), "stalled", list(methods), None
    doubtful = inquest and form.may_be_unbounded and not form.penalty.is_strong
    usual = form.baseline or float(np.abs(form.linear) @ (form.scale / form.spread))
    run.floor = form.constant - _SUSPICIOUS * usual if doubtful else -math.inf
    budget, given = patience(form), start if start and start.is_given else None
    is_limited = any(part.shape.is_constraint for part in form.parts)
    run.may_be_infeasible = is_limited and bool(inquest)
    slow: list[Method] = []
    while waiting:
        method = waiting.pop(0)
        attempts.solver, run.latest, trouble = method.name, None, "could not be certified"
        run.patience, n_seen = budget if waiting else math.inf, len(attempts.seen)
        try:
            try:
                first, given = given, None
                if first and attempts.polished(first):
                    return attempts.seen[-1]
                for iterate in islice(
                    method.iterates(attempts.working, start, run), _MOST_FAILURES
                ):
                    if attempts.proved(iterate):
                        return attempts.seen[-1]
                    if not (iterate.is_tentative or iterate.is_exact) and attempts.reworked():
                        start = Iterate(iterate.theta)
                        waiting.insert(0, method)
                        break
                    if not iterate.is_tentative and attempts.n_unbounded(n_seen) >= _MOST_UNBOUNDED:
                        waiting = waiting if attempts.n_unbounded() < 2 * _MOST_UNBOUNDED else []
                        break
            except np.linalg.LinAlgError as error:
                trouble = f"broke down ({error})"
            except TooSlowError:
                # So that all who give up cost about as much as the factorisations that follow.
                trouble, budget, slow = "was converging slowly", budget / 4, slow or [method]
            except DivergenceError:
                waiting.insert(0, method)  # If there is no ray, it is let go on.
            # A method that thought it was done was not held up by there being no solution.
            is_broken = is_limited and all(map(_is_far_out, attempts.seen[n_seen:]))
            is_open = not waiting or waiting[0] is method or is_broken
            if run.latest and attempts.polished(run.latest):
                return attempts.seen[-1]
            if inquest and is_open:
                inquest(form, run.latest, run)
                run.may_be_infeasible = False
                inquest = None if run.latest else inquest  # An iterate may yet show a ray.
            if method not in waiting[:1] + slow * bool(waiting) and attempts.rebased(methods):
                return attempts.seen[-1]
        except OutOfTimeError:
            claimed = "time_limit"
        run.floor = run.floor if inquest else -math.inf
        if run.latest and (attempts.judged(run.latest, quick=True) or attempts.faded()):
            return attempts.seen[-1]
        if claimed == "time_limit":
            run.record.notes.append("The time limit was reached; this is the best iterate so far.")
            break
        if not waiting:  # Slowly is better than not at all.
            waiting, slow = slow, []
        if waiting and waiting[0] is not method:
            run.record.notes.append(f"{method.name} {trouble}, so auto moved to {waiting[0].name}.")
            if run.latest is not None:  # A method that took no step has not spoilt the start.
                start = run.latest if method.is_close else None
    attempts.fall_back(start)
    best, troubles = best_of(attempts.seen), (e.trouble for e in attempts.seen if not e.breaches)
    trouble = SINGULAR if attempts.is_singular else best.trouble or next(filter(None, troubles), "")
    return replace(best, iterate=replace(best.iterate, claimed=claimed), trouble=trouble)
