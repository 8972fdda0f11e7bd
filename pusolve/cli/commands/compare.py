"""``pusolve compare``: one problem, every solver."""

from argparse import Namespace
from functools import partial

import pusolve
from pusolve.cli import drawing
from pusolve.cli.console import Console
from pusolve.cli.inputs import input_paths
from pusolve.cli.posing import pose_flags, read_answer


def run(args: Namespace, console: Console) -> bool:
    drawing.check_plot(args.plot, [*input_paths(args), *args.candidate])
    given = {path: read_answer(path) for path in args.candidate}
    posed = pose_flags(args, console)
    candidates = {path: posed.answer(answer, path, None, console) for path, answer in given.items()}
    solvers = None if args.solvers is None else [x.strip() for x in args.solvers.split(",")]
    with console.working("comparing"):
        comparison = pusolve.compare(
            posed.problem,
            solvers,
            tol=args.tol,
            time_limit=args.time_limit,
            candidates=candidates or None,
            progress=console.detail,
        )
    if args.plot is not None:
        drawing.save(args.plot, [partial(pusolve.plots.plot_comparison, comparison)])
    console.result(str(comparison), comparison.to_dict())
    # A backend that falls short is a finding. A candidate that does is a failed check.
    right = {row.solver for row in comparison.rows if row.certified}
    return bool(right) and right >= set(candidates)
