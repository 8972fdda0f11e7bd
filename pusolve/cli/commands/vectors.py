"""``pusolve vectors``: write problems with their certified solutions."""

from argparse import Namespace

from pusolve import write_vectors
from pusolve.cli.console import Console
from pusolve.cli.destination import check_output
from pusolve.cli.posing import describes_problem, pose_flags
from pusolve.errors import InputError


def run(args: Namespace, console: Console) -> bool:
    check_output(args.output, [args.data, args.positives, args.unlabeled])
    own = args.data is not None or describes_problem(args)
    if own and args.all:
        raise InputError("--all means the built-in problems. Leave it out to write your own.")
    problem = pose_flags(args, console).problem if own else None
    with console.working("solving"):
        names = [vector.name for vector in write_vectors(args.output, problem)]
    what = "the problem and its solution" if own else f"{len(names)} problems and their solutions"
    console.result(f"Wrote {what} to {args.output}.", {"output": args.output, "cases": names})
    return True
