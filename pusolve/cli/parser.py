"""The commands and their flags. Nothing heavy is imported, so that help is instant.

A command is a ``_command`` here, and a module of the same name in ``commands`` whose
``run(args, console)`` returns whether it passed.
"""

import re
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from difflib import get_close_matches
from typing import Any, NoReturn

from pusolve import __version__
from pusolve.cli import flags
from pusolve.errors import InputError

PANELS = ("scores", "boundary", "cv", "path", "losses")
_TOL = "the relative gap that counts as optimal (default: %(default)g)"

_OVERVIEW = """\
example:
  pusolve rank sites.csv --label presence -o ranked.csv
  pusolve fit sites.csv --label presence -o model.json
  pusolve predict model.json new.csv -o scores.csv

exit codes:
  0 success, 1 a failed check or an uncertified answer, 2 bad input, 3 a bug
"""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(**options, allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter)
        # Or argparse takes -1e-3 for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        found, extra = super().parse_known_args(args, namespace)
        if extra:
            close = get_close_matches(extra[0], self._option_string_actions, n=1)
            hint = f". Did you mean {close[0]}?" if close else ""
            self.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
        return found, extra

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


def _command(commands: Any, name: str, usage: str, summary: str, *examples: str) -> tuple[Any, Any]:
    """Return the parser of a new command, and the function that adds a flag to it."""
    parser = commands.add_parser(
        name,
        help=summary,
        usage=f"pusolve {name} {usage}".replace("\n", f"\n       pusolve {name} "),
        description=summary[0].upper() + summary[1:] + ".",
        epilog="example:\n" + "\n".join(f"  pusolve {name} {line}".rstrip() for line in examples),
    )
    if usage:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser, flags.adder(parser)


def _add_learning(commands: Any) -> None:
    parser, add = _command(
        commands,
        "rank",
        "DATA --label COL [options]\n--positives FILE --unlabeled FILE [options]",
        "list the unlabeled rows, the likeliest positives first",
        "sites.csv --label presence --top 20 --plot responses.png",
        "--positives buyers.xlsx --unlabeled all.csv -o leads.xlsx --save model.json",
    )
    flags.add_listing(parser)
    add("--save --save-model MODEL", "save the model as JSON, for predict")
    add("--plot FILE", "draw response curves, as .png, .svg or .pdf")
    add("--prior P", "the share of positives among the unlabeled (default: estimated)", flags.share)
    add("--seed N", "for folds and samples", flags.natural, 0)
    flags.add_data(parser, folders=True, ridge=False)

    parser, add = _command(
        commands,
        "fit",
        "DATA (--label COL | --target COL) [options]\n--positives FILE --unlabeled FILE [options]",
        "fit a PU classifier, a regression or a classifier, and save it",
        "sites.csv --label presence --categorical region -o model.json",
        "--positives buyers.xlsx --unlabeled all.csv --prior 0.2 --lam 0.01 -o model.json",
        "houses.csv --target price --standardize -o model.json --plot fit.png",
        "policies.csv --target claims --loss poisson --offset log_years --l1 1 --rule 1se",
    )
    add("-o --output MODEL", "the JSON file to save the model in")
    add("--plot FILE", "draw the fit, as .png, .svg or .pdf")
    add("--panels LIST", f"what --plot shows, of {','.join(PANELS)}")
    add(
        "--basis",
        "PU: gaussian and auto standardise and cross-validate "
        "(default: linear with --lam or --standardize, else auto)",
        ["linear", "gaussian", "auto"],
    )
    add(
        "--rule",
        "with --target, take the lam of least held-out loss (default), or the largest within one "
        "standard error of it",
        ["min", "1se"],
    )
    add("--solver NAME", "default: auto; compare lists them", default="auto")
    add("--tol T", _TOL, flags.share, 1e-8)
    add("--time-limit S", "seconds for the final solve", flags.above_zero)
    add("--seed N", "for folds and samples", flags.natural, 0)
    flags.add_problem(parser, chooses=True)

    parser, add = _command(
        commands,
        "predict",
        "MODEL DATA [options]",
        "score rows with a saved model",
        "model.json new.csv -o scores.csv --probability",
        "model.json all.csv --top 20 --positives buyers.xlsx",
    )
    parser.add_argument("model", metavar="MODEL", help="a file saved by rank, fit or save_model")
    parser.add_argument("data", type=flags.path, metavar="DATA", help="anything that fit reads")
    flags.add_listing(parser)
    add("--rank", "highest score first, without the known positives")
    add("--positives FILE", "known positives, to leave out of the ranking", flags.path)
    add("--label COL", "or the column that marks them (default: the model's)")
    add("--positive VALUE", "and their label there (default: the model's, or 1)")
    add("--offset COL", "the column to add to the score (default: the model's)")
    add("--probability --proba", "add the chance of a positive, or of each class")
    add("--threshold T", "predict 1 above this score, or with --probability chance", flags.finite)
    add("--numeric COLS", "features in which a code such as -9999 is a number", default=[])
    flags.add_reading(parser, folders=True)


