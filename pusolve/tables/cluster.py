"""Run one task for each piece of the data: here, on this machine's threads, or on a cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pusolve.tables.table import Note, silent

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
