"""Maxent: where does a species live, given only the places where it was seen?

The model exp(f) is the density of sightings relative to the background. It needs no prior.
"""

import numpy as np
import pandas as pd

from pusolve import Problem, l1, mean_loss, mean_score, solve

rng = np.random.default_rng(0)
sites = pd.DataFrame(rng.normal(size=(5000, 4)), columns=["heat", "rain", "slope", "sand"])
sites["heat²"] = sites["heat"] ** 2
truth = pd.Series({"heat": 1, "rain": 0.7, "slope": 0, "sand": 0, "heat²": -0.5})
seen = sites.sample(200, replace=True, weights=np.exp(sites @ truth), random_state=0)

# Each feature's penalty is the standard error of its mean over the sightings.
allowed = seen.std() / np.sqrt(len(seen))
problem = Problem(mean_loss("poisson", sites, 0) - mean_score(seen), lam=1, penalty=l1(allowed))
solution = solve(problem)
print(problem, solution, sep="\n")

# The optimum is the flattest density whose means are within that error of those of the sightings.
density = np.exp(solution.decision_function(sites))
mismatch = (seen.mean() - sites.T @ density / len(sites)).abs()
table = {"truth": truth, "coef": solution.coef, "mismatch": mismatch, "allowed": allowed}
print(pd.DataFrame(table).round(3))
print(f"The density has the mean {density.mean():.6f}.")
