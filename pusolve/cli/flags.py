"""The flags that several commands share, and the checks of their values."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}
_DECIMALS = {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","}


def _checked(convert: Callable[[str], Any], accept: Callable[[Any], bool], rule: str) -> Any:
    def parse(text: str) -> Any:
        try:
            value = convert(text)
        except (ValueError, KeyError):
            value = None
        if value is None or not accept(value):
            raise ArgumentTypeError(f"must be {rule}, got {text!r}")
        return value

    return parse


def _percent(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


share = _checked(_percent, lambda x: 0 < x < 1, "strictly between 0 and 1, such as 0.3 or 30%")
finite = _checked(float, math.isfinite, "a finite number")
above_zero = _checked(float, lambda x: 0 < x < math.inf, "a number above 0, such as 0.01")
from_zero = _checked(float, lambda x: 0 <= x < math.inf, "a number, 0 or more, such as 0.01")
count = _checked(int, lambda x: x > 0, "a whole number above 0")
natural = _checked(int, lambda x: 0 <= x < 2**32, "a whole number, 0 or more")
path = _checked(str, bool, "a file name")
_decimal = _checked(_DECIMALS.__getitem__, bool, "point or comma")
_separator = _checked(
    lambda text: _SEPARATORS.get(text, text),
    lambda text: len(text) == 1 and text.isascii() and text not in '"\r\n\0',
    "one character, or comma, semicolon, tab, space or pipe",
)


def name(text: str) -> str:
    """Accept double-hinge for double_hinge."""
    return text.strip().lower().replace("-", "_")


def add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading (detected unless given)")
    add = group.add_argument
    add("--separator", "--sep", type=_separator, metavar="CHAR", help="such as ';' or tab")
    add("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1251")
    add("--header-row", type=natural, metavar="N", help="the row with the names; 0 for none")
    add("--sheet", metavar="NAME", help="of an Excel file, by name or number")
    add("--variable", metavar="NAME", help="the matrix in a .npz or .mat file")
    add(
        "--missing",
        choices=["error", "drop", "impute", "indicate"],
        help="on a missing or non-numeric cell: stop (default), drop its row, impute the training "
        "mean or commonest category, or impute and indicate it in a feature of its own",
    )


def add_data(parser: ArgumentParser, *, folders: bool, ridge: bool) -> None:
    """The flags that say what to learn, from which files and columns."""
    parser.add_argument(
        "data",
        nargs="?",
        type=path,
        metavar="DATA",
        help="CSV, TSV (also .gz, or - for standard input), Excel, Parquet, LIBSVM, .npz or .mat"
        + (", or a folder of Parquet files" if folders else ""),
    )
    add = parser.add_argument_group("what to learn").add_argument
    add("--label", metavar="COL", help="PU learning: the column that marks the known positives")
    add("--positive", metavar="VALUE", help="the label of the positives, if not 1, yes or TRUE")
    add(
        "--positives",
        type=path,
        metavar="FILE",
        help="PU learning from two files: the known positives",
    )
    add("--unlabeled", "--unlabelled", type=path, metavar="FILE", help="and the unlabeled rows")
    if ridge:
        add("--target", metavar="COL", help="ridge regression: the column to predict")
    else:
        parser.set_defaults(target=None)
    add("--weight", metavar="COL", help="a column of row weights")

    add = parser.add_argument_group("columns (names separated by commas)").add_argument
    for flag, text in [
        ("--features", "use these columns alone, in this order"),
        ("--ignore", "leave these out"),
        ("--categorical", "one-hot encode these, even if they hold numbers"),
        ("--numeric", "use these as numbers, even if they look like identifiers"),
    ]:
        add(flag, action="append", default=[], metavar="COLS", help=text)
    add_reading(parser)
    if folders:
        add_scheduler(parser)


def add_problem(parser: ArgumentParser, *, chooses: bool = False) -> None:
    """The flags that say which problem to pose. ``chooses``: prior and λ may be left out."""
    add_data(parser, folders=chooses, ridge=True)
    group = parser.add_argument_group("the problem")
    add = group.add_argument
    estimated, tuned = (" (default: estimated)", " (default: cross-validated)")
    add(
        "--prior",
        type=share,
        metavar="P",
        help="the share of positives among the unlabeled rows" + estimated * chooses,
    )
    penalty = group.add_mutually_exclusive_group().add_argument
    penalty(
        "--lam",
        "--lambda",
        type=from_zero,
        metavar="L",
        help="the penalty, as lam in Python" + tuned * chooses,
    )
    penalty("--alpha", type=from_zero, metavar="A", help="ridge: scikit-learn's alpha, 2 n lam")
    add("--loss", type=name, metavar="NAME", help="double_hinge (default), logistic or squared")
    add("--loss-scale", type=above_zero, metavar="S", help="multiplies the loss (default: 1)")
    add(
        "--risk",
        choices=["unbiased", "nonnegative", "weighted"],
        help="default: unbiased. weighted also takes the hinge and ramp losses",
    )
    add(
        "--sampling",
        choices=["two-sample", "one-sample"],
        help="one-sample: the labelled rows were picked at random from this table's positives, "
        "and the prior is the share in the whole table (default: two-sample)",
    )
    add("--no-intercept", action="store_true", help="fix the intercept at 0")
    add("--standardize", "--standardise", action="store_true", help="scale the features first")


def add_listing(parser: ArgumentParser, metavar: str) -> None:
    """The flags of a command that writes scored rows."""
    add = parser.add_argument
    formats = ".csv, .tsv, .csv.gz, .xlsx or .parquet (default: CSV on standard output)"
    add("-o", "--output", metavar=metavar, help=formats)
    add("--top", type=count, metavar="N", help="write the first N rows of the ranking alone")
    for flag, text in [
        ("--keep", "features to copy to the output; all other columns are copied anyway"),
        ("--match", "what tells a row of --positives (default: the features and any identifiers)"),
    ]:
        add(flag, action="append", default=[], metavar="COLS", help=text)


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="stream a Parquet folder on this Dask cluster"
    )
