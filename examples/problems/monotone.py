"""Fit a curve that never falls, by a constraint on the differences of its levels."""

import numpy as np

from pusolve import RidgeProblem, bounds, solve

rng = np.random.default_rng(0)
LEVELS = 10
truth = np.sqrt(np.arange(LEVELS))
dose = np.repeat(np.arange(LEVELS), 4)
response = truth[dose] + rng.normal(scale=0.8, size=len(dose))

# With one column per dose, each coefficient is the curve's level at that dose.
free = RidgeProblem(np.eye(LEVELS)[dose], response, lam=0, fit_intercept=False)
differences = np.diff(np.eye(LEVELS), axis=0)
rising = free.replace(constraints=[bounds(lower=0, matrix=differences)])
print(rising)

for name, problem in {"free": free, "monotone": rising}.items():
    solution = solve(problem)
    error = np.sqrt(np.mean((solution.coef - truth) ** 2))
    print(f"{name:9}", *(f"{level:5.2f}" for level in solution.coef), f" error {error:.2f}")

# A constraint has a multiplier for each row of its matrix. Those that bind pool two doses.
print("Doses pooled with the next:", *np.flatnonzero(solution.multipliers[0] < -1e-6))
