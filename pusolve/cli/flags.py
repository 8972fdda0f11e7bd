"""The flags that several commands share, and the checks of their values."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

EVERY = "*"  # In a bound, the name of all the coefficients.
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
_part = _checked(_percent, lambda x: 0 <= x <= 1, "from 0 to 1, such as 0.5 or 50%")
finite = _checked(float, math.isfinite, "a finite number")
above_zero = _checked(float, lambda x: 0 < x < math.inf, "a number above 0, such as 0.01")
from_zero = _checked(float, lambda x: 0 <= x < math.inf, "a number, 0 or more, such as 0.01")
count = _checked(int, lambda x: x > 0, "a whole number above 0")
natural = _checked(int, lambda x: 0 <= x < 2**32, "a whole number, 0 or more")
_bit = _checked(int, lambda x: x in (0, 1), "0 or 1")
path = _checked(str, bool, "a file name")
_decimal = _checked(_DECIMALS.__getitem__, bool, "point or comma")
_order = _checked({"dmy": True, "mdy": False}.__getitem__, lambda _: True, "dmy or mdy")
_separator = _checked(
    lambda text: _SEPARATORS.get(text, text),
    lambda text: len(text) == 1 and text.isascii() and text not in '"\r\n\0',
    "one character, or comma, semicolon, tab, space or pipe",
)


def _bounds(text: str) -> list[tuple[str, float]]:
    """Read 0, or age=0,region=North=1. A name may hold commas and equals signs."""
    found, start = [], ""
    for item in text.split(","):
        name, equals, value = (start + item).rpartition("=")
        try:
            found.append((name.strip() if equals else EVERY, finite(value)))
            start = ""
        except ArgumentTypeError:
            start += item + ","
    if start or EVERY in dict(found[1:]):  # The second is a decimal comma.
        raise ArgumentTypeError(f"must be a number, or such as age=0,price=1.5, got {text!r}")
    return found


def _name(text: str) -> str:
    """Accept double-hinge for double_hinge, and huber=2 or huber(2) for huber:2."""
    name, *number = re.split("[:=(]", text.strip().lower().removesuffix(")"), maxsplit=1)
    return ":".join([name.replace("-", "_"), *number])


def adder(group: Any) -> Callable[..., None]:
    """Return ``add("--flag --alias VALUE", help, kind, default)`` for a parser or a group.

    ``kind`` converts the value, or lists its choices. A flag without a value is a switch, and one
    whose default is a list may be repeated.
    """

    def add(usage: str, about: str, kind: Any = None, default: Any = None, **more: Any) -> None:
        names = [word for word in usage.split() if word.startswith("-")]
        if isinstance(kind, list):
            more["choices"] = kind
        elif len(names) == len(usage.split()):
            more["action"], default = "store_true", False
        else:
            more |= {"type": kind, "metavar": usage.split()[-1]}
            more.setdefault("action", "append" if default == [] else "store")
        group.add_argument(*names, help=about, default=default, **more)

    return add


def add_reading(parser: ArgumentParser, *, folders: bool) -> None:
    add = adder(parser.add_argument_group("reading (detected unless given)"))
    add("--separator --sep CHAR", "such as ';' or tab", _separator)
    add("--decimal {point,comma}", "the decimal mark", _decimal)
    add("--date-order {dmy,mdy}", "of dates such as 01/02/2024", _order)
    add("--encoding NAME", "of a text file, such as cp1251")
    add("--header-row N", "the row with the names; 0 for none", natural)
    add("--footer N", "the rows below the data, such as totals; 0 for none", natural)
    add("--quotes", 'whether " encloses values, or is an ordinary character', ["csv", "plain"])
    add("--first-index {0,1}", "of the first feature in a LIBSVM file", _bit)
    add("--sheet NAME", "of an Excel file, by name or number")
    add("--variable NAME", "the matrix in a .npz or .mat file")
    add(
        "--missing",
        "on a missing or non-numeric cell: stop (default), drop its row, impute the training mean "
        "or commonest category, or impute and indicate it in a feature of its own",
        ["error", "drop", "impute", "indicate"],
    )
    if folders:
        add("--scheduler ADDRESS", "stream a Parquet folder on this Dask cluster")


def add_data(parser: ArgumentParser, *, folders: bool, ridge: bool) -> None:
    """The flags that say what to learn, from which files and columns."""
    formats = "CSV, TSV (also .gz, or - for standard input), Excel, Parquet, LIBSVM, .npz or .mat"
    formats += ", or a folder of Parquet files" * folders
    parser.add_argument("data", nargs="?", type=path, metavar="DATA", help=formats)
    add = adder(parser.add_argument_group("what to learn"))
    add("--label COL", "PU learning: the column that marks the known positives")
    add("--positive VALUE", "the label of the positives, if not 1, yes or TRUE")
    add("--positives FILE", "PU learning from two files: the known positives", path)
    add("--unlabeled --unlabelled FILE", "and the unlabeled rows", path)
    parser.set_defaults(target=None, offset=None, loss=None)
    if ridge:
        add("--target COL", "regression or classification: the column to predict")
        add("--offset COL", "and a column to add to the score, such as the log of an exposure")
    add("--weight COL", "a column of row weights")
    add = adder(parser.add_argument_group("columns (names separated by commas)"))
    add("--features COLS", "use these alone, in this order; also free text and dates", default=[])
    add("--ignore COLS", "leave these out", default=[])
    add("--categorical COLS", "one-hot encode these, even if they hold numbers", default=[])
    add("--numeric COLS", "use these as numbers, even counters, dates and -9999", default=[])
    add_reading(parser, folders=folders)


def add_problem(parser: ArgumentParser, *, chooses: bool = False) -> None:
    """The flags that say which problem to pose. ``chooses``: prior and λ may be left out."""
    group = parser.add_argument_group("the problem")
    add, either = adder(group), adder(group.add_mutually_exclusive_group())
    estimated, tuned = " (default: estimated)" * chooses, " (default: cross-validated)" * chooses
    add("--prior P", f"the share of positives among the unlabeled rows{estimated}", share)
    either("--lam --lambda L", f"the penalty, as lam in Python{tuned}", from_zero)
    either("--alpha A", "ridge: scikit-learn's alpha, 2 n lam", from_zero)
    add(
        "--loss NAME",
        "PU: double_hinge (default), logistic, squared or modified_huber. A target of numbers: "
        "squared (default), absolute, huber:D, quantile:T, poisson, gamma, tweedie:P or binomial. "
        "Of classes: logistic (default), hinge and others",
        _name,
    )
    add("--loss-scale S", "multiplies the loss (default: 1)", above_zero)
    risks = ["unbiased", "nonnegative", "weighted"]
    add("--risk", "default: unbiased. weighted also takes the hinge and ramp losses", risks)
    add(
        "--sampling",
        "one-sample: the labelled rows were picked at random from this table's positives, and the "
        "prior is the share in the whole table (default: two-sample)",
        ["two-sample", "one-sample"],
    )
    add("--l1 --l1-ratio S", "the share of the penalty that is l1, which gives exact zeros", _part)
    for end, extreme in [("lower", "least"), ("upper", "greatest")]:
        about = f"the {extreme} value of every coefficient, such as 0, or of some: age=0,price=1.5"
        add(f"--{end} BOUNDS", about, _bounds, [], action="extend")
    add("--no-intercept", "fix the intercept at 0")
    add("--standardize --standardise", "scale the features first")
    add_data(parser, folders=chooses, ridge=True)


def add_listing(parser: ArgumentParser) -> None:
    """The flags of a command that writes scored rows."""
    add = adder(parser)
    add("-o --output FILE", ".csv, .tsv, .csv.gz, .xlsx or .parquet (default: standard output)")
    add("--top N", "rank, and write the first N rows", count)
    add("--keep COLS", "features to copy; all other columns are copied anyway", default=[])
    add("--match COLS", "find --positives by these alone; '*' is the features", default=[])
