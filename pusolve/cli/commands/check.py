"""``pusolve check``: judge someone's coefficients."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pusolve import Problem, Proof, Verdict, check, verify
from pusolve.certificate.verify import require_verifiable
from pusolve.cli.console import Console
from pusolve.cli.posing import pose_flags, read_answer
from pusolve.learn.saved.model import Model
from pusolve.reference.judge import enclosure, excess_over


def run(args: Namespace, console: Console) -> bool:
    given = read_answer(args.coef)
    posed = pose_flags(args, console, given if isinstance(given, Model) else None)
    coef, intercept = posed.answer(given, args.coef, args.intercept, console)
    if args.exact:
        require_verifiable(posed.problem)
    with console.working("checking"):
        verdict = check(posed.problem, coef, intercept, tol=args.tol, progress=console.detail)
    text, data = str(verdict), {**verdict.to_dict(), "feature_names": posed.feature_names}
    if not args.exact:
        console.result(text, data)
        return verdict.ok
    with console.working("verifying"):
        proof = _prove(posed.problem, coef, intercept, verdict, console)
    console.result(f"{text}\n{_describe(proof)}", {**data, "exact": asdict(proof)})
    return verdict.ok and proof.ok is True


def _prove(
    problem: Problem, coef: Any, intercept: float, verdict: Verdict, console: Console
) -> Proof:
    """Verify that the answer lies at most the verdict's excess above its lower bound."""
    claim = verdict.solution
    if claim.status not in ("unbounded", "infeasible"):
        model = problem.read_model(coef, intercept if problem.fit_intercept else 0.0)
        answer: dict[str, Any] = {"coef": np.array(model[0]), "intercept": model[1]}
        gap = verdict.excess
        if verdict.solution.gap > verdict.allowance / 100:  # The objective has too few digits.
            upper = enclosure(problem, np.append(*model), verdict.solution.tol).upper
            gap = max(gap, excess_over(upper, claim.lower_bound))
        claim = replace(claim, **answer, gap=gap, status="inaccurate")
    return verify(problem, claim, progress=console.detail)


def _describe(proof: Proof) -> str:
    word = {True: "confirms this", False: "refutes this", None: "cannot tell"}[proof.ok]
    text = f"Exact arithmetic {word}. {proof.reason}"
    if np.isfinite([proof.lower, proof.upper]).all():
        text += (
            f"\nThe optimum is at least {proof.lower!r}, and the answer's objective is at most "
            f"{proof.upper!r}."
        )
    return text
