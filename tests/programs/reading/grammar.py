"""Random programs, drawn from all that ``from_cvxpy`` reads."""

import cvxpy as cp
import numpy as np
from scipy import sparse


class Grammar:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.d, self.constraints = int(rng.integers(1, 5)), []
        attributes = self.pick({}, {}, {}, {"nonneg": True}, {"nonpos": True}, {"bounds": [-1, 2]})
        self.w, self.b = self.pick(
            lambda: (cp.Variable(self.d, **attributes), cp.Variable()),
            lambda: (cp.Variable(self.d, **attributes), 0.0),
            lambda: (cp.Variable((self.d, 1), **attributes)[:, 0], cp.Variable(1)),
            lambda: (lambda t: (t[1:], t[0]))(cp.Variable(self.d + 1)),
            lambda: (cp.hstack([cp.Variable(**attributes) for _ in range(self.d)]), cp.Variable()),
        )()
        self.X = self.matrix(12)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def matrix(self, n):
        X = self.rng.normal(size=(n, self.d))
        return self.pick(X, X, sparse.csr_array(X * (self.rng.random(X.shape) < 0.6)))

    def number(self):
        value = self.pick(1.0, 0.5, 2.0, 0.3, self.rng.uniform(0.1, 2))
        return self.pick(value, value, cp.Parameter(nonneg=True, value=value))

    def scores(self):
        rng = self.rng
        f = self.pick(self.X, self.X, self.matrix(9)) @ self.w + self.b
        signs, y = rng.choice([-1.0, 1.0], f.size), rng.normal(size=f.size)
        return self.pick(
            lambda: f - y,
            lambda: (y - f) / 2,
            lambda: 1 - cp.multiply(signs, f),
            lambda: cp.multiply(signs, f),
            lambda: self.number() * f + 1,
            lambda: cp.multiply(rng.uniform(-1, 2, f.size) * (rng.random(f.size) < 0.8), f - y),
            lambda: cp.hstack([f[:4] - 1, -f[[5, 7, 7]]]),
        )()

    def coefficients(self):
        w = self.w
        return self.pick(
            lambda: w,
            lambda: w,
            lambda: -2 * w[::2],
            lambda: w - 0.3,
            lambda: cp.diff(cp.hstack([w, 0])),
            lambda: self.matrix(3) @ w,
        )()

    def slack(self, z):
        xi = cp.Variable(z.size, nonneg=self.pick(False, True))
        self.constraints += self.pick(
            lambda: [xi >= z, xi >= 0],
            lambda: [2 * xi >= z + 1, z <= xi, xi >= 0],
            lambda: [cp.abs(z) <= xi],
            lambda: [xi[::-1] - cp.pos(z) >= 0.2],
            lambda: [xi[:1] >= z[:1], xi >= -z],
            lambda: [rule for k in range(z.size) for rule in (xi[k] >= z[k], xi[k] >= -z[k] / 2)],
            lambda: [(gain := cp.Variable(z.size)) <= cp.minimum(z, 1), gain + xi >= 1],
        )()
        xi = self.defined(xi) if self.rng.random() < 0.2 else xi
        return self.pick(xi, xi, cp.square(xi), cp.pos(xi - self.b) + xi / 2)

    def defined(self, z):
        r = cp.Variable(z.size)
        self.constraints.append(self.pick(lambda: r == z, lambda: z - 2 * r == 1)())
        return r

    def convex(self, z):
        z = self.defined(z) if self.rng.random() < 0.1 else z
        return self.pick(
            cp.square,
            cp.abs,
            cp.pos,
            cp.neg,
            cp.logistic,
            lambda z: cp.exp(z / 2),
            lambda z: cp.huber(z, self.number()),
            lambda z: cp.huber(cp.pos(z), 2),
            lambda z: cp.square(cp.neg(z)),
            lambda z: cp.power(cp.abs(z), self.pick(1.5, 3)),
            lambda z: cp.maximum(0, 1 + z, 2 * z),
            lambda z: cp.maximum(-z, 0.2 * z + 0.1, z - 1, -3),
            lambda z: cp.maximum(z, z[::-1] / 2),
            lambda z: cp.pos(cp.abs(z) - 0.3),
            lambda z: cp.scalene(z, 0.2, 0.8),
            lambda z: cp.logistic(z) - cp.multiply(self.rng.integers(0, 2, z.size), z),
            lambda z: cp.abs(z) + 0.4 * z,
            lambda z: cp.log_sum_exp(cp.vstack([z, 0.3 - z[::-1]]), axis=0),
            lambda z: cp.pos(z + self.size(self.w) / 4),
            lambda z: cp.hstack([cp.huber(each + k / 9) for k, each in enumerate(z)]),
            self.slack,
            self.slack,
        )(z)

    def smooth(self, z):
        return self.pick(
            cp.logistic,
            cp.square,
            lambda z: cp.exp(z / 3) - 1,
            lambda z: cp.huber(z, 0.5),
            lambda z: cp.square(cp.pos(z)),
            lambda z: cp.power(cp.abs(z), 3) / 4,
            lambda z: cp.log_sum_exp(cp.vstack([z, -z[::-1], 0 * z]), axis=0) - 1,
        )(z)

    def size(self, z):
        return self.pick(
            cp.norm1,
            cp.norm_inf,
            cp.max,
            lambda z: -cp.min(z),
            lambda z: cp.sum(cp.pos(z)),
            cp.norm,
            lambda z: cp.norm(cp.pos(z)),
            lambda z: cp.sum_squares(z) / z.size,
            lambda z: cp.mixed_norm(cp.vstack([z, z[::-1] - 1]).T, 2, self.pick(1, "inf")) / 9,
            lambda z: cp.max(cp.abs(z) + cp.neg(z - 1)),
            lambda z: cp.sum_largest(z, z.size // 2 + 1),
            lambda z: cp.maximum(cp.norm1(z), 2 * cp.max(z), 0.1),
            lambda z: cp.norm(cp.vstack([z, 1 - z[::-1]]), self.pick(1, "inf")) / 9,
            lambda z: sum(cp.abs(each) for each in z),
            cp.log_sum_exp,
            lambda z: cp.mean(self.smooth(z)),
            lambda z: self.pick(cp.max, lambda g: cp.mean(cp.pos(g - 0.5)))(self.smooth(z)),
        )(z)

    def term(self, z):
        weights = self.rng.uniform(0, 1, z.size) * (self.rng.random(z.size) < 0.8)
        root = self.rng.normal(size=(z.size, z.size))
        return self.number() * self.pick(
            *[lambda: cp.sum(self.convex(z)), lambda: cp.mean(self.convex(z))] * 3,
            lambda: weights @ self.convex(z),
            lambda: cp.sum(cp.multiply(weights, self.convex(z))),
            lambda: cp.sum_squares(z),
            lambda: cp.norm(z, 2) ** 2,
            *[lambda: self.size(z), lambda: cp.square(cp.pos(self.size(z)))] * 2,
            lambda: cp.quad_form(z, root.T @ root / z.size),
            lambda: -cp.mean(z) / 4,
        )()  # fmt: skip

    def constraint(self):
        z = self.coefficients()
        return self.pick(
            lambda: z >= 0,
            lambda: z <= self.rng.normal(size=z.size),
            lambda: cp.abs(z) <= self.number() / 3,
            lambda: cp.sum(z) == 1,
            *[lambda: self.size(z) <= self.number()] * 2,
            lambda: z[0] == 0.25,
            lambda: cp.SOC(self.b + 1, z),
            lambda: cp.mean(self.smooth(self.scores())) <= self.number(),
            lambda: self.scores()[:2] <= 0.5,
        )()

    def program(self):
        terms = [self.term(self.scores()) for _ in range(self.rng.integers(1, 3))]
        terms += [self.term(self.coefficients()) for _ in range(self.rng.integers(0, 3))]
        # These make the minimum attained, without which solvers stop at different points.
        objective = sum(terms) + 0.05 * cp.sum_squares(self.w) + 3
        objective += cp.sum(cp.huber(self.X @ self.w + self.b - 1, 4)) / 8
        if self.rng.random() < 0.1:
            parts = [self.scores(), self.w / 3, self.X @ self.w + self.b - 1]
            objective, self.constraints = self.number() * cp.norm(cp.hstack(parts)) - 1, []
        self.constraints += [self.constraint() for _ in range(self.rng.integers(0, 3))]
        return cp.Problem(
            self.pick(cp.Minimize(objective), cp.Maximize(-objective)), self.constraints
        )

    def bare_program(self):
        """Nothing is added to hold the unknowns, so the minimisers often fill a ray."""
        terms = [self.term(self.scores()) for _ in range(self.rng.integers(0, 3))]
        count = self.rng.integers(0 if terms else 1, 3)
        terms += [self.term(self.coefficients()) for _ in range(count)]
        self.constraints += [self.constraint() for _ in range(self.rng.integers(0, 3))]
        return cp.Problem(cp.Minimize(sum(terms)), self.constraints)
