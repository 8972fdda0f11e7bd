"""Read someone's coefficients as R, MATLAB, NumPy or a spreadsheet saved them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.rows.matrices import filled_in
from pusolve.tables import cells
from pusolve.tables.columns import Number
from pusolve.tables.files.contents import as_text
from pusolve.tables.files.read import open_file
from pusolve.tables.table import (
    Note,
    ReadOptions,
    Table,
    default_names,
    listing,
    name_key,
    quote,
    silent,
)
from pusolve.tables.values import read_values, usable_rows

_HEADINGS = ("coef", "coefs", "coefficient", "coefficients", "estimate")
_COEF = (*_HEADINGS[:4], "w", "weights", "beta", "theta", "estimate", "weight", "value")
_INTERCEPT = ("intercept", "const", "constant", "cons", "bias", "b0", "beta0", "a0", "b")
_COMMENTS = re.compile(rb"(#.*\n){2,}")  # As Octave writes them. A single one may be a header.
# Taken for a heading, such a first line would move every coefficient up by one.
_SPOILT_NUMBER = re.compile(r"[-+]?(inf|infinity|∞)|\W*\d+[.,]\d.*|.*\d[.,]\d{6}.*", re.IGNORECASE)


@dataclass(frozen=True)
class Coefficients:
    """What a file holds, before it is matched to a problem's features."""

    source: str
    values: np.ndarray
    names: Sequence[str] | None = None
    intercept: float | None = None


def _key(name: str) -> str:
    """R writes regionNorth and (Intercept) where others write region=North and intercept_."""
    return re.sub(r"[\W_]", "", name_key(name))


def _vector(source: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(filled_in(values))
        if array.dtype.kind in "cb":
            raise ValueError
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{source}: the coefficients must be a list of real numbers.") from None
    if sum(size > 1 for size in array.shape) > 1:
        raise InputError(
            f"{source}: the coefficients must be one row or one column, not shape {array.shape}."
        )
    if not np.isfinite(array).all():
        position = int(np.argmin(np.isfinite(array.ravel())))
        raise InputError(f"{source}: number {position + 1} is missing, NaN or infinite.")
    return array.ravel()


def _from_fields(source: str, fields: dict[str, Any]) -> Coefficients:
    keys = {_key(name): name for name in fields}
    lists = [name for name, value in fields.items() if isinstance(value, dict | list | np.ndarray)]
    known = [keys[key] for key in _COEF if key in keys]
    constant = next((keys[key] for key in _INTERCEPT if key in keys), None)
    if not lists and not known:
        return Coefficients(source, _vector(source, list(fields.values())), list(fields))
    others = known or [name for name in lists if name != constant] or lists
    if len(others) > 1 and not known:
        if all(np.size(value) == 1 for value in fields.values()):
            singles = [_vector(source, value) for value in fields.values()]
            return Coefficients(source, np.concatenate(singles), list(fields))
        raise InputError(
            f"{source} holds {listing(fields)}. Name the coefficients coef, and the intercept "
            "intercept."
        )
    coef, intercept = fields[others[0]], None
    if constant is not None and constant != others[0]:
        given = _vector(source, fields[constant])
        if len(given) != 1:
            raise InputError(f"{source}: {quote(constant)} must be one number.")
        intercept = float(given[0])
    if isinstance(coef, dict):
        return Coefficients(source, _vector(source, list(coef.values())), list(coef), intercept)
    names = fields.get("feature_names")
    values = _vector(source, coef)
    named = isinstance(names, list) and len(names) == len(values)
    return Coefficients(source, values, [str(n) for n in names or ()] if named else None, intercept)


def _from_table(table: Table) -> Coefficients:
    def holds_numbers(name: str) -> bool:
        return 2 * sum(map(cells.looks_numeric, filled[name])) >= len(filled[name])

    given = {
        name: [cell for cell in table.frame[name] if cells.level(cell)] for name in table.names
    }
    filled = {name: column for name, column in given.items() if column}
    headed = table.names != default_names(len(table.names))
    counters = [name for name in table.names if name.startswith("unnamed")]
    numeric = [name for name in filled if holds_numbers(name) and name not in counters]
    texts = [name for name in filled if not holds_numbers(name)]
    chosen = [name for name in numeric if _key(name) in _COEF]
    across = len(table) == 1 and len(numeric) > 1 and not (chosen and texts)
    wanted = numeric if across else chosen[:1] or numeric
    if not across and len(wanted) != 1:
        raise InputError(
            f"{table.source} must hold the coefficients in one row or one column, with or without "
            f"names. It has {len(numeric)} columns of numbers; head the right one 'coef'."
        )
    if not (across or texts) and _SPOILT_NUMBER.fullmatch(wanted[0]):
        raise InputError(
            f"{table.source} begins with {quote(wanted[0])}, which is neither a finite number nor "
            "a heading. Correct it, or head the column 'coef'."
        )
    values, faults = read_values(table, [Number(name, 0.0) for name in wanted])
    usable_rows(table, faults, "error", silent, "Every coefficient must be a finite number.")
    names = [cells.level(cell) or "" for cell in table.frame[texts[0]]] if texts else None
    if across:
        names = numeric if headed else None
    return Coefficients(table.source, np.concatenate(list(values.values())), names)


def read_coefficients(path: str) -> Coefficients | dict[str, Any]:
    """The coefficients in a file, or the JSON fields of a saved model."""
    file = open_file(path)
    if variables := file.variables():
        return _from_fields(file.name, variables)
    if file.kind == "text" and re.match(r"\s*[{[]", text := as_text(file.name, file.data)):
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file.name} is not valid JSON: {error}.") from None
        if not isinstance(fields, dict):
            return Coefficients(file.name, _vector(file.name, fields))
        return fields if "format_version" in fields else _from_fields(file.name, fields)
    if file.kind == "text" and (comments := _COMMENTS.match(file.data)):
        file = replace(file, data=b"\n" * comments[0].count(b"\n") + file.data[comments.end() :])
    # A list of numbers has no header as a rule, so the table reader's notes would be noise.
    return _from_table(file.table(ReadOptions(silent, expected=_HEADINGS, footer=0)))


