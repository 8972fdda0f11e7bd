"""A regression on 0/1 labels is a classifier, and its squared risk bounds the error rate."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from pusolve import theory

classes = theory.GaussianClasses([-1, 1], priors=[0.6, 0.4])
figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")
learners = {
    "line": lambda n: LinearRegression(),
    "neighbours": lambda n: KNeighborsRegressor(round(n**0.6)),
}

grid = np.linspace(-3.5, 3.5, 400)[:, None]
X, y = classes.sample(200)
left.plot(X, y, "|", color="grey")
left.plot(grid, classes.posterior(grid)[:, 1], "k:", label="P(Y = 1 | x)")
left.axhline(0.5, color="grey", linewidth=0.8)

rng = np.random.default_rng(0)
for name, learner in learners.items():
    left.plot(grid, learner(len(X)).fit(X, y).predict(grid), label=name)
    results = [
        theory.plug_in_excess(
            learner(n).fit(*classes.sample(n, random_state=rng)), classes, n_test=4000
        )
        for n in np.geomspace(6, 2000, 60).astype(int)
    ]
    squared = [result.squared.value for result in results]
    right.plot(squared, [result.zero_one.value for result in results], ".", label=name)
    closest = max(result.zero_one.value / result.bound for result in results)
    print(f"{name}: the excess error rate reaches at most {closest:.0%} of the bound")

squared = np.geomspace(5e-4, 1, 50)
right.loglog(squared, [theory.plug_in_bound(value) for value in squared], "k", label="bound")
left.set(title="Predict 1 where η ≥ ½", xlabel="x", ylabel="η(x)", xlim=(-3.5, 3.5))
right.set(title="One dot per fit, on 6 to 2,000 rows", xlabel="excess of E(η(X) − Y)²")
right.set_ylabel("excess error rate")
left.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.22))
right.legend(frameon=False, loc="lower right")

figure.savefig("theory_plug_in.png")