def _add_reference(commands: Any) -> None:
    problem = "DATA (--label COL --prior P | --target COL) --lam L"
    parser, add = _command(
        commands,
        "compare",
        f"{problem} [options]",
        "solve one problem with every solver, and see whether they agree",
        "data.csv --label s --prior 0.3 --lam 0.01 --plot solvers.png",
        "data.csv --target y --lam 0.1 --solvers closed_form,osqp --candidate mine.csv",
    )
    add("--solvers LIST", "names separated by commas (default: all that apply)")
    add("--candidate FILE", "coefficients to add a row for; may be repeated", default=[])
    add("--tol T", _TOL, flags.share, 1e-8)
    add("--time-limit S", "seconds for each solver (default: 30)", flags.above_zero, 30.0)
    add("--plot FILE", "draw time against accuracy, as .png, .svg or .pdf")
    flags.add_problem(parser)

    parser, add = _command(
        commands,
        "benchmark",
        "[options]",
        "time every solver on a built-in suite, and judge each run",
        "--time-limit 5 --plot profile.png -o runs.csv",
        "--only lasso --solvers auto,osqp",
    )
    add("--solvers LIST", "names separated by commas (default: auto and every backend)")
    add("--only KIND", "the leading parts of the problems' names, such as lasso or pu/wine")
    add("--repeats N", "timed runs of each solver on each problem (default: 3)", flags.count, 3)
    add("--tol T", _TOL, flags.share, 1e-8)
    add("--time-limit S", "seconds for each run (default: 30)", flags.above_zero, 30.0)
    add("-o --output FILE", "write every run, as .csv, .tsv, .xlsx or .parquet")
    add("--plot FILE", "draw the performance profile, as .png, .svg or .pdf")

    parser, add = _command(
        commands,
        "check",
        f"{problem} --coef FILE [options]",
        "check someone's coefficients, and say what they did differently",
        "data.csv --target y --lam 0.1 --coef from_r.csv",
        "data.mat --label s --prior 0.3 --lam 0.01 --coef w.mat --intercept -0.42",
        "exported.mat --coef w.csv --intercept last",
        "data.csv --coef model.json",
    )
    about = "CSV, JSON, .npy, .npz or .mat; or a saved model, which brings its own settings"
    add("--coef --coefficients FILE", about, required=True)
    about = "its value, or its place among unnamed coefficients: first or last"
    add("--intercept B", about, lambda x: x if x in ("first", "last") else flags.finite(x))
    add("--tol T", _TOL, flags.share, 1e-6)
    add("--exact", "prove the excess again in exact arithmetic, and fail unless that confirms it")
    flags.add_problem(parser)

    parser, add = _command(
        commands,
        "export",
        f"{problem} -o FILE [options]",
        "write a problem for another solver or language",
        "data.csv --label s --prior 0.3 --lam 0.01 -o problem.mps",
    )
    add("-o --output FILE", ".mps, .npz or .mat", required=True)
    flags.add_problem(parser)

    parser, add = _command(
        commands,
        "vectors",
        f"[{problem}] -o FILE [options]",
        "write test vectors: problems with their certified solutions",
        "-o vectors.json",
        "data.csv --label s --prior 0.3 --lam 0.01 -o mine.json",
    )
    add("-o --output FILE", "a JSON file", required=True)
    add("--all", "write the built-in problems, as is done without DATA")
    flags.add_problem(parser)


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="pusolve",
        description="Regression, classification and positive-unlabeled (PU) learning, with a\n"
        "proof for every answer. `pusolve COMMAND --help` lists a command's flags.",
        epilog=_OVERVIEW,
    )
    parser.add_argument("--version", action="version", version=f"pusolve {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, title="commands", metavar="COMMAND", prog="pusolve"
    )
    _add_learning(commands)
    _add_reference(commands)
    _command(commands, "demo", "", "show a cross-validated path, the backends and a caught bug", "")
    return parser
