"""Express the first steps of a scikit-learn pipeline as a model's columns and scaling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.columns import Category, Column, Number


@dataclass(frozen=True)
class Traced:
    """What the steps so far make of one input column: its features, less mean, over scale."""

    name: str
    fill: Any = None
    levels: tuple[str, ...] | None = None
    indicator: bool = False
    mean: Any = 0.0
    scale: Any = 1.0
    known_levels_only: bool = False

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) + self.indicator

    @property
    def column(self) -> Column:
        has_fill = self.fill is not None or self.indicator
        if self.levels is None:
            return Number(self.name, float(self.fill or 0.0), has_fill=has_fill)
        fill = self.levels[0] if self.fill is None else cells.text(self.fill)
        texts = {"verbatim": True, "cased": True}
        return Category(self.name, self.levels, fill, self.indicator, has_fill, **texts)


def cannot_save(step: Any, why: str = "") -> InputError:
    return InputError(
        f"A saved model cannot express {type(step).__name__}{why}. It takes a pusolve estimator, "
        "alone or after SimpleImputer, OneHotEncoder, StandardScaler, MinMaxScaler, MaxAbsScaler, "
        "RobustScaler, a ColumnTransformer of these, and GaussianBasis. Transform the table first "
        "and save the estimator alone, or pickle the pipeline."
    )


def _scaling_of(step: Any) -> tuple[Any, Any]:
    """The mean and scale of a scaler. A subclass could compute anything, so it is not one."""
    kind = type(step)
    if getattr(step, "clip", False):
        raise cannot_save(step, " with clip=True")
    if kind is preprocessing.StandardScaler:
        return step.mean_ if step.with_mean else 0.0, step.scale_ if step.with_std else 1.0
    if kind is preprocessing.RobustScaler:
        return (
            step.center_ if step.with_centering else 0.0,
            step.scale_ if step.with_scaling else 1.0,
        )
    if kind is preprocessing.MinMaxScaler:
        return -step.min_ / step.scale_, 1 / step.scale_
    if kind is preprocessing.MaxAbsScaler:
        return 0.0, step.scale_
    raise cannot_save(step)


def scaled_by(traced: list[Traced], mean: Any, scale: Any) -> list[Traced]:
    ends = np.cumsum([each.width for each in traced])
    means, scales = (np.split(np.broadcast_to(x, ends[-1]), ends[:-1]) for x in (mean, scale))
    return [
        replace(each, mean=each.mean + m * each.scale, scale=each.scale * s)
        for each, m, s in zip(traced, means, scales, strict=True)
    ]


def _imputed(traced: list[Traced], step: SimpleImputer) -> list[Traced]:
    if step.add_indicator or not pd.isna(step.missing_values):
        raise cannot_save(step, " with add_indicator, or with missing_values other than NaN")
    if any(each.levels for each in traced):
        raise cannot_save(step, " after OneHotEncoder")
    result = []
    for each, fill in zip(traced, step.statistics_, strict=True):
        if np.ndim(each.scale):  # The fill is in the units that a scaler has left.
            fill = (fill * each.scale + each.mean).item()
        if not pd.isna(fill):  # The imputer drops a column that was empty.
            result.append(each if each.fill is not None else replace(each, fill=fill))
    return result


def _one_hot(traced: list[Traced], step: Any) -> list[Traced]:
    if any(getattr(step, x) is not None for x in ("drop", "min_frequency", "max_categories")):
        raise cannot_save(step, " with drop, min_frequency or max_categories")
    result = []
    for each, found in zip(traced, step.categories_, strict=True):
        if each.levels or np.ndim(each.scale):
            raise cannot_save(step, " after a scaler or another encoder")
        # A missing value is the last category, and an imputer's fill may be none of them.
        indicator = bool(pd.isna(found[-1]))
        values = found.tolist()[: len(found) - indicator]
        levels = tuple(map(cells.text, values))
        if None in map(cells.level, values) or len(set(levels)) < max(len(levels), 1):
            raise cannot_save(step, f" on {each.name!r}, whose levels are blank or read the same")
        fill = each.fill if each.fill in values else None
        strict = step.handle_unknown == "error"
        result.append(Traced(each.name, fill, levels, indicator, known_levels_only=strict))
    return result


def _side_by_side(traced: list[Traced], step: ColumnTransformer) -> list[Traced]:
    if step.transformer_weights or any(each.levels for each in traced):
        raise cannot_save(step, " with transformer_weights, or after OneHotEncoder")
    names = getattr(step, "feature_names_in_", None)
    positions, result = pd.Series(range(len(traced)), names), []
    for _, part, key in step.transformers_:
        labels = [key.start, key.stop] if isinstance(key, slice) else np.ravel(key)
        by_name = any(isinstance(label, str) for label in labels)
        chosen = np.ravel((positions.loc if by_name else positions.iloc)[key])
        if part != "drop" and len(chosen):
            result += trace([traced[j] for j in chosen], part)
    if len({each.name for each in result}) < len(result):
        raise cannot_save(step, " where it uses a column twice")
    return result


def trace(traced: list[Traced], step: Any) -> list[Traced]:
    """Follow the columns through one fitted step."""
    kind = type(step)
    if step in (None, "passthrough") or (
        kind is preprocessing.FunctionTransformer and not step.func
    ):
        return traced
    if kind is Pipeline:
        for _, part in step.steps:
            traced = trace(traced, part)
        return traced
    if kind is ColumnTransformer:
        return _side_by_side(traced, step)
    if kind is SimpleImputer:
        return _imputed(traced, step)
    if kind is preprocessing.OneHotEncoder:
        return _one_hot(traced, step)
    return scaled_by(traced, *_scaling_of(step))
