"""``pusolve check``: judge someone's coefficients."""

from argparse import Namespace

from pusolve import check
from pusolve.cli.console import Console
from pusolve.cli.posing import pose_flags, read_answer
from pusolve.learn.saved.model import Model


def run(args: Namespace, console: Console) -> bool:
    given = read_answer(args.coef)
    posed = pose_flags(args, console, given if isinstance(given, Model) else None)
    coef, intercept = posed.answer(given, args.coef, args.intercept, console)
    with console.working("checking"):
        verdict = check(posed.problem, coef, intercept, tol=args.tol, progress=console.detail)
    console.result(str(verdict), {**verdict.to_dict(), "feature_names": posed.feature_names})
    return verdict.ok
