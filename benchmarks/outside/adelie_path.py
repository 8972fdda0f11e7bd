"""Fit one path with adelie, for benchmarks/paths.py. Print the least processor time."""

import sys
import time
from pathlib import Path

import adelie
import numpy as np

folder, family, tol = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
y, lams, starts = (np.fromfile(folder / name) for name in ("y", "lams", "groups"))
X = np.fromfile(folder / "X").reshape((len(y), -1), order="F")
options = {"lmda_path": lams, "tol": tol, "irls_tol": tol, "early_exit": False}
options |= {"groups": starts.astype(int), "progress_bar": False, "max_iters": 10**7}
times = []
while len(times) < 2 or (sum(times) < 1 and len(times) < 15):
    began = time.process_time()
    fit = adelie.grpnet(X, getattr(adelie.glm, family)(y), **options)
    times.append(time.process_time() - began)
np.column_stack([fit.intercepts, fit.betas.toarray()]).tofile(folder / "found")
print(min(times))
