"""Run one task for each piece, on this machine's threads or on a Dask cluster."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pusolve.cli.files.frames import require_extra
from pusolve.cli.files.table import Note
from pusolve.errors import InputError

_CONNECT_SECONDS = 10
_MOST_NOTES = 8


@contextmanager
def connected(args: Namespace, paths: Sequence[str], note: Note) -> Iterator[int]:
    """Make --scheduler, if given, the place where Dask computes. Yields the number of threads."""
    if not any(Path(path).is_dir() for path in paths):
        raise InputError(
            f"--scheduler is for a folder of Parquet files, and {paths[-1]} is not a folder."
        )
    require_extra("dask", "dask", "Streaming a folder")
    if args.scheduler is None:
        yield os.cpu_count() or 1
        return
    require_extra("distributed", "dask", "--scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(args.scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {args.scheduler}: {error}. Give the address that "
            "`dask scheduler` printed, such as tcp://host:8786."
        ) from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            note(f"The scheduler at {args.scheduler} has no worker yet; waiting for one.")
        try:
            yield max(threads, 1)
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying on one piece of the data. Give them more memory, or write "
                f"smaller row groups, and see that pusolve is installed on each. ({error})"
            ) from None


def _noting(function: Callable[..., Any], piece: Any) -> tuple[Any, list[str]]:
    notes: list[str] = []
    return function(piece, notes.append), notes


def task(function: Callable[..., Any], piece: Any) -> Any:
    """A lazy call. As an argument, a dataclass would be taken apart and rebuilt by Dask."""
    from dask import delayed

    return delayed(partial(function, piece), name="parquet-" + os.urandom(8).hex(), pure=False)()


def in_order(
    function: Callable[[Any, Note], Any],
    pieces: Sequence[Any],
    threads: int,
    note: Note,
    detail: Callable[[str], None],
) -> Iterator[Any]:
    """Yield ``function(piece, note)`` for each piece, holding only a few results at a time."""
    import dask

    step, count = 2 * threads, 0
    for first in range(0, len(pieces), step):
        detail(f"piece {first + 1:,} of {len(pieces):,}")
        batch = [task(partial(_noting, function), piece) for piece in pieces[first : first + step]]
        for result, notes in dask.compute(*batch):
            for text in notes[: max(_MOST_NOTES - count, 0)]:
                note(text)
            count += len(notes)
            yield result
    if count > _MOST_NOTES:
        note(f"There are {count - _MOST_NOTES:,} more such notes, on later pieces.")
