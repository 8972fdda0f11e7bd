"""``pusolve benchmark``: every solver on a built-in suite of problems."""

from argparse import Namespace
from functools import partial

import pusolve
from pusolve.cli import drawing
from pusolve.cli.console import Console
from pusolve.cli.destination import check_output
from pusolve.cli.write import check_table_name, write_table
from pusolve.reference.compare.suite import suite
from pusolve.reference.formats.battery import group


def run(args: Namespace, console: Console) -> bool:
    drawing.check_plot(args.plot, [args.output])
    if args.output is not None:
        check_output(args.output, [])
        check_table_name(args.output)
    problems = group(suite(), args.only)
    with console.working("timing"):
        result = pusolve.benchmark(
            problems,
            None if args.solvers is None else [x.strip() for x in args.solvers.split(",")],
            repeats=args.repeats,
            tol=args.tol,
            time_limit=args.time_limit,
            progress=console.detail,
        )
    if args.output is not None:
        write_table(args.output, [result.to_frame()])
    if args.plot is not None:
        drawing.save(args.plot, [partial(pusolve.plots.plot_profile, result)])
    console.result(str(result), result.to_dict())
    return any(standing.certified for standing in result.summary)
