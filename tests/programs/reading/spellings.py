"""Learning problems as people write them in cvxpy, each in several spellings.

A spelling is a function of new variables w and b. It returns an objective, or one and constraints.
"""

import cvxpy as cp
import numpy as np
from scipy import sparse

rng = np.random.default_rng(0)
n, d, lam, prior, tau = 40, 4, 0.05, 0.3, 0.3
X = rng.normal(size=(n, d)) + 0.3
S = sparse.csr_array(X * (rng.random((n, d)) < 0.4))
y = X @ [1.5, -1, 0, 0.2] + 2 + rng.normal(size=n)
signs = np.where(y > np.median(y), 1.0, -1.0) * np.where(np.arange(n) % 9, 1, -1)
bits, counts = (signs + 1) / 2, rng.poisson(np.exp(0.5 + X[:, 0] / 2))
weights, exposure = rng.uniform(0, 2, n) * (np.arange(n) % 7 > 0), rng.uniform(1, 3, n)
P, U, m = X[:10] + 0.5, X[10:], n - 10
D = np.diff(np.eye(d), axis=0)
ONES = np.c_[np.ones(n), X]


def ridge(w):
    return lam / 2 * cp.sum_squares(w)


def slack(size=n, **attributes):
    return cp.Variable(size, **attributes)


def residual_variable(w, b):
    r = slack()
    return cp.sum_squares(r) + ridge(w), [r == X @ w + b - y]


def columns(w, b):
    W = cp.Variable((d, 1))
    return cp.sum(cp.pos(1 - cp.multiply(signs[:, None], X @ W + b))) / n + lam * cp.norm(W, 1)


def one_vector(w, b):
    theta = cp.Variable(d + 1)
    return cp.sum_squares(ONES @ theta - y) + 9 * cp.norm1(theta[1:])


def two_vectors(w, b):
    u, v = cp.Variable(1), cp.Variable(d - 1)
    return cp.sum_squares(X @ cp.hstack([u, v]) + b - y) + cp.square(u[0]) + cp.sum_squares(v)


def lasso_with_bounds(w, b):
    t = slack(d)
    return cp.sum_squares(X @ w + b - y) + 30 * cp.sum(t), [-t <= w, w <= t]


def lasso_split(w, b):
    u, v = slack(d), slack(d)
    return cp.sum_squares(X @ w + b - y) + 30 * cp.sum(u + v), [w == u - v, u >= 0, v >= 0]


def svm_slack(w, b):
    xi = slack()
    return ridge(w) + cp.mean(xi), [cp.multiply(signs, X @ w + b) >= 1 - xi, xi >= 0]


