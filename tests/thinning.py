"""Choose a part of a test's grid of parameters that still has every kind of case."""

from collections import Counter
from functools import partial
from itertools import combinations

import pytest


def only(values, *usual):
    """Return parameters of which the usual run takes these, and the slow run all."""
    assert set(usual) <= set(values)
    return [x if x in usual else pytest.param(x, marks=pytest.mark.slow) for x in values]


def _kinds(items, together):
    """Return for each case the set of its values, or of its pairs of values."""
    numbers = {}

    def key(value):  # Equal values may be one object or several, as the interpreter pleases.
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, partial):  # scikit-learn binds each check to an estimator's name.
            return value.func.__name__, repr(value.keywords)
        return numbers.setdefault(id(value), len(numbers)), None

    def values(item):
        axes = [mark.args[0] for mark in item.iter_markers("parametrize")]
        for names in axes if len(axes) > 1 else ():
            if isinstance(names, tuple):  # Each row of such an axis is a kind of its own.
                yield names, tuple(key(item.callspec.params[name]) for name in names)
        for name, value in item.callspec.params.items():
            named = isinstance(value, tuple) and all(isinstance(each, str) for each in value)
            for place, each in enumerate(value if named and value else [value]):
                yield name, place, key(each)

    cases = (list(values(item)) for item in items)
    return [set(combinations(case, min(together, len(case)))) for case in cases]


def spare(items, together=1):
    """Return the cases that are not needed for every ``together`` values to meet at least once."""
    left, used = dict(zip(items, _kinds(items, together), strict=True)), Counter()
    while left:
        # The most new kinds first, and among equals the least used values.
        best = min(
            left,
            key=lambda item: (sum(k in used for k in left[item]), sum(used[k] for k in left[item])),
        )
        if all(kind in used for kind in left[best]):
            break
        used.update(left.pop(best))
    return list(left)
