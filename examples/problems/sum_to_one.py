"""Unmix a spectrum into shares that are not negative and sum to one."""

import numpy as np

from pusolve import RidgeProblem, bounds, solve

# Each column is the spectrum of one pure substance. Neighbours overlap, so noise confuses them.
wavelength = np.linspace(0, 1, 60)[:, None]
pure = np.exp(-(((wavelength - np.linspace(0.2, 0.8, 6)) / 0.2) ** 2))
shares = np.array([0.5, 0, 0, 0.3, 0.2, 0])
mixture = pure @ shares + np.random.default_rng(0).normal(scale=0.05, size=len(pure))

free = RidgeProblem(pure, mixture, lam=0, fit_intercept=False)
simplex = free.replace(constraints=[bounds(lower=0), bounds(1, 1, matrix=np.ones((1, 6)))])

fits = {"truth": shares, "free": solve(free).coef, "simplex": solve(simplex).coef}
for name, coef in fits.items():
    print(f"{name:8}", *(f"{share:6.3f}" for share in coef), end="")
    print(f"  sum {coef.sum():.6f}, {np.sum(coef == 0)} exact zeros")
