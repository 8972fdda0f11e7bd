"""How often ``check`` names a slip in an inexact answer, and how often it hints at one in error.

Run ``python -m benchmarks.diagnosis``. Each case solves a problem, with one slip or with none, and
adds 2% noise: to each number in proportion to itself, or evenly over the standardised coefficients.
"""

import argparse
import warnings
from collections import Counter

import numpy as np
from sklearn import datasets

from pusolve import ClassificationProblem, PUProblem, RidgeProblem, check, l1, l2, solve

PROBLEMS = ("double_hinge", "logistic", "squared", "classification", "ridge", "elastic_net")


def draw_table(rng, raw):
    """Return 300 rows with two classes: a real table's, or correlated synthetic ones."""
    if rng.random() < 0.5:
        X, y = datasets.load_breast_cancer(return_X_y=True)
        rows = rng.permutation(len(X))[:300]
        X, y = X[rows][:, rng.permutation(30)[: rng.integers(6, 31)]], y[rows] == 0
        return X if raw else (X - X.mean(axis=0)) / X.std(axis=0), y
    d, y = rng.integers(6, 21), rng.random(300) < 0.4
    X = rng.standard_normal((300, d)) + np.outer(2 * y - 1, np.full(d, d**-0.5))
    X = X @ (np.eye(d) + 0.4 * rng.standard_normal((d, d))) + rng.standard_normal(d)
    return X * np.exp(raw * rng.standard_normal(d)), y


def draw_problem(rng, name, X, y):
    """Return a function from a table to the stated problem on it."""
    lam = 10 ** rng.uniform(-2, -0.5)
    if name == "classification":
        loss = rng.choice(["logistic", "hinge"])
        return lambda X: ClassificationProblem(X, y, lam=lam, loss=str(loss))
    if name in ("ridge", "elastic_net"):
        target = X / X.std(axis=0) @ rng.standard_normal(X.shape[1]) + rng.standard_normal(300)
        penalty = 0.5 * l1() + 0.5 * l2() if name == "elastic_net" else None
        return lambda X: RidgeProblem(X, target + 2, lam=lam, penalty=penalty)
    prior, labelled = y[100:].mean(), np.flatnonzero(y[:100])
    return lambda X: PUProblem(X[labelled], X[100:], prior=prior, lam=lam, loss=name)


def draw_answer(rng, name, pose, X, slipped):
    """Return the kind of slip, if any, and the exact solution with it."""
    problem, factor = pose(X), rng.choice([0.25, 0.5, 2, 4, 10 ** rng.uniform(0.3, 1.3)])
    others = {
        "lam": lambda: problem.replace(lam=factor * problem.lam),
        "no_intercept": lambda: problem.replace(fit_intercept=False),
        "intercept_penalized": lambda: pose(np.c_[X, np.ones(300)]).replace(fit_intercept=False),
        "standardized": lambda: pose((X - X.mean(axis=0)) / X.std(axis=0)),
        "sign": lambda: problem,
    }
    if isinstance(problem, PUProblem):
        others["prior"] = lambda: problem.replace(prior=problem.prior * rng.choice([0.6, 1.4]))
    if name == "elastic_net":
        others["l1_weight"] = lambda: problem.replace(penalty=factor / 2 * l1() + 0.5 * l2())
    elif name != "ridge":
        loss = "logistic" if problem.loss == "squared" else "squared"
        others["loss"] = lambda: problem.replace(loss=loss)
    kind = str(rng.choice([*others, "lam"])) if slipped else None
    found = solve(others[kind]() if kind else problem, strict=False)
    theta = found.coef if kind == "intercept_penalized" else np.append(found.coef, found.intercept)
    return kind, -theta if kind == "sign" else theta


def run_case(seed, slipped, noise=0.02):
    """Return the true kind, the kind that was named, and how far the slip moved the solution."""
    rng, name = np.random.default_rng([seed, slipped]), PROBLEMS[seed % len(PROBLEMS)]
    raw = rng.random() < 0.3
    X, y = draw_table(rng, raw)
    pose = draw_problem(rng, name, X, y)
    kind, theta = draw_answer(rng, name, pose, X, slipped)
    moved = check(pose(X), theta[:-1], theta[-1], diagnose=False).distance
    even = np.linalg.norm(theta) / np.sqrt(len(theta)) * (theta != 0)
    size = theta if raw or rng.random() < 0.5 else even
    theta = theta + noise * size * rng.standard_normal(len(theta))
    verdict = check(pose(X), theta[:-1], theta[-1])
    found = verdict.diagnoses[0] if verdict.diagnoses else verdict.closest
    return kind, found and found.kind, moved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=120, help="with a slip, and again without")
    parser.add_argument("--seed", type=int, default=1000)
    args, counts = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    for seed in range(args.seed, args.seed + args.cases):
        for slipped in (True, False):
            kind, named, moved = run_case(seed, slipped)
            group = "no slip"
            if slipped:
                group = f"a slip of {'over' if moved > 0.1 else 'under'} 10%"
            counts[group, "right" if named == kind else "wrong hint" if named else "no hint"] += 1
            if named != kind:
                print(f"seed {seed}: {kind} (distance {moved:.2g}) taken for {named}", flush=True)
    for (group, outcome), count in sorted(counts.items()):
        print(f"{group}: {outcome} in {count}")


if __name__ == "__main__":
    main()
