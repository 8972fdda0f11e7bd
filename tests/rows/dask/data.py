"""Small problems, and Dask collections that count how often each chunk is loaded."""

from collections import Counter
from itertools import pairwise
from uuid import uuid4

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from benchmarks.datasets import gaussian_pu

LOSSES = ["squared", "logistic", "double_hinge"]
OPTIONS = {"prior": 0.4, "lam": 1e-2}


def labelled_table(n=3000, d=4):
    """Return X and s, sorted by class: the labelled rows, then the others by their first column."""
    P, U = gaussian_pu(n, d)
    X = np.vstack([P, U[np.argsort(U[:, 0])]])
    return X, np.arange(len(X)) < len(P)


def named(X, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(**columns)


class Source:
    """Serves the rows of an array or frame between ``cuts``; equal cuts make an empty chunk."""

    def __init__(self, values, cuts):
        self.values, self.loads = values, Counter()
        self.spans = list(pairwise([0, *cuts, len(values)]))

    @property
    def passes(self):
        return max(self.loads.values(), default=0)

    def load(self, index):
        self.loads[index] += 1
        return self.values[slice(*self.spans[index])]

    def array(self, *, known=True):
        parts = []
        for index, (first, last) in enumerate(self.spans):
            part = dask.delayed(self.load, name=f"load-{uuid4().hex}")(index)
            shape = (last - first if known else np.nan, *self.values.shape[1:])
            parts.append(da.from_delayed(part, shape, meta=self.values[:0]))
        return _chain(parts)

    def frame(self):
        return dd.from_map(self.load, range(len(self.spans)), meta=self.values[:0])

    def __dask_tokenize__(self):
        return id(self)


def _chain(parts):
    """Concatenate without dropping the empty chunks, as ``da.concatenate`` would."""
    name, rest = f"chain-{uuid4().hex}", (0,) * (parts[0].ndim - 1)
    graph = {key: task for part in parts for key, task in part.dask.items()}
    graph |= {(name, index, *rest): (part.name, 0, *rest) for index, part in enumerate(parts)}
    chunks = (tuple(part.shape[0] for part in parts), *parts[0].chunks[1:])
    return da.Array(graph, name, chunks, meta=parts[0]._meta)


def assert_same_optimum(found, expected):
    """Both are certified, so each one's bound must hold for the other's objective."""
    assert found.status == expected.status == "optimal"
    rounding = 1e-13 * max(1, abs(expected.objective))
    assert found.lower_bound <= expected.objective + rounding
    assert expected.lower_bound <= found.objective + rounding
