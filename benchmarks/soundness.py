"""Hold every stated bound against exact arithmetic, on small and badly conditioned problems.

    python -m benchmarks.soundness --cases 20000 --jobs 2

A case is one problem with a native solver's answer and, in every third, an outside answer for
``solve`` or ``check`` to judge. The exit status is 1 if a bound is false or a case crashes.
"""

import argparse
import math
import sys
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

import pusolve as ps
from benchmarks.soundness_cases import Draw
from pusolve.solvers.native.plan import NATIVE
from pusolve.solvers.table import reason_to_decline

CERTIFIED = ("optimal", "unbounded", "unattained", "infeasible")
TIME_LIMIT = 10  # Seconds. Nearly every solve needs under a hundredth of this.


@dataclass(frozen=True)
class Claim:
    """One statement of pusolve's, and what ``verify`` made of it.

    ``source`` is "auto", "named" for a native solver chosen by name, "path", "outside" or "check".
    """

    seed: int
    source: str
    about: str
    status: str
    ordinary: bool = False
    plain: bool = False
    joint: bool = False
    assumptions: tuple = ()
    ok: bool | None = None
    reason: str = ""

    @property
    def is_false(self):
        return self.ok is False and not self.assumptions

    def __str__(self):
        return f"seed {self.seed}, {self.source} ({self.about}): {self.status}. {self.reason}"


class Fixed:
    """An outside solver that has its answer ready."""

    name = "fixed"

    def __init__(self, answer):
        self.answer = answer

    def solve(self, problem, **options):
        return self.answer


def outside_answer(draw, best):
    """Return the name of a kind of answer, and one of that kind."""
    rng, coef = draw.rng, best.coef
    kind = draw.pick(("good", "no dual", "near", "bad", "wasteful", "wasteful", "unconstrained"))

    def shaken(values, size):
        return values * (1 + size * rng.normal(size=np.shape(values)))

    if kind == "near":
        coef = shaken(coef, draw.magnitude(-15, -3))
    elif kind == "bad":
        coef = coef + draw.magnitude(-2, 1) * rng.normal(size=coef.shape) / draw.units
    elif kind == "wasteful":  # Along the direction that changes the scores least.
        flattest = np.linalg.svd(draw.X / draw.units)[2][-1] / draw.units
        coef = coef + draw.magnitude(-3, 12) * flattest
    elif kind == "unconstrained":
        free = ps.solve(draw.problem.replace(constraints=()), strict=False, time_limit=TIME_LIMIT)
        coef = free.coef if free.status == "optimal" else coef
    dual = None if kind == "no dual" else best.dual
    if dual is not None and kind in ("near", "bad"):
        dual = shaken(dual, draw.magnitude(-15, 0))
    multipliers = None if dual is None else best.multipliers
    return kind, ps.Answer(coef, best.intercept, dual=dual, multipliers=multipliers)


def as_lower_bound(problem, answer, verdict):
    """Restate ``check``'s excess as the claim that the optimum is at least objective − excess."""
    model = {"coef": np.array(answer.coef), "intercept": answer.intercept, "status": "inaccurate"}
    blank = replace(verdict.solution, **model, lower_bound=-math.inf, gap=math.inf)
    objective = math.nextafter(ps.verify(problem, blank).upper, -math.inf)
    if not math.isfinite(verdict.excess):
        return blank
    return replace(blank, lower_bound=math.nextafter(objective - verdict.excess, -math.inf))


