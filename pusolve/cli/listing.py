"""The scored rows that ``rank`` and ``predict`` write."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.console import Console
from pusolve.cli.dataset import glimpse
from pusolve.cli.destination import check_output
from pusolve.cli.inputs import read_options
from pusolve.cli.known import KnownRows
from pusolve.cli.parts import Outcome
from pusolve.cli.write import check_table_name, write_table
from pusolve.errors import InputError
from pusolve.learn.saved.model import Model
from pusolve.tables import labels
from pusolve.tables.cluster import Workers
from pusolve.tables.columns import Number
from pusolve.tables.files.read import Source
from pusolve.tables.table import Note, Table, listing, name_key, name_keys, quote, silent


@dataclass(frozen=True)
class Scorer:
    """Turns a table, or one piece of a folder, into rows of output."""

    model: Model
    answers: Sequence[str]  # Of score, probability and prediction, those to write.
    missing: str
    keep: Sequence[str]
    rank: bool
    top: int | None
    threshold: float | None = None
    outcome: Outcome = field(default_factory=Outcome)  # Rows that the fit dropped for it stay out.
    known: KnownRows | None = None

    def __call__(self, item: tuple[Any, int], note: Note) -> tuple[pd.DataFrame, Counter]:
        """Score a piece, given with the number of the rows before it."""
        model, (piece, before) = self.model, item
        whole = piece.read()
        unknown = self.outcome.read(whole)[3]
        table, X = model.encoder.encode(whole, self.missing, note, unknown=unknown)
        scores = model.encoded_scores(X, note)
        if self.outcome.offset:
            scores = (scores.T + self.outcome.read(table)[2]).T
        answers = self._answers(scores)
        counts = Counter(read=len(whole if whole.lines is None else whole.lines), scored=len(table))
        if model.task == "pu":
            counts.update(predicted_positive=int(np.sum(answers.get("prediction", 0))))

        features = {table.find(column.name) for column in model.encoder.columns_for(table)}
        features -= set(table.named(self.keep, "--keep"))
        frame = table.frame[[name for name in table.names if name not in features]]
        taken = {"rank", "row", "score", "prediction", *map(str.lower, answers)}
        frame = frame.rename(columns=partial(_free_name, taken, table))
        # Messages count rows within a file, and the output through the whole folder.
        frame.insert(0, "row", table.frame.index - whole.start + before + 1)
        frame = frame.assign(**answers)
        if self.rank:
            labelled, listed = self._labelled(table), np.zeros(len(table), dtype=bool)
            if self.known is not None:
                listed, alike = self.known.find(table, X)
                counts.update(listed=int(listed.sum()), alike=int(alike.sum()))
            counts.update(labelled=int(labelled.sum()))
            frame = self.ranked(frame[~(labelled | listed)])
        return frame, counts

    def _answers(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        model = self.model
        if not model.has_classes:
            fitted = model.predictions(scores)
            several = {f"prediction_{k}": x for k, x in enumerate(np.atleast_2d(fitted.T), 1)}
            return several if fitted.ndim > 1 else {"prediction": fitted}
        found = {"score": scores}
        if "probability" in self.answers:
            found["probability"] = model.chances(scores)[:, slice(None) if scores.ndim > 1 else 1]
        if scores.ndim > 1:
            names = model.classes_.tolist()
            each = {
                f"{kind}_{y}": x[:, k] for kind, x in found.items() for k, y in enumerate(names)
            }
            return each | {"prediction": model.predictions(scores)}
        above = scores > 0 if self.threshold is None else [*found.values()][-1] > self.threshold
        found["prediction"] = 1 * above if model.task == "pu" else model.predictions(1.0 * above)
        return {name: found[name] for name in self.answers}

    def label_in(self, table: Table) -> str | None:
        name = self.model.settings.get("label")
        return table.find(name) if name else None

    def _labelled(self, table: Table) -> np.ndarray:
        if (name := self.label_in(table)) is None:
            return np.zeros(len(table), dtype=bool)
        positive = labels.with_synonyms(self.model.settings.get("positive", ()))
        return labels.read_labels(table, name, self.model.settings.get("cased", False)).isin(
            positive
        )

    def ranked(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.sort_values(self.answers[0], ascending=False, kind="stable").iloc[: self.top]


def _free_name(taken: set[str], table: Table, name: str) -> str:
    """Rename an input column that is called like one of the output's own."""
    clashes = name.lower() in taken
    while clashes:
        name = f"input_{name}"
        clashes = name in table.frame.columns
    return name


