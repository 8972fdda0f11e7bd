"""``pusolve export``: write a problem for another solver or language."""

from argparse import Namespace

from pusolve import export
from pusolve.cli.console import Console
from pusolve.cli.destination import check_output
from pusolve.cli.inputs import input_paths
from pusolve.cli.posing import pose_flags
from pusolve.errors import InputError


def run(args: Namespace, console: Console) -> bool:
    check_output(args.output, input_paths(args))
    if not args.output.lower().endswith((".mps", ".npz", ".mat")):
        raise InputError(f"-o must end in .mps, .npz or .mat, which sets the format: {args.output}")
    posed = pose_flags(args, console)
    with console.working(f"writing {args.output}"):
        export(posed.problem, args.output)
    width = posed.problem.n_features
    report = {"output": args.output, "n_features": width, "feature_names": posed.feature_names}
    console.result(f"Wrote a problem with {width:,} features to {args.output}.", report)
    return True
