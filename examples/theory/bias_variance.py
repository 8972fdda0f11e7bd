"""Polynomial overfitting, its cure by ridge, and the curse of dimension."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.polynomial.legendre import legvander
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from pusolve import theory


def wave(X):
    return np.sin(np.pi * X[:, 0])


def draw(ax, x, parts):
    ax.plot(x, [part.squared_bias for part in parts], label="squared bias")
    ax.plot(x, [part.variance for part in parts], label="variance")
    ax.plot(x, [part.noise for part in parts], ":", color="grey", label="noise")
    ax.plot(x, [part.risk for part in parts], "k", label="risk")


figure, axes = plt.subplots(2, 2, figsize=(9.6, 7), layout="constrained")
(fits, by_degree), (by_lam, by_dimension) = axes
n, sigma2, top = 20, 0.15, 15
x, fine = np.linspace(-1, 1, n), np.linspace(-1, 1, 400)
mean = wave(x[:, None])


def exact(degree, lam):
    return theory.ridge_bias_variance(legvander(x, degree)[:, 1:], mean, sigma2=sigma2, lam=lam)


degrees = range(1, top + 1)
draw(by_degree, degrees, [exact(degree, 0) for degree in degrees])
by_degree.set(title="Least squares, exactly", xlabel="degree", ylim=(0, 0.45))
by_degree.legend(frameon=False, ncols=2)

# Dividing each polynomial by its degree makes ridge penalise the wiggly ones most.
design, fine_design = (legvander(t, top)[:, 1:] / np.arange(1, top + 1) for t in (x, fine))
lams = np.geomspace(1e-9, 1, 80)
parts = [theory.ridge_bias_variance(design, mean, sigma2=sigma2, lam=lam) for lam in lams]
best = int(np.argmin([part.risk for part in parts]))
draw(by_lam, lams, parts)
by_lam.axvline(lams[best], color="C2", linestyle="--")
by_lam.set(title=f"Ridge at degree {top}, exactly", xlabel="λ", xscale="log", ylim=(0, 0.55))
print(f"Risk at degree {top}: {exact(top, 0).risk:.3f}, and {parts[best].risk:.3f} with ridge")

y = mean + np.sqrt(sigma2) * np.random.default_rng(0).standard_normal(n)
fits.plot(x, y, "k.")
fits.plot(fine, wave(fine[:, None]), ":", color="grey", label="truth")
for lam, colour in ((0, "C3"), (lams[best], "C2")):
    model = Ridge(alpha=2 * n * lam).fit(design, y)
    fits.plot(fine, model.predict(fine_design), colour, label=f"λ = {lam:.1g}")
fits.set(title=f"Degree {top} on {n} points", xlabel="x", ylim=(-2.2, 2.2))
fits.legend(frameon=False, loc="upper left", ncols=3)

# Only the first feature matters; the others just push the neighbours away.
dimensions = [1, 2, 3, 5, 8, 12, 20, 30]
laws = [theory.NoisyFunction(wave, sigma2=sigma2, n_features=d) for d in dimensions]
neighbours = KNeighborsRegressor(5)
simulated = [theory.bias_variance(neighbours, law, n=200, n_repeats=40) for law in laws]
draw(by_dimension, dimensions, simulated)
by_dimension.set(title="5 nearest of 200 rows, simulated", xlabel="dimension", ylim=0)

figure.savefig("theory_bias_variance.png")