def _frames(
    scorer: Scorer, results: Iterator[tuple[pd.DataFrame, Counter]], counts: Counter, note: Note
) -> Iterator[pd.DataFrame]:
    """The rows to write, as they come or else ranked. ``counts`` is added to on the way."""
    held: list[pd.DataFrame] = []
    columns = None
    for frame, more in results:
        counts.update(more)
        # The output has one header, though the files may order their columns differently.
        columns = frame.columns if columns is None else columns
        for name in frame.columns.difference(columns):
            note(f"Column {name!r} is not in the first file, so it is not in the output.")
        frame = frame.reindex(columns=columns)
        if not scorer.rank:
            counts.update(written=len(frame))
            yield frame
        else:
            held = [scorer.ranked(pd.concat([*held, frame]))] if scorer.top else [*held, frame]
    if not counts["scored"]:
        raise InputError("No row is left after dropping. Give --missing impute.")
    if held:
        frame = scorer.ranked(pd.concat(held))
        frame.insert(0, "rank", np.arange(1, len(frame) + 1))
        counts.update(written=len(frame))
        yield frame


def _note_known(scorer: Scorer, counts: Counter, positives: str, note: Note) -> None:
    if counts["labelled"]:
        note(
            f"The ranking leaves out the {counts['labelled']:,} rows that "
            f"{quote(scorer.model.settings['label'])} marks as positive already."
        )
    if scorer.known is None:
        return
    known, count = scorer.known, counts["listed"]
    names = known.listed.names
    by = ["their features"] * (known.pairs is not None) + [listing(names)] * bool(names)
    if known.certain:
        what = f"leaves out the {count:,} rows that are" if count else "has no row"
        note(f"The ranking {what} in {positives}, judging by {' and '.join(by)}.")
    if counts["alike"]:
        note(
            f"{counts['alike']:,} {'more ' * bool(count)}rows agree with a row of {positives} in "
            f"{' or in '.join(by)}, but may be other rows, and stay in the ranking. --match COLS "
            "leaves out those that agree in these columns, and --match '*' in their features."
        )


def check_listing(args: Namespace, inputs: Sequence[str]) -> None:
    check_output(args.output, inputs, dash=True)
    check_table_name(args.output)
    if args.match and not args.positives:
        raise InputError("--match says how the rows of --positives are found. Give that too.")


def write_scores(
    args: Namespace, console: Console, scorer: Scorer, sources: Sequence[Source], workers: Workers
) -> dict[str, Any]:
    """Score the last source, less the rows of a first one, and write them. Return a summary."""
    encoder = scorer.model.encoder
    numbers = {name_key(column.name) for column in encoder.columns if type(column) is Number}
    numbers -= name_keys(args.match)
    expected = tuple(column.name for column in encoder.columns)
    # Every other column keeps its spelling, so that the identifier 007 is not written as 7.
    options = replace(
        read_options(args, console),
        expected=expected,
        as_text=lambda name: name_key(name) not in numbers,
    )
    with console.working(f"scoring {sources[-1].name}"):
        pieces: Sequence[Any] = sources[-1].pieces(options)
        first = glimpse(pieces, sources[-1].name)
        if scorer.outcome.offset and first.find(scorer.outcome.offset) is None:
            raise InputError(
                f"{sources[-1].name} lacks {quote(scorer.outcome.offset)}, the model's offset. Add "
                "it, with 0 for none, or name another column with --offset."
            )
        if args.label is not None:
            first.require(args.label, "--label")
        if args.positive and (label := scorer.label_in(first)):
            cased = labels.is_cased(labels.count_labels(label, first, silent), args.positive)
            marks = {"positive": [args.positive], "cased": True} if cased else {}
            settings = {**scorer.model.settings, **marks}
            scorer = replace(scorer, model=replace(scorer.model, settings=settings))
        if len(sources) == 2:
            known = KnownRows.of(sources[0], options, first, encoder, args.match)
            scorer = replace(scorer, known=known)
        elif scorer.rank and scorer.model.task == "pu" and scorer.label_in(first) is None:
            console.note(
                f"Nothing marks the known positives in {sources[-1].name}, so any there are "
                "ranked too. --positives FILE or --label COL leaves them out."
            )
        items = list(zip(pieces, accumulate(map(len, pieces), initial=0), strict=False))
        counts: Counter = Counter()
        frames = _frames(scorer, workers.map(scorer, items), counts, console.note)
        summary: dict[str, Any] = {}
        if console.as_json and args.output in (None, "-"):
            whole = pd.concat(frames)
            summary["rows"] = whole.astype(object).where(whole.notna(), None).to_dict("records")
        else:
            write_table(args.output, frames, first.decimal)
    _note_known(scorer, counts, sources[0].name, console.note)
    summary |= {"n_scored": counts["scored"], "n_dropped": counts["read"] - counts["scored"]}
    if scorer.model.task == "pu" and "prediction" in scorer.answers:
        summary["n_predicted_positive"] = counts["predicted_positive"]
    if scorer.known is not None:
        summary["n_in_positives"] = counts["listed"]
    return summary | {"n_written": counts["written"], "output": args.output}
