"""The commands and their flags. Nothing heavy is imported, so that help is instant.

A command is a ``_command`` here, and a module of the same name in ``commands`` whose
``run(args, console)`` returns whether it passed.
"""

import re
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any, NoReturn

from pusolve import __version__
from pusolve.cli import flags
from pusolve.errors import InputError

PANELS = ("scores", "boundary", "cv", "path", "losses")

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
            from difflib import get_close_matches

            close = get_close_matches(extra[0], self._option_string_actions, n=1)
            hint = f". Did you mean {close[0]}?" if close else ""
            self.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
        return found, extra

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


def _command(commands: Any, name: str, usage: str, summary: str, *examples: str) -> ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        usage=f"pusolve {name} {usage}",
        description=summary[0].upper() + summary[1:] + ".",
        epilog="example:\n" + "\n".join(f"  pusolve {name} {line}".rstrip() for line in examples),
    )
    if name != "demo":
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _add_tol(parser: ArgumentParser, default: float) -> None:
    parser.add_argument(
        "--tol",
        type=flags.share,
        default=default,
        metavar="T",
        help=f"the relative gap that counts as optimal (default: {default:g})",
    )


def _add_rank(commands: Any) -> None:
    parser = _command(
        commands,
        "rank",
        "DATA --label COL [-o RANKING] [options]\n"
        "       pusolve rank --positives FILE --unlabeled FILE [-o RANKING] [options]",
        "list the unlabeled rows, the likeliest positives first",
        "sites.csv --label presence --top 20 --plot responses.png",
        "--positives buyers.xlsx --unlabeled all.csv -o leads.xlsx --save model.json",
    )
    flags.add_listing(parser, "RANKING")
    add = parser.add_argument
    add("--save", "--save-model", metavar="MODEL", help="save the model as JSON, for predict")
    add("--plot", metavar="FILE", help="draw response curves, as .png, .svg or .pdf")
    about = (
        "the share of positives among the unlabeled rows, for probabilities (default: estimated)"
    )
    add("--prior", type=flags.share, metavar="P", help=about)
    add("--seed", type=flags.natural, default=0, metavar="N", help="for folds and samples")
    flags.add_data(parser, folders=True, ridge=False)


def _add_fit(commands: Any) -> None:
    parser = _command(
        commands,
        "fit",
        "DATA (--label COL | --target COL) [-o MODEL] [options]\n"
        "       pusolve fit --positives FILE --unlabeled FILE [-o MODEL] [options]",
        "fit a PU classifier or a ridge regression, and save it",
        "sites.csv --label presence --categorical region -o model.json",
        "--positives buyers.xlsx --unlabeled all.csv --prior 0.2 --lam 0.01 -o model.json",
        "houses.csv --target price --standardize -o model.json --plot fit.png",
    )
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="the JSON file to save the model in")
    add("--plot", metavar="FILE", help="draw the fit, as .png, .svg or .pdf")
    add("--panels", metavar="LIST", help=f"what --plot shows, of {','.join(PANELS)}")
    add(
        "--basis",
        choices=["linear", "gaussian", "auto"],
        help="PU: gaussian and auto standardise and cross-validate "
        "(default: linear with --lam or --standardize, else auto)",
    )
    add("--solver", default="auto", metavar="NAME", help="default: auto; compare lists them")
    _add_tol(parser, 1e-8)
    add("--time-limit", type=flags.above_zero, metavar="S", help="seconds for the final solve")
    add("--seed", type=flags.natural, default=0, metavar="N", help="for folds and samples")
    flags.add_problem(parser, chooses=True)


def _add_predict(commands: Any) -> None:
    parser = _command(
        commands,
        "predict",
        "MODEL DATA [-o SCORES] [options]",
        "score rows with a saved model",
        "model.json new.csv -o scores.csv",
        "model.json sites.csv --top 20",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file saved by fit, rank or save_model")
    add("data", type=flags.path, metavar="DATA", help="any file or folder that fit reads")
    flags.add_listing(parser, "SCORES")
    add("--rank", action="store_true", help="highest score first, without the known positives")
    add("--positives", type=flags.path, metavar="FILE", help="known positives, to leave out")
    add("--label", metavar="COL", help="the column that marks them (default: the model's)")
    add("--positive", metavar="VALUE", help="their label there (default: the model's, or 1)")
    add("--probability", "--proba", action="store_true", help="add the chance of a positive")
    about = "predict 1 above this score, or with --probability above this chance"
    add("--threshold", type=flags.finite, metavar="T", help=about)
    flags.add_scheduler(parser)
    flags.add_reading(parser)


def _add_reference(commands: Any) -> None:
    problem = "DATA (--label COL --prior P | --target COL) --lam L"
    parser = _command(
        commands,
        "compare",
        f"{problem} [options]",
        "solve one problem with every solver, and see whether they agree",
        "data.csv --label s --prior 0.3 --lam 0.01 --plot solvers.png",
        "data.csv --target y --lam 0.1 --solvers closed_form,osqp --candidate mine.csv",
    )
    add = parser.add_argument
    add("--solvers", metavar="LIST", help="names separated by commas (default: all that apply)")
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="FILE",
        help="add a row for these coefficients, read as by check; may be repeated",
    )
    _add_tol(parser, 1e-8)
    add(
        "--time-limit",
        type=flags.above_zero,
        default=30.0,
        metavar="S",
        help="seconds for each solver (default: 30)",
    )
    add("--plot", metavar="FILE", help="draw time against accuracy, as .png, .svg or .pdf")
    flags.add_problem(parser)

    parser = _command(
        commands,
        "check",
        f"{problem} --coef FILE [options]",
        "check someone's coefficients, and say what they did differently",
        "data.csv --target y --lam 0.1 --coef from_r.csv",
        "data.mat --label s --prior 0.3 --lam 0.01 --coef w.mat --intercept -0.42",
        "exported.mat --coef w.csv --intercept last",
        "data.csv --coef model.json",
    )
    add = parser.add_argument
    add(
        "--coef",
        "--coefficients",
        required=True,
        metavar="FILE",
        help="CSV, JSON, .npy, .npz or .mat; or a saved model, which brings its own settings",
    )
    add(
        "--intercept",
        type=lambda text: text if text in ("first", "last") else flags.finite(text),
        metavar="B",
        help="its value, or its place among unnamed coefficients: first or last",
    )
    _add_tol(parser, 1e-6)
    flags.add_problem(parser)

    parser = _command(
        commands,
        "export",
        f"{problem} -o FILE [options]",
        "write a problem for another solver or language",
        "data.csv --label s --prior 0.3 --lam 0.01 -o problem.mps",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=".mps, .npz or .mat")
    flags.add_problem(parser)

    parser = _command(
        commands,
        "vectors",
        f"[{problem}] -o FILE [options]",
        "write test vectors: problems with their certified solutions",
        "-o vectors.json",
        "data.csv --label s --prior 0.3 --lam 0.01 -o mine.json",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a JSON file")
    flags.add_problem(parser)


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="pusolve",
        description="Ridge regression and positive-unlabeled (PU) learning, with a certificate\n"
        "on every answer. `pusolve COMMAND --help` lists a command's flags.",
        epilog=_OVERVIEW,
    )
    parser.add_argument("--version", action="version", version=f"pusolve {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, title="commands", metavar="COMMAND", prog="pusolve"
    )
    _add_rank(commands)
    _add_fit(commands)
    _add_predict(commands)
    _add_reference(commands)
    _command(commands, "demo", "", "solve ridge and PU problems beside every backend", "")
    return parser