def svm_loop(w, b):
    xi = slack(nonneg=True)
    rows = [signs[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(n)]
    return ridge(w) + weights @ xi / n + 0.01 * cp.sum(xi), rows


def svm_squared_slack(w, b):
    xi = slack()
    return ridge(w) + cp.sum_squares(xi), [(signs[:, None] * X) @ w + signs * b + xi >= 1]


def quantile_split(w, b):
    u, v = slack(), slack()
    return tau * cp.sum(u) + (1 - tau) * cp.sum(v), [X @ w + b + u - v == y, u >= 0, v >= 0]


def quantile_two_slacks(w, b):
    u, v, r = slack(nonneg=True), slack(nonneg=True), y - X @ w - b
    return cp.sum(tau * u + (1 - tau) * v) + ridge(w), [u >= r, v >= -r]


def support_vector_regression(w, b):
    xi = slack(nonneg=True)
    return cp.mean(xi) + ridge(w), [cp.abs(y - X @ w - b) <= 0.4 + xi]


def fused_slack(w, b):
    t = slack(d - 1)
    return cp.sum_squares(X @ w + b - y) + 30 * cp.sum(t), [cp.abs(D @ w) <= t]


def textbook_pu(w, b):
    xi, f = slack(m), U @ w + b
    objective = -2 * prior * cp.mean(P @ w + b) + cp.mean(xi) + ridge(w)
    return objective, [xi >= 0, xi >= 1 + f, xi >= 2 * f]


def papers_pu(w, b):
    xi = slack(m)
    objective = -prior / 10 * cp.sum(P @ w) - prior * b + np.ones(m) @ xi / m + ridge(w)
    return objective, [xi >= 0, xi >= 0.5 + 0.5 * U @ w + 0.5 * b, xi >= U @ w + b]


def double_hinge(f):
    return cp.maximum(0, 1 + f, 2 * f)


def non_negative(loss, a):
    def spelling(w, b):
        unbiased = cp.mean(loss(U @ w + b)) - a * 0.8 * cp.mean(P @ w + b)
        return cp.maximum(unbiased, 0.8 * cp.mean(loss(-(P @ w + b)))) + ridge(w)

    return spelling


def bounded(**attributes):
    return lambda w, b: cp.sum_squares(X @ cp.Variable(d, **attributes) + b - y)


# By the losses that they must come to.
SPELLINGS = {
    "squared": {
        "ridge": lambda w, b: cp.sum_squares(X @ w + b - y) / (2 * n) + lam * cp.sum_squares(w),
        "ridge, norms": lambda w, b: cp.norm(y - (X @ w + b), 2) ** 2 + cp.norm2(w) ** 2,
        "ridge, sparse": lambda w, b: cp.mean(cp.square(S @ w + b - y)) + cp.sum(w**2),
        "ridge, transposed": lambda w, b: cp.sum_squares(w @ X.T + b - y) + cp.sum_squares(w / 3),
        "ridge, residuals": residual_variable,
        "ridge, stacked": two_vectors,
        "ridge, weights": lambda w, b: weights @ cp.square(X @ w + b - y) + ridge(w),
        "ridge, roots": lambda w, b: cp.sum_squares(cp.multiply(weights**0.5, X @ w + b - y)),
        "ridge, diagonal form": lambda w, b: cp.quad_form(X @ w + b - y, np.diag(weights)),
        "Tikhonov": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.quad_form(w, D.T @ D + 1),
        "lasso": lambda w, b: cp.sum_squares(X @ w + b - y) / (2 * n) + 0.3 * cp.norm1(w),
        "lasso, abs": lambda w, b: cp.sum_squares(S @ w + b - y) + [1, 9, 9, 0] @ cp.abs(w),
        "lasso, one vector": one_vector,
        "lasso, bounds": lasso_with_bounds,
        "lasso, split": lasso_split,
        "elastic net": lambda w, b: cp.sum_squares(X @ w + b - y) + 9 * (cp.norm(w, 1) + ridge(w)),
        "elastic net, one sum": lambda w, b: (
            cp.sum_squares(X @ w + b - y) + cp.sum(9 * cp.abs(w) + cp.square(w))
        ),
        "bridge": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.sum(cp.abs(w) ** 1.5),
        "cubes": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.pnorm(w, 3) ** 3,
        "cubes, on x ≥ 0": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.sum(w**3),
        "one-sided": lambda w, b: cp.sum_squares(X @ w + b - y) + 30 * cp.sum(cp.neg(w)),
        "non-negative": lambda w, b: (cp.sum_squares(X @ w + b - y), [w >= 0]),
        "non-negative, attribute": bounded(nonneg=True),
        "non-positive": bounded(nonpos=True),
        "bounds": bounded(bounds=[np.array([-np.inf, -0.5, 0, 0]), 1]),
        "box": lambda w, b: (cp.sum_squares(X @ w + b - y), [cp.abs(w) <= 0.6]),
        "simplex": lambda w, b: (cp.sum_squares(X @ w + b - y), [w >= 0, cp.sum(w) == 1]),
        "simplex, cones": lambda w, b: (
            cp.sum_squares(X @ w + b - y),
            [cp.NonNeg(2 * w), cp.Zero(1 - np.ones(d) @ w)],
        ),
        "monotone": lambda w, b: (cp.sum_squares(X @ w + b - y), [cp.diff(w) >= 0, w[0] == -0.1]),
        "running sums": lambda w, b: (cp.sum_squares(X @ w + b - y), [cp.cumsum(w) <= 0.4]),
        "fused": lambda w, b: cp.sum_squares(X @ w + b - y) + 30 * cp.norm1(cp.diff(w)),
        "fused, tv": lambda w, b: cp.sum_squares(X @ w + b - y) + 30 * cp.tv(w) + cp.norm1(w),
        "fused, slack": fused_slack,
        "PU": lambda w, b: (
            cp.mean((U @ w + b + 1) ** 2) - 4 * prior * cp.mean(P @ w + b) + ridge(w)
        ),
        "PU, paper": lambda w, b: (
            cp.sum_squares(U @ w + b + 1) / (4 * m) - prior * (P.mean(0) @ w + b) + ridge(w)
        ),
        "non-negative PU": non_negative(lambda f: cp.square(1 + f), 4),
    },
    "hinge": {
        "SVM": lambda w, b: cp.mean(cp.pos(1 - cp.multiply(signs, X @ w + b))) + ridge(w),
        "SVM, neg": lambda w, b: cp.sum(cp.neg(cp.multiply(signs, S @ w - b) - 1)) + ridge(w),
        "SVM, two classes": lambda w, b: (
            cp.mean(cp.maximum(1 - P @ w - b, 0)) + cp.mean(cp.pos(1 + U @ w + b)) + ridge(w)
        ),
        "SVM, diagonal": lambda w, b: cp.sum(cp.pos(1 - np.diag(signs) @ (X @ w + b))) + ridge(w),
        "SVM, summed in a loop": lambda w, b: (
            sum(cp.pos(1 - signs[i] * (X[i] @ w + b)) for i in range(n)) + ridge(w)
        ),
        "SVM, slack": svm_slack,
        "SVM, loop": svm_loop,
        "SVM with l1, columns": columns,
    },
    "squared_hinge": {
        "SVM, squares": lambda w, b: cp.sum_squares(cp.pos(1 - cp.multiply(signs, X @ w + b))),
        "SVM, squared slack": svm_squared_slack,
        "expectile": lambda w, b: cp.sum(
            tau * cp.pos(y - X @ w - b) ** 2 + (1 - tau) * cp.neg(y - X @ w - b) ** 2
        ),
    },
    "logistic": {
        "logistic": lambda w, b: cp.mean(cp.logistic(-cp.multiply(signs, X @ w + b))) + ridge(w),
        "logistic, likelihood": lambda w, b: cp.Maximize(
            cp.sum(cp.multiply(bits, X @ w + b) - cp.logistic(X @ w + b)) / n - lam * cp.norm1(w)
        ),
        "logistic, two sums": lambda w, b: cp.sum(cp.logistic(S @ w + b)) - bits @ (S @ w + b),
        "logistic, both ways": lambda w, b: (
            bits @ cp.logistic(-X @ w - b) + (1 - bits) @ cp.logistic(X @ w + b)
        ),
        "logistic, log_sum_exp": lambda w, b: cp.sum(
            cp.log_sum_exp(cp.vstack([np.zeros(n), -cp.multiply(signs, X @ w + b)]), axis=0)
        ),
        "logistic, log_sum_exp in a loop": lambda w, b: sum(
            cp.log_sum_exp(cp.hstack([-signs[i] * (X[i] @ w + b), 0])) for i in range(n)
        ),
        "logistic PU": lambda w, b: (
            cp.mean(cp.logistic(U @ w + b)) - prior * cp.mean(P @ w + b) + ridge(w)
        ),
        "non-negative logistic PU": non_negative(cp.logistic, 1),
    },
    "double_hinge": {
        "double hinge": lambda w, b: (
            cp.mean(double_hinge(U @ w + b)) - 2 * prior * cp.mean(P @ w + b) + ridge(w)
        ),
        "double hinge, nested": lambda w, b: (
            cp.sum(cp.maximum(U @ w + b, cp.pos((1 + U @ w + b) / 2))) / m
            - prior * cp.sum(P @ w + b) / 10
            + ridge(w)
        ),
        "double hinge, textbook": textbook_pu,
        "double hinge, paper": papers_pu,
        "non-negative double hinge": non_negative(double_hinge, 2),
    },
    "huber": {
        "Huber": lambda w, b: cp.sum(cp.huber(X @ w + b - y, 0.7)),
        "Huber, scaled": lambda w, b: weights @ cp.huber((y - X @ w - b) / 2) + cp.norm1(w),
    },
    "absolute": {
        "median": lambda w, b: cp.norm1(X @ w + b - y),
        "median, maximum": lambda w, b: cp.sum(cp.maximum(X @ w + b - y, y - X @ w - b)),
    },
    "quantile": {
        "quantile": lambda w, b: cp.sum(
            cp.maximum(tau * (y - X @ w - b), (tau - 1) * (y - X @ w - b))
        ),
        "quantile, abs": lambda w, b: cp.sum(
            0.5 * cp.abs(y - X @ w - b) + (tau - 0.5) * (y - X @ w - b)
        ),
        "quantile, scalene": lambda w, b: cp.mean(cp.scalene(y - X @ w - b, tau, 1 - tau)),
        "quantile, split": quantile_split,
        "quantile, two slacks": quantile_two_slacks,
    },
    "poisson": {
        "Poisson": lambda w, b: cp.sum(cp.exp(X @ w + b)) - counts @ (X @ w + b),
        "Poisson, likelihood": lambda w, b: cp.Maximize(
            cp.mean(cp.multiply(counts, X @ w + b) - cp.exp(X @ w + b + np.log(exposure)))
            - ridge(w)
        ),
    },
    "exponential": {"boosting": lambda w, b: cp.mean(cp.exp(-cp.multiply(signs, X @ w + b)))},
    "piecewise_linear": {"support vector regression": support_vector_regression},
}


def hard_margin(w, b):
    return cp.sum_squares(w), [cp.multiply(np.sign(X[:, 0]), X @ w + b) >= 1]


def minimax(w, b):
    t = cp.Variable()
    return t + ridge(w), [cp.abs(X @ w + b - y) <= t]


def two_outputs(w, b):
    W = cp.Variable((d, 2))
    return cp.sum_squares(X @ W - np.c_[y, signs]) + 9 * cp.sum(cp.abs(W)), [W[:, 1] >= 0]


def robust_margin(w, b):
    return cp.mean(cp.pos(1 - cp.multiply(signs, X @ w + b) + 0.1 * cp.norm1(w))) + ridge(w)


def cvar_limit(w, b):
    return ridge(w - 1), [b + cp.sum(cp.pos(X @ w - b)) / 4.5 <= 1]


def cvar_of_slacks(w, b):
    xi, excess, level = slack(nonneg=True), slack(nonneg=True), cp.Variable()
    rules = [xi >= 1 - cp.multiply(signs, X @ w + b), excess >= xi - level]
    return level + cp.sum(excess) / 33.3 + ridge(w), rules


def ragged_slacks(w, b):
    xi, f = slack(), X @ w + b
    return cp.mean(xi) + ridge(w), [xi >= 0, f[:25] + xi[:25] >= y[:25], f[30:] - xi[30:] <= -1]


def slack_below(w, b):
    gain = slack()
    return cp.Maximize(cp.mean(gain) - ridge(w)), [gain <= 1, gain <= cp.multiply(signs, X @ w + b)]


def smooth_slack(w, b):
    top = slack()
    return exposure @ top + ridge(w), [2 * top >= cp.logistic(-cp.multiply(signs, X @ w + b)) + 1]


def copied_slack(w, b):
    xi, copy = slack(), slack()
    return cp.sum_squares(copy) + ridge(w), [copy == xi, xi >= 1 - cp.multiply(signs, X @ w + b)]


def a_variable_per_row(w, b):
    rows, xi = np.r_[X, X + 1], [cp.Variable(nonneg=True) for _ in range(2 * n)]
    rules = [signs[i % n] * (rows[i] @ w + b) >= 1 - xi[i] for i in range(2 * n)]
    return ridge(w) + sum(xi) / n, rules


def states_in_a_loop(w, b):
    x, turn = [cp.Variable(2) for _ in range(70)], np.array([[0.9, 0.3], [-0.3, 0.9]])
    misses = [cp.quad_form(each - X[t % n, :2], np.eye(2) + 0.6) for t, each in enumerate(x)]
    return cp.sum(misses), [cp.norm_inf(x[t + 1] - turn @ x[t]) <= 0.5 for t in range(69)]


def two_class_softmax(w, b):
    W, Y = cp.Variable((d, 2)), np.c_[bits, 1 - bits]
    fit = cp.sum(cp.log_sum_exp(X @ W, axis=1)) - cp.sum(cp.multiply(Y, X @ W))
    return fit + cp.sum_squares(W)


def many_class_hinge(w, b):
    W, Y = cp.Variable((3, d)), np.eye(3)[np.arange(n) % 3]
    fit = cp.sum(cp.max(W @ X.T + 1 - Y.T, axis=0)) - cp.sum(cp.multiply(Y, X @ W.T))
    return fit + 5 * cp.sum_squares(W)


def long_sums(w, b):
    x, seen = cp.Variable((210, 2)), np.resize(y, (210, 2))
    return cp.sum_squares(cp.cumsum(x, axis=0) - seen) + cp.sum_squares(x - cp.mean(x)), [x <= 0.5]


def matrices_in_a_loop(w, b):
    W, pairs = cp.Variable((d, d)), X.reshape(-1, 2, d)
    return sum(cp.sum_squares(A @ W - 1) + cp.sum(cp.huber(W @ A.T - A.T)) for A in pairs)


def groups_and_slacks(w, b):
    t, copy = slack(d), slack(d)
    groups = 12 * cp.norm(copy[:2]) + 60 * cp.norm(-copy[2:])
    return fit(w, b) + cp.sum(t) + groups, [copy == w, cp.abs(w) <= t]


def wasserstein(w, b):
    price, top = cp.Variable(), slack()
    rules = [price >= cp.norm(w), top >= cp.logistic(-cp.multiply(signs, X @ w + b))]
    return cp.mean(top) + 0.1 * price, rules


def an_image(w, b):
    image = cp.Variable((5, 8))
    return cp.sum_squares(image - y.reshape(5, 8)) + cp.tv(image), [image >= 1]


def several_tasks(w, b):
    W = cp.Variable((d, 2))
    return cp.sum_squares(X @ W - np.c_[y, signs]) + 40 * cp.mixed_norm(W, 2, 1)


def softmax(w, b):
    W, cuts, labels = cp.Variable((d, 3)), cp.Variable(3), np.digitize(y, [1.5, 3])
    Z = X @ W + cuts[None, :]
    likelihood = weights @ (Z[np.arange(n), labels] - cp.log_sum_exp(Z, axis=1))
    return cp.Maximize(likelihood - cp.norm1(W) - cp.sum_squares(W)), [cp.sum(cuts) == 0, W <= 0.5]


def reference_class(w, b):
    W, Y = cp.Variable((2, d)), np.eye(3)[np.arange(n) % 3]
    fits = (cp.log_sum_exp(cp.hstack([W @ X[i], 0])) - Y[i, :2] @ W @ X[i] for i in range(n))
    return sum(fits)


def choices(w, b):
    t, utility = slack(d), cp.reshape(X @ w + y / 9, (10, 4), order="C")
    fit = cp.sum(cp.log_sum_exp(utility, axis=1) - utility[:, 0])
    return fit + cp.sum(t), [cp.abs(w) <= t]


def fit(w, b):
    return cp.sum_squares(X @ w + b - y)


# These have no intercept that is free, or more unknowns than w.
OTHERS = {
    "no intercept": lambda w, b: cp.sum(cp.logistic(-2 * cp.multiply(signs, X @ w))),
    "penalised intercept": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.square(b),
    "bounded intercept": lambda w, b: (cp.norm1(X @ w + b - y), [b <= 1]),
    "scaled intercept": lambda w, b: cp.sum(cp.logistic(cp.multiply(signs, X @ w + 3 * b))),
    "a prior mean": lambda w, b: cp.sum_squares(X @ w + b - y) + cp.sum_squares(w - np.arange(d)),
    "fourth powers": lambda w, b: cp.sum((X @ w + b - y) ** 4),
    "correlated errors": lambda w, b: cp.quad_form(X @ w + b - y, np.eye(n) + 0.1),
    "an empty slice": lambda w, b: cp.sum_squares(X @ w - y) + cp.sum_squares(w[d:]),
    "only a mean": lambda w, b: cp.sum_squares(y - b),
    "two models": lambda w, b: cp.sum(cp.maximum(X @ w - y, S @ w + b)) + ridge(w) + b**2,
    "three models": lambda w, b: cp.sum(cp.maximum(X @ w - y, S @ w, 1 - X @ w)) + ridge(w),
    "a linear program": lambda w, b: (cp.Maximize(np.arange(1, 5) @ w), [X @ w <= 1, w >= -1]),
    "a quadratic program": lambda w, b: (
        cp.Maximize(cp.quad_form(w, -X.T @ X) + y @ X @ w),
        [D @ w <= 0.1],
    ),
    "denoising": lambda w, b: (lambda x: cp.sum_squares(x - y) + cp.tv(x))(cp.Variable(n)),
    "a graph": lambda w, b: (
        lambda x, E: cp.sum_squares(x - y) + cp.quad_form(x, sparse.csr_array(E.T @ E))
    )(cp.Variable(n), np.diff(np.eye(n), axis=0)),
    "hard margin": hard_margin,
    "minimax": minimax,
    "two outputs": two_outputs,
    "minimax, norm": lambda w, b: cp.norm(X @ w + b - y, "inf"),
    "the least margin": lambda w, b: cp.Maximize(cp.min(X @ w + y) - cp.sum_squares(w)),
    "the range": lambda w, b: cp.ptp(X @ w - y),
    "a sorted norm": lambda w, b: (
        cp.sum_squares(X @ w + b - y)
        + sum(k / 4 * cp.sum_largest(cp.abs(cp.hstack([w, 2 * w, -w])), k) for k in range(1, 13))
    ),
    "the largest misses": lambda w, b: cp.sum_largest(cp.abs(X @ w + b - y), 7.5) + ridge(w),
    "an l1 ball": lambda w, b: (fit(w, b), [cp.norm1(w) <= 1]),
    "an l1 ball, in a loop": lambda w, b: (fit(w, b), [sum(cp.abs(each) for each in w) <= 1]),
    "a ball of residuals": lambda w, b: (ridge(w), [cp.norm1(X @ w + 2 - y) / n <= 1.1]),
    "Dantzig": lambda w, b: (cp.norm1(w), [cp.norm_inf(X.T @ (X @ w - y)) <= 20]),
    "the largest coefficient": lambda w, b: (fit(w, b), [cp.max(w) <= 0.5, cp.min(w) >= -0.2]),
    "a squared l1 norm": lambda w, b: fit(w, b) + 9 * cp.norm1(w) ** 2,
    "the larger of two norms": lambda w, b: (
        fit(w, b) + 30 * cp.maximum(cp.norm1(w), 2 * cp.norm_inf(w))
    ),
    "long sums": long_sums,
    "matrices in a loop": matrices_in_a_loop,
    "groups and slacks": groups_and_slacks,
    "overlapping groups": lambda w, b: fit(w, b) + 20 * (cp.norm(w[:3]) + cp.norm(w[2:])),
    "several tasks": several_tasks,
    "an image": an_image,
    "Wasserstein": wasserstein,
    "square-root lasso": lambda w, b: (cp.norm(X @ w + b - y) + cp.norm1(w), [w <= 1]),
    "a geometric median": lambda w, b: sum(cp.norm(w - row) for row in X),
    "a residual ball": lambda w, b: (cp.norm1(w), [cp.norm(X @ w + 2 - y) <= 8]),
    "a ball of squares": lambda w, b: (fit(w, b), [cp.mean(cp.square(w - 0.1)) <= 0.2]),
    "a risk limit": lambda w, b: (-cp.sum(w), [cp.quad_form(w, X.T @ X) <= 3, w >= 0]),
    "a limit that varies": lambda w, b: (b, [cp.sum_squares(X @ w - y) <= b - 9 * w[0]]),
    "a margin that is robust to a ball": lambda w, b: (
        cp.mean(cp.pos(1 - cp.multiply(signs, X @ w + b) + 0.1 * cp.norm(w))) + ridge(w)
    ),
    "softmax": softmax,
    "a reference class": reference_class,
    "choices among four": choices,
    "a soft maximum": lambda w, b: cp.log_sum_exp(cp.abs(X @ w - y)),
    "robust margin": robust_margin,
    "a CVaR limit": cvar_limit,
    "CVaR of slacks": cvar_of_slacks,
    "ragged slacks": ragged_slacks,
    "a slack below": slack_below,
    "a smooth slack": smooth_slack,
    "a copied slack": copied_slack,
    "a variable per row": a_variable_per_row,
    "states in a loop": states_in_a_loop,
    "two classes of softmax": two_class_softmax,
    "a hinge of three classes": many_class_hinge,
    "a norm alone": lambda w, b: (3 * cp.norm(X @ w + b - y) + 2, [w >= 0, cp.sum(w) == 1]),
    "a norm below a variable": lambda w, b: (b / 2, [cp.norm(X @ w - y) <= b, w <= 1]),
    "Frobenius": lambda w, b: (
        lambda W: (cp.Maximize(-cp.norm(X @ W - np.c_[y, signs], "fro")), [W >= 0])
    )(cp.Variable((d, 2))),
    "switched off": lambda w, b: fit(w, b) + 0 * (cp.norm(w, 3) + cp.log_sum_exp(w)),
    "an exact even power": lambda w, b: fit(w, b) + cp.sum(cp.power(w, 6, approx=False)),
}


def program_of(spelling):
    written = spelling(cp.Variable(d, name="w"), cp.Variable(name="b"))
    objective, constraints = written if isinstance(written, tuple) else (written, [])
    is_bare = isinstance(objective, cp.Expression)
    return cp.Problem(cp.Minimize(objective) if is_bare else objective, constraints)
