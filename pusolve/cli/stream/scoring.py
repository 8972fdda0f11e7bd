"""Score a folder, a few pieces at a time."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import pandas as pd

from pusolve.cli.console import Console
from pusolve.cli.dataset import read_options
from pusolve.cli.files.table import Note, Table
from pusolve.cli.stream.cluster import connected, in_order
from pusolve.cli.stream.pieces import Piece, list_pieces

Scored = tuple[pd.DataFrame, Counter]


def _score(scorer: Callable[[Table, Note], Scored], item: tuple[Piece, int], note: Note) -> Scored:
    piece, rows_before = item
    frame, counts = scorer(piece.read(), note)
    # Messages count rows within a file, and the output through the whole folder.
    frame["row"] += rows_before - piece.start
    return frame, counts


def _same_columns(results: Iterator[Scored], note: Note) -> Iterator[Scored]:
    """The output has one header, though the files may order their columns differently."""
    columns = None
    for frame, counts in results:
        columns = frame.columns if columns is None else columns
        for name in frame.columns.difference(columns):
            note(f"Column {name!r} is not in the first file, so it is not in the output.")
        yield frame.reindex(columns=columns), counts


@contextmanager
def score_folder(
    args: Namespace, console: Console, scorer: Callable[[Table, Note], Scored]
) -> Iterator[Iterator[Scored]]:
    with connected(args, [args.data], console.note) as threads:
        pieces = list_pieces(args.data, read_options(args, console.note, []))
        offsets = accumulate((piece.n_rows for piece in pieces), initial=0)
        items = list(zip(pieces, offsets, strict=False))

        def results() -> Iterator[Scored]:
            with console.working(f"scoring {args.data}") as detail:
                yield from in_order(partial(_score, scorer), items, threads, console.note, detail)

        yield _same_columns(results(), console.note)
