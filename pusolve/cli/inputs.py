"""From the flags about files and columns to the tables that they name."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from pusolve.cli.console import Console
from pusolve.cli.dataset import Request
from pusolve.cli.targets import flagged_loss, takes_classes
from pusolve.errors import InputError
from pusolve.tables.cluster import Workers
from pusolve.tables.columns import Column, Date, Number
from pusolve.tables.encoding import Encoder
from pusolve.tables.files.contents import require_extra
from pusolve.tables.files.parquet import Folder
from pusolve.tables.files.read import File, Source, open_file, open_source
from pusolve.tables.roles import Roles
from pusolve.tables.table import Note, ReadOptions, name_key, name_keys

_CONNECT_SECONDS = 10


def read_options(args: Namespace, console: Console) -> ReadOptions:
    names = "separator decimal encoding header_row footer quotes first_index sheet variable numeric"
    return ReadOptions(console.note, **{name: getattr(args, name) for name in names.split()})


def request(args: Namespace) -> Request:
    lists = {x: tuple(getattr(args, x)) for x in ("features", "ignore", "categorical", "numeric")}
    roles = Roles(**lists, day_first=args.date_order)
    outcome = args.label, args.positive, args.target, args.weight
    classes = (
        None if args.loss is None or not args.target else takes_classes(flagged_loss(args.loss))
    )
    return Request(*outcome, roles, args.missing or "error", offset=args.offset, classes=classes)


def flagged_encoder(args: Namespace, encoder: Encoder) -> Encoder:
    """A saved model's columns, under the flags that say how new rows are written."""

    def flagged(column: Column) -> Column:
        if isinstance(column, Date) and args.date_order is not None:
            return structs.replace(column, day_first=args.date_order)
        plain = isinstance(column, Number) and name_key(column.name) in name_keys(args.numeric)
        return structs.replace(column, usual=None) if plain else column

    return replace(encoder, columns=tuple(map(flagged, encoder.columns)))


def input_paths(args: Namespace) -> list[str]:
    """The one table, or the positives and then the unlabeled rows."""
    pair = [args.positives, args.unlabeled]
    if args.label is not None and args.target is not None:
        raise InputError("Give --label for PU learning or --target to predict a column, not both.")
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
    if os.path.realpath(pair[0]) == os.path.realpath(pair[1]):
        raise InputError("--positives and --unlabeled must be different files.")
    return pair


def _both_samples(sources: Sequence[Source], args: Namespace, options: ReadOptions) -> list[Source]:
    """Take an array file that holds X_pos and X_unl, as an export does, for two files."""
    file, names = sources[0], ("X_pos", "X_unl")
    if len(sources) == 1 and isinstance(file, File):
        found = {} if args.label or args.target or options.variable else file.variables()
        if "formula" in found:
            options.note(f"The settings stored in {file.name} are not used: the flags set them.")
        if set(names) <= set(found):
            return [replace(file, name=f"{file.name} ({x})", variable=x) for x in names]
    return list(sources)


@contextmanager
def _connected(
    sources: Sequence[Source], scheduler: str | None, note: Note, progress: Note
) -> Iterator[Workers]:
    """Stream a folder through Dask, on the cluster of ``scheduler`` if that is given."""
    workers = Workers(note, progress)
    if any(isinstance(source, Folder) for source in sources):
        require_extra("dask", "dask", "Streaming a folder")
        workers = replace(workers, threads=os.cpu_count() or 1)
    elif scheduler is not None:
        raise InputError(
            f"--scheduler is for a folder of Parquet files, and {sources[-1].name} is not a folder."
        )
    if scheduler is None:
        yield workers
        return
    require_extra("distributed", "dask", "--scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Give the address that "
            "`dask scheduler` printed, such as tcp://host:8786."
        ) from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            note(f"The scheduler at {scheduler} has no worker yet; waiting for one.")
        try:
            yield replace(workers, threads=max(threads, 1))
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying on one piece of the data. Give them more memory, or write "
                f"smaller row groups, and see that pusolve is installed on each. ({error})"
            ) from None


@contextmanager
def opened(
    args: Namespace, console: Console, paths: Sequence[str]
) -> Iterator[tuple[Sequence[Source], Workers]]:
    """Open the files. A command that has --scheduler takes folders too."""
    with console.working("reading"):
        sources = [(open_source if "scheduler" in args else open_file)(path) for path in paths]
    if "unlabeled" in args:
        sources = _both_samples(sources, args, read_options(args, console))
    with _connected(
        sources, getattr(args, "scheduler", None), console.note, console.detail
    ) as pool:
        yield sources, pool
