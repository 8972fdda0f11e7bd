"""``pusolve predict``: score the rows of a file."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pusolve.cli.console import Console
from pusolve.cli.dataset import read_options
from pusolve.cli.features import labels
from pusolve.cli.features.roles import named_columns
from pusolve.cli.features.values import read_values, rows_to_keep
from pusolve.cli.files.destination import check_output
from pusolve.cli.files.read import read_table
from pusolve.cli.files.table import Note, Table, quote
from pusolve.cli.files.write import check_table_name, write_table
from pusolve.cli.model import Model, load_model
from pusolve.errors import InputError

_OWN = ("rank", "row", "score", "prediction")
_REMEDY = (
    "Correct the file, or give --missing drop to leave such rows out, or --missing impute to fill "
    "such cells from the training data."
)


@dataclass(frozen=True)
class Scorer:
    """Turns a table, or one piece of a folder, into rows of output."""

    model: Model
    missing: str
    keep: tuple[str, ...]
    rank: bool
    top: int | None

    @property
    def key(self) -> str:
        return "score" if self.model.task == "pu" else "prediction"

    def __call__(self, table: Table, note: Note) -> tuple[pd.DataFrame, Counter]:
        encoder = self.model._encoder
        columns = encoder.columns_for(table)
        values, faults = read_values(table, columns)
        counts = Counter(read=len(table))
        usable = rows_to_keep(table, faults, self.missing, note, remedy=_REMEDY)
        if usable is not None:
            table, values = table.take(usable), {k: v[usable] for k, v in values.items()}
        scores = self.model._scores(encoder.matrix(table, values, note))
        counts.update(scored=len(scores), predicted_positive=int(np.sum(scores > 0)))

        features = {table.find(column.name) for column in columns}
        features -= set(named_columns(table, self.keep, "--keep"))
        frame = table.frame[[name for name in table.names if name not in features]]
        frame = frame.rename(columns=lambda name: _free_name(name, table))
        frame.insert(0, "row", table.frame.index + 1)
        frame[self.key] = scores
        if self.model.task == "pu":
            frame["prediction"] = (scores > 0).astype(np.int64)
        if self.rank:
            known = self._known_positives(table)
            counts.update(known_positive=int(known.sum()))
            frame = self.ranked(frame[~known])
        return frame, counts

    def _known_positives(self, table: Table) -> np.ndarray:
        settings = self.model.settings
        name = table.find(settings["label"]) if settings.get("label") else None
        if name is None:
            return np.zeros(len(table), dtype=bool)
        texts = labels.read_labels(table, name)
        return labels.marked(texts, labels.with_synonyms(settings["positive"]))

    def ranked(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.sort_values(self.key, ascending=False, kind="stable").iloc[: self.top]


def _free_name(name: str, table: Table) -> str:
    """Rename an input column that is called like one of the output's own."""
    taken = name.lower() in _OWN
    while taken:
        name = f"input_{name}"
        taken = name in table.frame.columns
    return name


def _emit(
    args: Namespace,
    console: Console,
    scorer: Scorer,
    results: Iterable[tuple[pd.DataFrame, Counter]],
) -> None:
    counts: Counter = Counter()

    def frames() -> Iterator[pd.DataFrame]:
        held: list[pd.DataFrame] = []
        for frame, more in results:
            counts.update(more)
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

    summary = {}
    to_file = args.output not in (None, "-")
    if console.as_json and not to_file:
        whole = pd.concat(frames())
        summary["rows"] = whole.astype(object).where(whole.notna(), None).to_dict("records")
    else:
        write_table(args.output, frames())
    if counts["known_positive"]:
        console.note(
            f"The ranking leaves out the {counts['known_positive']:,} rows that "
            f"{quote(scorer.model.settings['label'])} marks as positive already."
        )
    text = f"Scored {counts['scored']:,} rows"
    summary |= {"n_scored": counts["scored"], "n_dropped": counts["read"] - counts["scored"]}
    if scorer.model.task == "pu":
        text += f"; {counts['predicted_positive']:,} are predicted positive"
        summary["n_predicted_positive"] = counts["predicted_positive"]
    order = ", highest first," if scorer.rank else ""
    text += f". Wrote {counts['written']:,}{order} to {args.output}."
    summary |= {"n_written": counts["written"], "output": args.output}
    console.result(text if to_file else "", summary)


def run(args: Namespace, console: Console) -> bool:
    check_output(args.output, [args.model, args.data], dash=True)
    check_table_name(args.output)
    model = load_model(args.model)
    # Imputing is part of a model. Dropping rows is asked for each time.
    missing = args.missing or ("impute" if model._missing == "impute" else "error")
    scorer = Scorer(model, missing, tuple(args.keep), args.rank or bool(args.top), args.top)
    if Path(args.data).is_dir() or args.scheduler:
        from pusolve.cli.stream.scoring import score_folder

        with score_folder(args, console, scorer) as results:
            _emit(args, console, scorer, results)
        return True
    options = read_options(args, console.note, [column.name for column in model._encoder.columns])
    with console.working(f"reading {args.data}") as detail:
        table = read_table(args.data, replace(options, others_as_text=True))
        detail("scoring")
        result = scorer(table, console.note)
    _emit(args, console, scorer, [result])
    return True