def _by_name(
    given: Coefficients, features: Sequence[str], note: Note
) -> tuple[np.ndarray, float | None]:
    """Take the intercept out, and put the rest in the features' order if their names match."""
    names = list(given.names or ())
    exact, loose = set(features), {_key(name): name for name in features}
    meant = [name if name in exact else loose.get(_key(name)) for name in names]
    constant = [i for i, x in enumerate(names) if meant[i] is None and _key(x) in _INTERCEPT][:1]
    if not constant and names.count("") == 1 and len(names) > len(features):  # As from lm.ridge.
        constant = [names.index("")]
    intercept = float(given.values[constant[0]]) if constant else given.intercept
    rest = [i for i in range(len(names)) if i not in constant]
    matched = {meant[i]: given.values[i] for i in rest if meant[i] is not None}
    if not matched:
        note(f"{given.source}: the names match no feature, so the order is taken as the data's.")
        return given.values[rest], intercept
    if len(matched) < max(len(rest), len(features)):
        absent = [name for name in features if name not in matched]
        extra = [names[i] for i in rest if meant[i] is None]
        faults = [f"has none for {listing(absent)}"] * bool(absent)
        faults += [f"names {listing(extra)}, which is not a feature"] * bool(extra)
        raise InputError(
            f"{given.source} must give each feature one coefficient, but it "
            f"{' and '.join(faults) or 'repeats a name'}. --features chooses the features."
        )
    return np.array([matched[name] for name in features]), intercept


def in_order(
    given: Coefficients,
    features: Sequence[str] | None,
    width: int,
    intercept: float | str | None,
    note: Note,
) -> tuple[np.ndarray, float | None]:
    """The coefficients in the problem's order, and the intercept if there is one."""
    values, own = given.values, given.intercept
    if given.names is not None:
        values, own = _by_name(given, features or default_names(width), note)
    if own is not None and intercept is not None and own != intercept:
        raise InputError(f"{given.source} has its own intercept, {own:g}. Leave --intercept out.")
    if isinstance(intercept, str):
        if len(values) == width + 1:
            first = intercept == "first"
            return (values[1:], float(values[0])) if first else (values[:-1], float(values[-1]))
    elif len(values) == width:
        return values, intercept if own is None else own
    has = f"{given.source} has {len(values)} coefficients, and the data {width} features"
    if len(values) == width + 1 and own is None and intercept is None:
        raise InputError(
            f"{has}. If one is the intercept, give --intercept first or --intercept last."
        )
    more = f" --intercept {intercept} needs one more." if isinstance(intercept, str) else ""
    shown = f": {listing(features)}" if features else ""
    raise InputError(f"{has}{shown}.{more} --features chooses the features and their order.")
