"""Problems with groups, balls, several outputs and GLM families, each also written by hand."""

from functools import cache

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from pusolve import Loss, Problem, ball, bounds, group_lasso, l1, l2, mean_loss

RNG = np.random.default_rng(0)
N, LAM = 40, 0.05
X = RNG.standard_normal((N, 5)) * [1, 2, 0.5, 1, 3] + 0.5
F = X[:, :3] @ RNG.standard_normal((3, 3)) / 2
Y, CODES = F + RNG.standard_normal(F.shape), (F + RNG.gumbel(size=F.shape)).argmax(axis=1)
SHARES = RNG.binomial(3, special.expit(F)) / 3
AMOUNTS = RNG.gamma(2, np.exp(F[:, :1]))
CLAIMS = AMOUNTS * (RNG.random((N, 1)) < 0.6)
WEIGHTS, OFFSET = RNG.integers(0, 4, N).astype(float), RNG.standard_normal((N, 3)) / 4
D = np.diff(np.eye(5), axis=0)
CENTRE = np.array([0.3, 0.0, -0.2, 0.1])
times = cp.multiply

# A loss, its labels, the number of scores, and its formula.
RISKS = {
    "squared": ("squared", Y[:, 0], 1, lambda f: (Y[:, :1] - f) ** 2),
    "hinge": ("hinge", np.sign(Y[:, 0]), 1, lambda f: cp.pos(1 - times(np.sign(Y[:, :1]), f))),
    "binomial": ("binomial", SHARES[:, 0], 1, lambda f: cp.logistic(f) - times(SHARES[:, :1], f)),
    "gamma": ("gamma", AMOUNTS[:, 0], 1, lambda f: times(AMOUNTS, cp.exp(-f)) + f),
    "tweedie": (
        Loss.tweedie(1.3),
        CLAIMS[:, 0],
        1,
        lambda f: cp.exp(0.7 * f) / 0.7 + times(CLAIMS, cp.exp(-0.3 * f)) / 0.3,
    ),
    "targets": ("squared", Y, 3, lambda f: (Y - f) ** 2),
    "medians": ("absolute", Y, 3, lambda f: cp.abs(Y - f)),
    "shares": ("binomial", SHARES, 3, lambda f: cp.logistic(f) - times(SHARES, f)),
    "classes": (
        "multinomial",
        np.array(list("abc"))[CODES],
        3,
        lambda f: cp.log_sum_exp(f, axis=1) - f[np.arange(N), CODES],
    ),
}
# A penalty and constraints, and both of them in the K × d coefficients.
TERMS = {
    "l2": (l2(), [], lambda W: (cp.sum_squares(W) / 2, [])),
    "columns": (group_lasso(), [], lambda W: (cp.sum(cp.norm(W, axis=0)), [])),
    "groups": (
        group_lasso([2, 0, 2, 1, 0], [9, 0, 1]) + l1(),
        [],
        lambda W: (
            9 * cp.norm(W[:, [1, 4]], "fro") + cp.norm(W[:, [0, 2]], "fro") + cp.sum(cp.abs(W)),
            [],
        ),
    ),
    "overlap": (
        group_lasso([0, 1, 1, 1], 2, matrix=sparse.csr_array(D)),
        [],
        lambda W: (2 * cp.norm(W @ D[0]) + 2 * cp.norm(W @ D[1:].T, "fro"), []),
    ),
    "ball": (
        l2(),
        [ball(0.2), bounds(lower=-0.1)],
        lambda W: (cp.sum_squares(W) / 2, [cp.norm(W, axis=1) <= 0.2, W >= -0.1]),
    ),
    "diamond": (
        l1(),
        [ball(0.3, 1, matrix=D, center=CENTRE)],
        lambda W: (cp.sum(cp.abs(W)), [cp.sum(cp.abs(W @ D.T - CENTRE[None]), axis=1) <= 0.3]),
    ),
}
ALL = [(risk, terms) for risk in RISKS for terms in TERMS]
# Every risk twice and every set of terms thrice.
SOME = [(risk, list(TERMS)[(k + step) % 6]) for k, risk in enumerate(RISKS) for step in (0, 3)]


def posed(risk, terms, store=np.asarray, **options):
    (loss, y, count, _), (penalty, limits, _) = RISKS[risk], TERMS[terms]
    offset = OFFSET if count > 1 else OFFSET[:, 0]
    mean = mean_loss(loss, store(X), y, sample_weight=WEIGHTS, offset=offset)
    return Problem(mean, lam=LAM, penalty=penalty, constraints=limits, **options)


@cache
def optimum(risk, terms):
    count, formula = RISKS[risk][2:]
    W, b = cp.Variable((count, 5)), cp.Variable((1, count))
    penalty, limits = TERMS[terms][2](W)
    losses = formula(X @ W.T + np.ones((N, 1)) @ b + OFFSET[:, :count])
    mean = cp.sum(WEIGHTS @ losses) / WEIGHTS.sum()
    return cp.Problem(cp.Minimize(mean + LAM * penalty), limits).solve("CLARABEL")
