"""Run one task for each piece of the data: here, on this machine's threads, or on a cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pusolve.errors import InputError
from pusolve.tables.files.contents import require_extra
from pusolve.tables.files.parquet import Folder
from pusolve.tables.files.read import Source
from pusolve.tables.table import Note, silent

_CONNECT_SECONDS = 10
_MOST_NOTES = 8


def task(function: Callable[..., Any], piece: Any) -> Any:
    """A lazy call. As an argument, a dataclass would be taken apart and rebuilt by Dask."""
    from dask import delayed

    return delayed(partial(function, piece), name="parquet-" + os.urandom(8).hex(), pure=False)()


def _noting(function: Callable[..., Any], piece: Any) -> tuple[Any, list[str]]:
    notes: list[str] = []
    return function(piece, notes.append), notes


@dataclass(frozen=True)
class Workers:
    """Who does the work. Without Dask's ``threads``, the data is in memory and the caller does."""

    note: Note = silent
    progress: Note = silent
    threads: int = 0

    def map(self, function: Callable[[Any, Note], Any], pieces: Sequence[Any]) -> Iterator[Any]:
        """Yield ``function(piece, note)`` for each piece, holding only a few results at a time."""
        if not self.threads:
            yield from (function(piece, self.note) for piece in pieces)
            return
        import dask

        step, said = 2 * self.threads, set()
        for first in range(0, len(pieces), step):
            self.progress(f"piece {first + 1:,} of {len(pieces):,}")
            batch = [task(partial(_noting, function), x) for x in pieces[first : first + step]]
            for result, notes in dask.compute(*batch):
                for text in notes:
                    said.add(text)
                    if len(said) <= _MOST_NOTES:
                        self.note(text)
                yield result
        if len(said) > _MOST_NOTES:
            self.note(f"There are {len(said) - _MOST_NOTES:,} more such notes, on later pieces.")


@contextmanager
def connected(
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
