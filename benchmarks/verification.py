"""Time ``verify`` on 10,000 × 50 correlated rows. The exit status is 1 if one takes over 10 s."""

import sys
import time
import warnings

import numpy as np
from scipy.linalg import cholesky, toeplitz

import pusolve as ps

TARGET = 10  # Seconds of CPU time.


def problems():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 50)) @ cholesky(toeplitz(0.8 ** np.arange(50)))
    y = X[:, :20] @ rng.normal(size=20) / 3 + rng.normal(size=len(X))
    P, walls = X[y > 0][:1000], [ps.bounds(0), ps.bounds(upper=1, matrix=np.ones((1, 50)))]
    logistic = {"lam": 1e-3, "loss": "logistic"}
    return {
        "least squares": ps.RidgeProblem(X, y, lam=0),
        "lasso": ps.RidgeProblem(X, y, lam=0.01, penalty=ps.l1()),
        "quantile": ps.Problem(ps.mean_loss(ps.Loss.quantile(0.3), X, y), lam=0),
        "Poisson": ps.Problem(ps.mean_loss("poisson", X, np.round(np.abs(y))), lam=0),
        "PU with ℓ₁": ps.PUProblem(P, X, prior=0.4, lam=0.02, penalty=ps.l1()),
        "PU with constraints": ps.PUProblem(P, X, prior=0.4, constraints=walls, **logistic),
        "non-negative PU": ps.PUProblem(P, X, prior=0.7, nonnegative=True, **logistic),
        "unbounded PU": ps.PUProblem(P + 1, X, prior=0.8, lam=1e-3, penalty=ps.l1()),
    }


def main():
    warnings.simplefilter("ignore", ps.PusolveWarning)
    missed = False
    for name, problem in problems().items():
        solution, began = ps.solve(problem, strict=False), time.process_time()
        proof = ps.verify(problem, solution)
        seconds = time.process_time() - began
        missed |= seconds > TARGET or not proof.ok
        print(f"{name}: {solution.status}, ok={proof.ok}, {seconds:.1f} s")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
