"""Learn from positives, negatives and unlabeled rows at once, by blending three risks."""

import warnings

import numpy as np

from pusolve import NegativeRiskWarning, Problem, mean_loss, solve

PRIOR, COLUMNS = 0.3, 10
rng = np.random.default_rng(0)


def draw(y):
    return rng.normal(0.4 * y[:, None], size=(len(y), COLUMNS))


def mixed_labels(n):
    return np.where(rng.random(n) < PRIOR, 1, -1)


def loss(X, y):
    return mean_loss("logistic", X, y)


def risks(P, N, U):
    """Return blends of three risks, each an unbiased estimate of the same true risk."""
    pn = PRIOR * loss(P, +1) + (1 - PRIOR) * loss(N, -1)
    pu = PRIOR * (loss(P, +1) - loss(P, -1)) + loss(U, -1)
    nu = (1 - PRIOR) * (loss(N, -1) - loss(N, +1)) + loss(U, +1)
    return {"PN": pn, "PU": pu, "NU": nu, "½ PN + ½ PU": (pn + pu) / 2}


# With so few negatives the NU risk overfits, and would warn of it on every draw.
warnings.simplefilter("ignore", NegativeRiskWarning)
y_test = mixed_labels(20_000)
X_test, errors = draw(y_test), {}
for _ in range(10):
    P, N, U = draw(np.ones(30)), draw(-np.ones(5)), draw(mixed_labels(500))
    for name, risk in risks(P, N, U).items():
        scores = solve(Problem(risk, lam=0.1)).decision_function(X_test)
        errors.setdefault(name, []).append(np.mean(np.sign(scores) != y_test))

print("Mean test error from 30 positives, 5 negatives and 500 unlabeled rows:")
for name, values in errors.items():
    print(f"{name:12} {np.mean(values):.1%}")
