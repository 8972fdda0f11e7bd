"""Risks, penalties and constraints on a table, each as pusolve's terms and as cvxpy by hand."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from pusolve import Loss, Problem, bounds, l1, l2, lq, mean_loss, mean_score, quadratic

PRIOR = 0.35
BENT = Loss.piecewise_linear([0, -0.5, -2], [0, 0.75, 0.5])
OWN = Loss.smooth(
    lambda m: np.hypot(1, m) - m,
    lambda m: m / np.hypot(1, m) - 1,
    lambda m: np.hypot(1, m) ** -3,
    composite_slope=2,
)
MARGIN = {
    "logistic": lambda m: cp.logistic(-m),
    "double_hinge": lambda m: cp.maximum(0, 1 - m, -2 * m),
    "squared": lambda m: cp.square(m - 1),
    "modified_huber": lambda m: cp.huber(cp.pos(1 - m), 2),
    OWN: lambda m: cp.norm(cp.vstack([np.ones(m.shape), m]), axis=0) - m,
    "hinge": lambda m: cp.pos(1 - m),
    "squared_hinge": lambda m: cp.square(cp.pos(1 - m)),
    "exponential": lambda m: cp.exp(-m),
    BENT: lambda m: cp.maximum(0, 0.75 - m / 2, 0.5 - 2 * m),
}
SLOPES = {"logistic": 1, "double_hinge": 2, "squared": 4, "modified_huber": 4, OWN: 2}
RESIDUAL = {
    "squared": cp.square,
    "absolute": cp.abs,
    Loss.huber(0.3): lambda r: cp.huber(r, 0.3) / 2,
    Loss.quantile(0.8): lambda r: cp.maximum(0.8 * r, -0.2 * r),
}
RISKS = ("classification", "pu", "nu", "pnu", "regression", "poisson", "maxent")
PENALTIES = ("l2", "l1", "elastic", "weighted_l1", "lq", "tikhonov", "fused", "quadratic")
CONSTRAINTS = ("none", "positive", "box", "simplex", "monotone", "slab")


class Case:
    """``problem``, and the same as ``program``, whose variables are on the columns' own scale."""

    def __init__(self, X, labels, risk, penalty, constraint, seed):
        self.rng = np.random.default_rng(seed)
        self.X, self.labels, (self.n, self.d) = X, labels, X.shape
        mean = np.asarray(X.mean(axis=0)).ravel()
        deviation = np.sqrt(np.maximum(np.asarray((X * X).mean(axis=0)).ravel() - mean**2, 0))
        self.spread = np.where(deviation > 1e-6 * np.abs(mean), deviation, 1.0)
        self.scaled, self.level = cp.Variable(self.d), cp.Variable()
        self.w = cp.multiply(1 / self.spread, self.scaled)
        self.centre, self.about = mean, [risk, penalty, constraint]
        self.lam = 10 ** self.rng.uniform(-3, -0.5)
        parts = [getattr(self, f"_{name}")() for name in (risk, penalty, constraint)]
        ours, self.by_hand = zip(*parts, strict=True)
        self.problem = Problem(ours[0], lam=self.lam, penalty=ours[1], constraints=ours[2])

    @property
    def program(self):
        risk, penalty, constraints = (write() for write in self.by_hand)
        return cp.Problem(cp.Minimize(risk + self.lam * penalty), constraints)

    def assign(self, solution):
        """Put a solution into the program's variables."""
        self.scaled.value = solution.coef * self.spread
        self.level.value = solution.intercept + self.centre @ solution.coef

    def pick(self, choices):
        self.about.append(chosen := list(choices)[self.rng.integers(len(choices))])
        return chosen

    def f(self, X):
        X = X.toarray() if sparse.issparse(X) else X
        return (X - self.centre) / self.spread @ self.scaled + self.level

    def _weighted(self, loss, y, formula):
        """Return a mean with weights and offsets, each in every other case."""
        weight = self.rng.integers(0, 4, self.n) if self.rng.random() < 0.5 else None
        offset = self.rng.normal(size=self.n) / 3 if self.rng.random() < 0.5 else 0.0
        shares = np.full(self.n, 1 / self.n) if weight is None else weight / weight.sum()
        term = mean_loss(loss, self.X, y, sample_weight=weight, offset=offset)
        return term, lambda: shares @ formula(self.f(self.X) + offset)

    def _classification(self):
        loss, y = self.pick(MARGIN), np.where(self.labels, 1, -1)
        return self._weighted(loss, y, lambda f: MARGIN[loss](cp.multiply(y, f)))

    def _regression(self):
        loss, y = self.pick(RESIDUAL), self.labels + self.rng.normal(size=self.n) / 2
        return self._weighted(loss, y, lambda f: RESIDUAL[loss](y - f))

    def _poisson(self):
        y = self.rng.poisson(1 + 3 * self.labels)
        return self._weighted("poisson", y, lambda f: cp.exp(f) - cp.multiply(y, f))

    def _sample(self, label):
        return self.X[np.flatnonzero(self.labels == label)[::2]]

    def _unbiased(self, loss, sign):
        """Return the PU risk, or with the opposite sign the NU risk, as the papers print them."""
        known, U = self._sample(sign > 0), self.X
        prior = 0.8 * np.mean(self.labels == (sign > 0))
        term = prior * (mean_loss(loss, known, sign) - mean_loss(loss, known, -sign))

        def by_hand():
            gain = prior * SLOPES[loss] * sign * cp.mean(self.f(known))
            return cp.mean(MARGIN[loss](-sign * self.f(U))) - gain

        return term + mean_loss(loss, U, -sign), by_hand

    def _pu(self):
        return self._unbiased(self.pick(SLOPES), 1)

    def _nu(self):
        return self._unbiased(self.pick(SLOPES), -1)

    def _pnu(self):
        loss, P, N = self.pick(SLOPES), self._sample(True), self._sample(False)
        term, unbiased = self._unbiased(loss, 1)
        supervised = PRIOR * mean_loss(loss, P, 1) + (1 - PRIOR) * mean_loss(loss, N, -1)

        def by_hand():
            positive, negative = (cp.mean(MARGIN[loss](m)) for m in (self.f(P), -self.f(N)))
            return 0.4 * unbiased() + 0.6 * (PRIOR * positive + (1 - PRIOR) * negative)

        return 0.4 * term + 0.6 * supervised, by_hand

    def _maxent(self):
        P = self._sample(True)
        term = mean_loss("poisson", self.X, 0) - mean_score(P)
        return term, lambda: cp.mean(cp.exp(self.f(self.X))) - cp.mean(self.f(P))

    @property
    def steps(self):
        return sparse.eye_array(self.d - 1, self.d, k=1) - sparse.eye_array(self.d - 1, self.d)

    def _l2(self):
        return l2(), lambda: cp.sum_squares(self.w) / 2

    def _l1(self):
        return l1(), lambda: cp.norm1(self.w)

    def _elastic(self):
        return 0.7 * l1() + 0.3 * l2(), lambda: 0.7 * cp.norm1(self.w) + 0.3 * self._l2()[1]()

    def _weighted_l1(self):
        weights = self.spread * self.rng.uniform(0.5, 2, self.d) * (np.arange(self.d) != 2)
        return l1(weights), lambda: weights @ cp.abs(self.w)

    def _lq(self):
        q = self.pick((1.5, 3))
        return lq(q), lambda: cp.sum(cp.power(cp.abs(self.w), q)) / q

    def _tikhonov(self):
        return l2(matrix=self.steps), lambda: cp.sum_squares(cp.diff(self.w)) / 2

    def _fused(self):
        term = l1(matrix=self.steps) + 0.1 * l1()
        return term, lambda: cp.norm1(cp.diff(self.w)) + 0.1 * cp.norm1(self.w)

    def _quadratic(self):
        Q = 0.6 ** np.abs(np.subtract.outer(np.arange(self.d), np.arange(self.d)))
        return quadratic(Q), lambda: cp.quad_form(self.w, Q, assume_PSD=True) / 2

    def _none(self):
        return [], list

    def _positive(self):
        return [bounds(lower=0)], lambda: [self.scaled >= 0]

    def _box(self):
        ends = -0.1 / self.spread, 0.3 / self.spread
        return [bounds(*ends)], lambda: [self.scaled >= -0.1, self.scaled <= 0.3]

    def _simplex(self):
        ours = [bounds(lower=0), bounds(1, 1, matrix=[self.spread])]
        return ours, lambda: [self.scaled >= 0, cp.sum(self.scaled) == 1]

    def _monotone(self):
        return [bounds(lower=0, matrix=self.steps * self.spread)], lambda: [
            cp.diff(self.scaled) >= 0
        ]

    def _slab(self):
        M = self.rng.normal(size=(3, self.d))
        ours = [bounds(-0.1, [0.1, 0.2, None], matrix=M * self.spread)]
        return ours, lambda: [M @ self.scaled >= -0.1, M[:2] @ self.scaled <= [0.1, 0.2]]
