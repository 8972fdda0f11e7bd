"""Small, badly conditioned problems of every kind, each drawn from a seed."""

import numpy as np
from scipy import sparse

import pusolve as ps

MIRRORED_LINES = ps.Loss.piecewise_linear([0.25, -0.5, -1.25], [0.1, 0.7, 0.1])
COMPOSITE = ("double_hinge", "logistic", "squared", "modified_huber", MIRRORED_LINES)
MARGIN = (*COMPOSITE, "hinge", "exponential", "squared_hinge")
FAMILIES = (
    "ridge",
    "pu",
    "nonnegative",
    "weighted",
    "classification",
    "regression",
    "poisson",
    "maxent",
    "pnu",
    "lines",
)
# Only the cases that are ``joint`` have these, or groups and balls.
JOINT_FAMILIES = ("binomial", "amounts", "outputs", "classes", "classes")


class Draw:
    """One problem, and ``traits``, the words that say what is hard about it.

    An ``ordinary`` one has columns of a usual size, and none that depend on others up to rounding.
    A ``joint`` one may have terms that take several numbers together.
    """

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.ordinary = self.chance(0.25)
        self.traits = ["ordinary"] * self.ordinary
        self.d = int(rng.integers(1, 6))
        self.n = int(rng.integers(3, 6) if self.chance(0.1) else rng.integers(8, 20))
        self.joint, self.on_a_path = seed % 8 < 4, seed % 5 == 4
        self.family = self.pick(FAMILIES + 2 * JOINT_FAMILIES * self.joint)
        self.units = self._units()
        self.X, self.signal = self._table()
        self.is_sparse = self.maybe(0.25, "sparse")
        self.problem = getattr(self, f"_{self.family}")()

    def chance(self, p):
        return bool(self.rng.random() < p)

    def maybe(self, p, trait):
        if found := self.chance(p):
            self.traits.append(trait)
        return found

    def extreme(self, p, trait):
        return not self.ordinary and self.maybe(p, trait)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def magnitude(self, low, high, size=None):
        return 10.0 ** self.rng.uniform(low, high, size)

    def _units(self):
        if self.extreme(0.35, "scaled"):
            return np.full(self.d, self.magnitude(-12, 12))
        if self.extreme(0.4, "mixed units"):
            return self.magnitude(-12, 12, self.d)
        return np.ones(self.d)

    def _table(self):
        rng, n, d = self.rng, self.n, self.d
        X = rng.normal(size=(n, d))
        if self.maybe(0.15, "integers"):
            X = np.round(1.5 * X)
        if self.maybe(0.2, "zeros"):
            X *= rng.random((n, d)) < 0.5
        if d > 1 and self.maybe(0.1, "one-hot"):
            X[:, :2] = np.eye(2)[rng.integers(2, size=n)]
        if self.maybe(0.1, "repeated rows"):
            X[n // 2 :] = X[: n - n // 2]
        signal = X @ rng.normal(size=d) + self.pick((0.0, 0.5, 1.0, 2.0)) * rng.normal(size=n)
        if self.extreme(0.25, "far"):
            X += self.magnitude(1, 12, d) * rng.choice([-1, 0, 1], d)
        X *= self.units
        if d > 1 and self.extreme(0.35, "dependent"):
            X[:, -1] = self.pick(
                (
                    X[:, 0],
                    X[:, 0] * 0.1,
                    X[:, :-1].sum(axis=1),
                    X[:, 0] * (1 + self.magnitude(-16, -6) * signal),
                    np.full(n, self.units[-1]),
                    np.zeros(n),
                )
            )
        return X, signal

    def rows(self, which=slice(None)):
        return sparse.csr_array(self.X[which]) if self.is_sparse else self.X[which]

    def weights(self, n):
        if not self.maybe(0.3, "weights"):
            return None
        spread = 6 if self.extreme(0.3, "uneven") else 0.5
        weights = self.magnitude(-spread, spread, n)
        weights[1:] *= self.rng.random(n - 1) > 0.1
        return weights

    def offset(self, size=1.0, shape=None):
        if not self.maybe(0.3, "offset"):
            return None
        return size * self.rng.normal(size=self.pick((None, shape or self.n)))

    def matrix(self):
        d = self.d
        M = self.pick((np.ones((1, d)), self.rng.normal(size=(2, d)), np.eye(d) - np.eye(d, k=1)))
        M = M * (self.units if self.chance(0.7) else 1.0)
        return sparse.csr_array(M) if self.chance(0.3) else M

    def _groups(self):
        self.traits.append("groups")
        matrix = self.matrix() if self.maybe(0.3, "matrix") else None
        k = self.d if matrix is None else matrix.shape[0]
        labels = self.pick((None, np.zeros(k), *self.rng.integers(2, size=(2, k))))
        count = k if labels is None else len(set(labels))
        weights = self.rng.choice([0, 0.3, 1, 2.5], count) if self.chance(0.3) else None
        return ps.group_lasso(labels, weights, matrix=matrix)

    def _ball(self):
        norm = self.pick((1, 2, 2))
        self.traits.append(f"ball {norm}")
        matrix = self.matrix() if self.maybe(0.4, "matrix ball") else None
        k, unit = (self.d, self.units[0]) if matrix is None else (matrix.shape[0], 1.0)
        size = (self.magnitude(-9, 9) if self.extreme(0.15, "any radius") else 1.0) / unit
        center = self.rng.normal(size=k) / unit if self.maybe(0.4, "center") else 0
        return ps.ball(size * self.magnitude(-2, 0.5), norm, matrix=matrix, center=center)

    def _norm(self):
        if self.joint and self.chance(0.6):
            return self._groups()
        name = self.pick(("l1", "l1", "l2", "lq", "quadratic"))
        self.traits.append(name)
        if name == "quadratic":
            root = self.rng.normal(size=(self.d + self.pick((0, 2, 2)), self.d))
            return ps.quadratic(root.T @ root)
        matrix = self.matrix() if self.maybe(0.3, "matrix") else None
        k = self.d if matrix is None else matrix.shape[0]
        weights = self.rng.choice([0, 0.3, 1, 2.5], k) if self.maybe(0.3, "penalty weights") else 1
        if name == "lq":
            return ps.lq(self.pick((1.2, 1.5, 3, 4)), weights, matrix=matrix)
        return getattr(ps, name)(weights, matrix=matrix)

    def _bounds(self):
        if self.joint and self.chance(0.6):
            return self._ball()
        matrix = self.matrix() if self.maybe(0.5, "matrix bounds") else None
        size = self.magnitude(-2, 0) / (self.units if matrix is None else 1.0)
        ends = ((0, None), (None, size), (-size, size), (size, None), (size, size), (None, -size))
        return ps.bounds(*self.pick(ends), matrix=matrix)

    def options(self, *, may_be_zero=False):
        lam = self.magnitude(-4, 0.5)
        if self.extreme(0.5, "any lam"):
            lam = self.magnitude(-12, 4)
        elif not self.ordinary and self.chance(0.5):
            lam *= self.units[0] ** self.pick((1, 2))
        if may_be_zero and self.maybe(0.15, "lam=0"):
            lam = 0.0
        options = {"lam": lam, "fit_intercept": not self.maybe(0.25, "no intercept")}
        if self.chance(0.7 if self.joint else 0.5):
            second = self.pick((None, None, ps.l2, self._norm))
            options["penalty"] = self._norm() + (0.3 * second() if second else 0)
        if self.maybe(0.4 if self.joint else 0.25, "bounds"):
            options["constraints"] = [self._bounds() for _ in range(self.pick((1, 1, 2)))]
        return options

    def loss(self, choices):
        loss = self.pick(choices)
        self.traits.append(getattr(loss, "name", loss))
        return loss

    def _margin_options(self, losses):
        scale = self.magnitude(-6, 6) if self.extreme(0.2, "loss_scale") else self.pick((1.0, 0.5))
        return {"loss": self.loss(losses), "loss_scale": scale, **self.options()}

    def _targets(self):
        size = self.magnitude(-12, 12) if self.extreme(0.4, "scaled y") else 1.0
        shift = self.magnitude(1, 10) if self.extreme(0.15, "far y") else 0.0
        return size * (self.signal + shift), size

    def _signs(self):
        signs = np.where(self.signal > np.median(self.signal), 1.0, -1.0)
        signs[:2] = 1, -1
        return signs

    def _positives(self):
        """Return some of the rows with a high signal, so that U, which is all rows, holds them."""
        high = np.argsort(-self.signal)[: self.n // 2 + 1]
        return self.rows(self.rng.permutation(high)[: max(self.n // 3, 1)])

    def _ridge(self):
        y, weights = self._targets()[0], self.weights(self.n)
        options = self.options(may_be_zero=True)
        return ps.RidgeProblem(self.rows(), y, sample_weight=weights, **options)

    def _two_samples(self, kind, losses, **more):
        P = self._positives()
        more |= {"pos_weight": self.weights(P.shape[0]), "unl_weight": self.weights(self.n)}
        prior = self.rng.uniform(0.05, 0.8)
        return kind(P, self.rows(), prior=prior, **self._margin_options(losses), **more)

    def _pu(self):
        return self._two_samples(ps.PUProblem, COMPOSITE)

    def _nonnegative(self):
        return self._two_samples(ps.PUProblem, COMPOSITE, nonnegative=True)

    def _weighted(self):
        return self._two_samples(ps.WeightedPUProblem, MARGIN)

    def _classification(self):
        weights = self.weights(self.n)
        if weights is not None:
            weights[1] = weights[0]
        options = self._margin_options(MARGIN)
        return ps.ClassificationProblem(
            self.rows(), self._signs(), sample_weight=weights, **options
        )

    def _posed(self, risk):
        if self.maybe(0.1, "constant"):
            risk += self.rng.normal() * (1 if self.ordinary else self.magnitude(-3, 6))
        if self.maybe(0.1, "norm in the risk"):
            risk += 0.01 * self._norm()
        return ps.Problem(risk, **self.options(may_be_zero=True))

    def _mean(self, loss, y, size=1.0):
        weights, offset = self.weights(self.n), self.offset(size, np.shape(y))
        return ps.mean_loss(loss, self.rows(), y, sample_weight=weights, offset=offset)

    def _regression(self, count=1):
        y, size = self._targets()
        if count > 1:
            y = np.column_stack([y, *(size * self.rng.normal(size=(count - 1, self.n)))])
        huber = ps.Loss.huber(size * self.magnitude(-2, 1))
        quantile = ps.Loss.quantile(self.rng.uniform(0.05, 0.95))
        return self._posed(self._mean(self.loss(("squared", "absolute", huber, quantile)), y, size))

    def _poisson(self):
        size = self.magnitude(0, 6) if self.extreme(0.3, "large counts") else 1.0
        counts = self.rng.poisson(size * np.exp(np.clip(self.signal, -3, 2)))
        return self._posed(self._mean("poisson", counts))

    def _outputs(self):
        return self._regression(self.pick((2, 3)))

    def _binomial(self):
        trials = self.pick((1, 3, 10**6))
        chances = 1 / (1 + np.exp(-self.pick((1, 10)) * self.signal))
        shares = self.rng.binomial(trials, chances, (self.pick((1, 1, 2)), self.n)) / trials
        return self._posed(self._mean("binomial", shares.T.squeeze()))

    def _amounts(self):
        size = self.magnitude(-9, 9) if self.extreme(0.3, "scaled y") else 1.0
        y = size * self.rng.gamma(self.pick((0.2, 2)), np.exp(np.clip(self.signal, -3, 3)))
        power = (
            self.pick((1 + 1e-6, 2 - 1e-6))
            if self.extreme(0.1, "edge")
            else self.rng.uniform(1.05, 1.95)
        )
        loss = self.loss(("gamma", ps.Loss.tweedie(power)))
        return self._posed(self._mean(loss, y * (loss == "gamma" or self.rng.random(self.n) < 0.7)))

    def _classes(self):
        count = min(self.pick((2, 3, 4)), self.n)
        labels = self.signal.argsort().argsort() * count // self.n
        weights, offset = self.weights(self.n), self.offset(self.pick((1, 1, 30)), (self.n, count))
        mean = ps.mean_loss(
            "multinomial", self.rows(), labels, sample_weight=weights, offset=offset
        )
        return self._posed(mean)

    def _maxent(self):
        return self._posed(self._mean("poisson", 0) - ps.mean_score(self._positives()))

    def _pnu(self):
        """Mix the PN and PU risks as the papers print them, which needs the convexity rule."""
        loss, P = self.loss(COMPOSITE), self._positives()
        N = self.rows(np.argsort(self.signal)[: self.n // 3 + 1])
        prior, gamma = self.rng.uniform(0.1, 0.7), self.pick((1.0, 0.3, self.rng.random()))
        positive, refund = (ps.mean_loss(loss, P.copy(), y) for y in (1, -1))
        pu = prior * (positive - refund) + self._mean(loss, -1)
        pn = prior * positive + (1 - prior) * ps.mean_loss(loss, N, -1)
        return self._posed(gamma * pu + (1 - gamma) * pn)

    def _lines(self):
        k = self.pick((2, 3, 4))
        lines = ps.Loss.piecewise_linear(self.rng.normal(size=k) - 0.5, self.rng.normal(size=k))
        loss = self.loss((lines, lines, *MARGIN))
        risk = self._mean(loss, self._signs())
        if self.maybe(0.3, "opposite labels"):
            risk += 0.3 * ps.mean_loss(loss, self.rows(), -self._signs())
        return self._posed(risk)
