"""Fit and score a folder of Parquet files that is never loaded whole.

This runs on Dask's local threads. With a ``dask.distributed.Client`` open, the same lines run on
its cluster.
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import pusolve

PRIOR, FEATURES = 0.3, [f"x{column}" for column in range(10)]


def write_files(folder, n_files=8, rows_per_file=25_000):
    """One row in 50 is a labelled positive. ``truth`` is kept only to judge the model."""
    rng = np.random.default_rng(0)
    for number in range(n_files):
        label = rng.random(rows_per_file) < 0.02
        truth = label | (rng.random(rows_per_file) < PRIOR)
        X = rng.normal(size=(rows_per_file, len(FEATURES))) + truth[:, None]
        frame = pd.DataFrame(X, columns=FEATURES).assign(label=label, truth=truth)
        frame.to_parquet(folder / f"part-{number}.parquet")


with tempfile.TemporaryDirectory() as folder:
    write_files(Path(folder))
    table = dd.read_parquet(folder)

    # Nothing is read until the solve, and then only the columns that are used.
    problem = pusolve.PUProblem.from_labels(table[FEATURES], table["label"], prior=PRIOR, lam=1e-3)
    solution = pusolve.solve(problem)
    print(f"{solution.status} after {solution.passes} passes, with a gap of {solution.gap:.1e}")

    # The scores are lazy too, so they can be summarised or written out a partition at a time.
    scored = table.assign(score=solution.decision_function(table[FEATURES]))
    unlabeled = scored[~scored["label"]]
    accuracy = ((unlabeled["score"] > 0) == unlabeled["truth"]).mean().compute()
    print(f"accuracy on the unlabeled rows: {accuracy:.1%}")
