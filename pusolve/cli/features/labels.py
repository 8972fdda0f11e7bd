"""Which rows a label column marks as positive."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from pusolve.cli.features.values import level
from pusolve.cli.files import cells
from pusolve.cli.files.table import Note, Table, listing, quote
from pusolve.errors import InputError

BLANK = ""
# Spreadsheets write TRUE and FALSE in the user's language.
_POSITIVE = {
    "1",
    "+",
    "yes",
    "y",
    "t",
    "p",
    "pos",
    "positive",
    "present",
    "presence",
    "labeled",
} | {"labelled", "ja", "oui", "si", "sí", "sì", "sim", "wahr", "vrai", "verdadero", "vero"}
_UNLABELED = {
    "0",
    "-1",
    "no",
    "n",
    "f",
    "u",
    "neg",
    "negative",
    "absent",
    "absence",
    "background",
} | {"unknown", "unlabeled", "unlabelled", "nein", "nee", "non", "não", "falsch", "faux", "falso"}


def label_text(cell: object, decimal: str = ".") -> str:
    if cells.is_missing(cell):
        return BLANK
    value = cells.number(cell, decimal) if isinstance(cell, str) else None
    return level(cell if value is None else value).casefold()


def read_labels(table: Table, name: str) -> pd.Categorical:
    """The column in one spelling, in which 1, 1.0 and TRUE agree and missing cells are blank."""
    codes, seen = cells.distinct(table.frame[name])
    texts = np.array([label_text(cell, table.decimal) for cell in seen], dtype=object)
    merged, levels = pd.factorize(texts)
    narrow = merged.astype(np.min_scalar_type(-len(texts)))
    return pd.Categorical.from_codes(narrow[codes], pd.Index(levels, dtype=object), validate=False)


def count_labels(labels: pd.Categorical) -> Counter:
    counts = np.bincount(labels.codes, minlength=len(labels.categories))
    return Counter({text: int(n) for text, n in zip(labels.categories, counts, strict=True) if n})


def _shown(counts: Counter) -> str:
    parts = [f"{quote(text) if text else 'blank'} ({n:,})" for text, n in counts.most_common(8)]
    return ", ".join(parts) + (f" and {len(counts) - 8:,} more" if len(counts) > 8 else "")


def positive_labels(
    name: str, counts: Counter, positive: str | None, note: Note
) -> tuple[tuple[str, ...], bool]:
    """The labels that mean positive, and whether a blank is a missing label.

    Beside 1 alone a blank means unlabeled. Beside both 1 and 0 it could be a slip.
    """
    has = f"Column {quote(name)} holds {_shown(counts)}"
    texts = set(counts) - {BLANK}
    if positive is not None:
        chosen = {label_text(positive)} & texts
        if not chosen:
            raise InputError(f"{has}, but not {quote(positive)} (--positive).")
        if len(counts) > 2:
            note(f"{has}. All but {quote(positive)} count as unlabeled.")
    elif len(texts) == 1 and BLANK in counts and not texts & _UNLABELED:
        chosen = texts
        if not texts <= _POSITIVE:
            note(f"{has}. Rows with {listing(texts)} are taken as the positives.")
    else:
        chosen = texts & _POSITIVE
        if texts - _POSITIVE - _UNLABELED or {"0", "-1"} <= texts:
            ridge = " To predict a number, give --target, not --label." if len(texts) > 8 else ""
            raise InputError(
                f"{has}. Say which one marks the positives with --positive VALUE; all other rows "
                f"are then unlabeled.{ridge}"
            )
        if not chosen:
            raise InputError(
                f"{has}, so no row is positive. Mark some with 1, or give --positive VALUE."
            )
    if chosen == set(counts):
        raise InputError(
            f"{has}, so no row is unlabeled. If the unlabeled rows are in another file, give "
            "--positives FILE --unlabeled FILE."
        )
    return tuple(sorted(chosen)), positive is None and chosen != texts


def marked(labels: pd.Categorical, texts: Collection[str]) -> np.ndarray:
    return np.array([text in texts for text in labels.categories])[labels.codes]


def with_synonyms(texts: Collection[str]) -> set[str]:
    """A model that was trained on 1/0 also knows the positives of a file with yes/no."""
    return _POSITIVE | set(texts) if set(texts) <= _POSITIVE else set(texts)