def statements(draw):
    """Yield the source of each of a case's claims, a word on it, and the claim as a solution."""
    problem = draw.problem
    options = {"strict": False, "time_limit": TIME_LIMIT}
    names = draw.rng.permutation(sorted(NATIVE)).tolist() if draw.chance(0.5) else []
    form = problem.lowered(compact=True).form(problem.lam) if names else None
    able = (name for name in names if reason_to_decline(NATIVE[name], problem, form) is None)
    solver = next(able, "auto")
    best = ps.solve(problem, solver, **options)
    yield "auto" if solver == "auto" else "named", best.solver, best
    if draw.on_a_path and problem.lam:  # A batch has a proof of its own.
        lams = problem.lam * np.array([4, 2, 1])
        yield "path", "", ps.solve_path(problem, lams, **options)[2]
    if best.status not in ("optimal", "inaccurate") or not draw.chance(1 / 3):
        return
    kind, answer = outside_answer(draw, best)
    if draw.chance(0.5):
        tol = draw.pick((1e-3, 1e-8, 1e-13))  # A loose one stops a proof early, a tight one late.
        yield "outside", kind, ps.solve(problem, Fixed(answer), tol=tol, **options)
        return
    try:
        verdict = ps.check(problem, answer.coef, answer.intercept, diagnose=False)
    except (ps.NotConvergedError, ps.NoSolutionError):
        return  # It claims no excess.
    yield "check", kind, as_lower_bound(problem, answer, verdict)


def run_case(seed):
    """Return the claims of one case."""
    claims, about = [], ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ps.PusolveWarning)
            draw = Draw(seed)
            about = ", ".join([draw.family, *draw.traits])
            for source, word, solution in statements(draw):
                proof = ps.verify(draw.problem, solution)
                plain = draw.problem.penalty is None and not draw.problem.constraints
                stated = (
                    solution.status,
                    draw.ordinary,
                    plain,
                    draw.joint,
                    tuple(solution.assumptions),
                )
                claims.append(
                    Claim(seed, source, f"{word}; {about}", *stated, proof.ok, proof.reason)
                )
    except Exception:
        claims.append(Claim(seed, "case", about, "crashed", reason=traceback.format_exc(limit=-3)))
    return claims


def share(claims, test):
    return f"{sum(map(test, claims)) / len(claims):.1%}" if claims else "-"


def report(claims):
    groups = {
        "auto": [c for c in claims if c.source == "auto"],
        "auto, ordinary data": [c for c in claims if c.source == "auto" and c.ordinary],
        "auto, ℓ₂ and no constraints": [c for c in claims if c.source == "auto" and c.plain],
        "auto, joint cases": [c for c in claims if c.source == "auto" and c.joint],
        "named native solver": [c for c in claims if c.source == "named"],
        "last of a path": [c for c in claims if c.source == "path"],
        "outside answer": [c for c in claims if c.source == "outside"],
        "check's excess": [c for c in claims if c.source == "check"],
        "all": claims,
    }
    print("| Answer | Claims | Certified | With assumptions | Confirmed | Undecided | False |")
    print("|---|---|---|---|---|---|---|")
    for name, group in groups.items():
        native = [c for c in group if c.source in ("auto", "named")]
        cells = (
            name,
            f"{len(group):,}",
            share(native, lambda c: c.status in CERTIFIED),
            share(group, lambda c: bool(c.assumptions)),
            share(group, lambda c: c.ok is True),
            share(group, lambda c: c.ok is None),
            sum(c.is_false for c in group),
        )
        print("|", " | ".join(map(str, cells)), "|")
    print(
        "Statuses of native answers:",
        dict(Counter(c.status for c in claims if c.source in ("auto", "named"))),
    )
    print("Refuted, under an assumption:", sum(c.ok is False and not c.is_false for c in claims))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="the first case's; the rest count up")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--verbose", action="store_true", help="list what is left open, too")
    options = parser.parse_args(argv)
    seeds, began = range(options.seed, options.seed + options.cases), time.perf_counter()
    claims, faults = [], 0
    with ProcessPoolExecutor(options.jobs) as pool:
        cases = (
            pool.map(run_case, seeds, chunksize=10) if options.jobs > 1 else map(run_case, seeds)
        )
        for case in tqdm(cases, total=len(seeds), unit="case", disable=None):
            claims += case
            for claim in case:
                uncertified = claim.source == "auto" and claim.status not in CERTIFIED
                if claim.is_false or claim.status == "crashed":
                    faults += 1
                    tqdm.write(f"FAULT {claim}")
                elif options.verbose and (uncertified or not claim.ok):
                    tqdm.write(f"open {claim}")
    report(claims)
    print(f"{len(seeds):,} cases in {time.perf_counter() - began:.0f} s, with {faults} faults.")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
