"""Which rows a label column marks as positive."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.table import Note, Table, listing, quote

BLANK = ""
# Spreadsheets write TRUE and FALSE in the user's language.
_POSITIVE = {"1", "+", "yes", "y", "t", "p", "pos", "positive", "present", "presence", "labeled"}
_POSITIVE |= {"labelled", "ja", "oui", "si", "sí", "sì", "sim", "wahr", "vrai", "verdadero", "vero"}
_UNLABELED = {"0", "-1", "no", "n", "f", "u", "neg", "negative", "absent", "absence", "background"}
_UNLABELED |= {"unknown", "unlabeled", "unlabelled", "nein", "nee", "non", "não", "falsch", "faux"}
_UNLABELED |= {"falso"}
# A column with more values than this holds no labels, and is not counted to its end.
_MOST_LABELS = 1000


def label_text(cell: object, decimal: str = ".", cased: bool = False) -> str:
    """One spelling, in which 1, 1.0 and TRUE agree and a missing cell is blank."""
    if cells.is_missing(cell):
        return BLANK
    value = cells.number(cell, decimal) if isinstance(cell, str) else None
    text = cells.plain_spelling(cells.text(cell if value is None else value))
    return text if cased else text.casefold()


def read_labels(table: Table, name: str, cased: bool = False) -> pd.Categorical:
    column = table.frame[table.require(name, "--label")]
    return cells.categories(column, lambda cell: label_text(cell, table.decimal, cased))


def count_labels(name: str, piece: Any, note: Note) -> Counter:
    return +Counter(read_labels(piece.read([name]), name, True).value_counts().to_dict())


def is_cased(counts: Counter, positive: str) -> bool:
    """Whether the positive label has a twin in another case, as the genotype AA has in Aa."""
    twins = {text: n for text, n in counts.items() if text.casefold() == label_text(positive)}
    return positive in twins and label_text(positive) not in _POSITIVE and cells.uses_case(twins)


def _shown(counts: Counter) -> str:
    parts = [f"{quote(text) if text else 'blank'} ({n:,})" for text, n in counts.most_common(8)]
    return ", ".join(parts) + (f" and {len(counts) - 8:,} more" if len(counts) > 8 else "")


def positives(
    name: str, counted: Iterable[Counter], positive: str | None, note: Note
) -> tuple[dict[str, Any], int]:
    """How to read the labels, as the fields of an ``Outcome``, and how many rows are positive.

    ``counted`` counts the labels of each piece. Beside 1 alone a blank means unlabeled. Beside
    both 1 and 0 it could be a slip.
    """
    spelled: Counter = Counter()
    for more in counted:
        spelled.update(more)
        if len(spelled) > _MOST_LABELS and positive is None:
            break
    cased, counts = is_cased(spelled, positive or BLANK), Counter[str]()
    for text, count in spelled.items():
        counts[text if cased else text.casefold()] += count
    has = f"Column {quote(name)} holds {_shown(counts)}"
    texts = set(counts) - {BLANK}
    if positive is not None:
        chosen = {label_text(positive, cased=cased)} & texts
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
            ridge = " To predict a number, give fit --target, not --label." * (len(texts) > 8)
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
    doubt = positive is None and chosen != texts
    fields = {"positive": tuple(sorted(chosen)), "blank_is_missing": doubt, "cased": cased}
    return fields, sum(counts[text] for text in chosen)


def with_synonyms(texts: Collection[str]) -> set[str]:
    """A model that was trained on 1/0 also knows the positives of a file with yes/no."""
    return _POSITIVE | set(texts) if set(texts) <= _POSITIVE else set(texts)
