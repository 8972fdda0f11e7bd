"""From the flags about files and columns to the tables that they name."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pusolve.cli.console import Console
from pusolve.errors import InputError
from pusolve.tables.cluster import Workers, connected
from pusolve.tables.dataset import Request, both_samples
from pusolve.tables.files.read import Source, open_file, open_source
from pusolve.tables.roles import Roles
from pusolve.tables.table import ReadOptions


def read_options(args: Namespace, console: Console) -> ReadOptions:
    names = ("separator", "decimal", "encoding", "header_row", "sheet", "variable")
    return ReadOptions(console.note, **{name: getattr(args, name) for name in names})


def request(args: Namespace) -> Request:
    lists = {x: tuple(getattr(args, x)) for x in ("features", "ignore", "categorical", "numeric")}
    roles = Roles(**lists, day_first=args.date_order)
    outcome = args.label, args.positive, args.target, args.weight
    return Request(*outcome, roles, args.missing or "error")


def input_paths(args: Namespace) -> list[str]:
    """The one table, or the positives and then the unlabeled rows."""
    pair = [args.positives, args.unlabeled]
    if args.label is not None and args.target is not None:
        raise InputError("Give --label for PU learning or --target for ridge, not both.")
    if pair == [None, None]:
        if args.data is None:
            raise InputError("Give a DATA file, or --positives FILE and --unlabeled FILE.")
        return [args.data]
    if None in pair:
        hint = " --positive (no s) names the positives' label." if args.label else ""
        raise InputError(f"--positives FILE and --unlabeled FILE go together.{hint}")
    if any(given is not None for given in (args.data, args.label, args.target, args.positive)):
        raise InputError(
            "--positives and --unlabeled stand in for DATA, --label and --target. Give one form "
            "or the other; --ignore leaves a label column out."
        )
    if pair[0] == pair[1]:
        raise InputError("--positives and --unlabeled must be different files.")
    return pair


@contextmanager
def opened(
    args: Namespace, console: Console, paths: Sequence[str]
) -> Iterator[tuple[Sequence[Source], Workers]]:
    """Open the files. A command that has --scheduler takes folders too."""
    with console.working("reading"):
        sources = [(open_source if "scheduler" in args else open_file)(path) for path in paths]
    if "unlabeled" in args:
        sources = both_samples(sources, request(args), read_options(args, console))
    with connected(sources, getattr(args, "scheduler", None), console.note, console.detail) as pool:
        yield sources, pool
