"""``pusolve check``: judge someone's coefficients."""

from argparse import Namespace

from pusolve.cli.coefficients import answer_for, read_coefficients
from pusolve.cli.console import Console
from pusolve.cli.model import Model
from pusolve.cli.posing import pose_flags
from pusolve.cli.terminal import in_flags
from pusolve.reference.check import check


def run(args: Namespace, console: Console) -> bool:
    given = read_coefficients(args.coef)
    posed = pose_flags(args, console, given if isinstance(given, Model) else None)
    coef, intercept = answer_for(posed, given, args.coef, args.intercept, console.note)
    with console.working("checking") as detail:
        verdict = check(posed.problem, coef, intercept, tol=args.tol, progress=detail)
    console.result(in_flags(verdict), {**verdict.to_dict(), "feature_names": posed.feature_names})
    return verdict.ok
