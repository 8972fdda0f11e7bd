"""A gallery of pusolve.plots. Each picture is saved in the current directory."""

import numpy as np
from sklearn.datasets import load_diabetes, make_moons

import pusolve
from pusolve import plots


def save(ax, name, title):
    ax.set_title(title, loc="left")
    ax.figure.savefig(f"{name}.png")
    print(f"{name}.png")


rng = np.random.default_rng(0)
X_pos = rng.normal(0.25, size=(300, 20))
X_unl = rng.normal(np.where(rng.random((1000, 1)) < 0.4, 0.25, -0.25), size=(1000, 20))
problem = pusolve.PUProblem(X_pos, X_unl, prior=0.4, lam=1e-2)
comparison = pusolve.compare(problem, time_limit=1)
save(plots.plot_comparison(comparison), "comparison", "Double hinge, 1,000 × 20, at most 1 s each")

diabetes = load_diabetes(as_frame=True)
X, y = diabetes.data / diabetes.data.std(), diabetes.target
lams = np.geomspace(1e-4, 1e2, 40)
path = pusolve.solve_path(pusolve.RidgeProblem(X, y, lam=1), lams)
chosen = pusolve.RidgeRegressorCV(lams=lams).fit(X, y).lam_
save(plots.plot_path(path, lams, chosen_lam=chosen), "path", "Ridge on the diabetes data")

# Two moons, of which one is positive. Only 150 of its points carry a label.
X, y = make_moons(1200, noise=0.2, random_state=0)
s = np.zeros(len(y), dtype=int)
s[np.flatnonzero(y == 1)[:150]] = 1
model = pusolve.PUClassifierCV(prior=y[s == 0].mean()).fit(X, s)
X_pos, X_unl = X[s == 1], X[s == 0]
save(plots.plot_cv(model), "cv", "Choosing the basis and λ")
save(
    plots.plot_boundary(model, X_pos, X_unl),
    "boundary",
    "A boundary from positives and unlabeled rows alone",
)
scores = model.decision_function(X_pos), model.decision_function(X_unl)
save(plots.plot_scores(*scores), "scores", "The hidden positives score like the labelled ones")
save(plots.plot_response(pusolve.PURanker().fit(X, s), X, 1), "response", "A response curve")

save(plots.plot_losses(), "losses", "Losses and their composites")
