"""`program.solve(method="pusolve")` against the same cvxpy program with Clarabel.

Run with ``python -m benchmarks.cvxpy_method``. The targets are that no program takes more than
three times Clarabel's time, and that the median one is 20 times as fast.

Each time runs from new cvxpy objects to the variables' values, and is the least CPU time of a few
interleaved rounds. Both sides use their default tolerance of 1e-8, and must agree in value.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import Targets, describe_machine, duration
from pusolve import NotConvergedError, register_cvxpy

LEAST, MEDIAN = 1 / 3, 20.0
_LAM, _PRIOR, _CORRELATION = 1e-3, 0.4, 0.8
_ROUNDS, _BUDGET = 5, 2.0  # A side stops repeating once it has used this many seconds.


def programs(n: int, d: int) -> dict[str, Callable[[Any, Any], tuple]]:
    """Return what writes each program's objective and constraints, from new variables w and b."""
    rng, lags = np.random.default_rng(0), np.arange(d)
    root = np.linalg.cholesky(_CORRELATION ** np.abs(lags[:, None] - lags))
    X = rng.normal(size=(n, d)) @ root.T
    target = X[:, :20] @ rng.normal(size=20) / 3 + rng.normal(size=n)
    y = np.where(target > np.quantile(target, 1 - _PRIOR), 1.0, -1.0)
    P, grades = X[y > 0][: n // 10], np.eye(4)[np.digitize(target, [-1, 0, 1])]
    walk, side = np.cumsum(rng.normal(size=n)) / 20 + rng.normal(size=n), int(n**0.5)

    def ridge(w: Any) -> Any:
        return _LAM / 2 * cp.sum_squares(w)

    def margins(w: Any, b: Any) -> Any:
        return cp.multiply(y, X @ w + b)

    def squares(w: Any, b: Any) -> Any:
        return cp.sum_squares(X @ w + b - target) / (2 * n)

    def slack_svm(w: Any, b: Any) -> tuple:
        xi = cp.Variable(n)
        return cp.mean(xi) + ridge(w), xi >= 0, xi >= 1 - margins(w, b)

    def slack_pu(w: Any, b: Any) -> tuple:
        xi, f = cp.Variable(n), X @ w + b
        risk = cp.mean(xi) - 2 * _PRIOR * cp.mean(P @ w + b)
        return risk + ridge(w), xi >= 0, xi >= 1 + f, xi >= 2 * f

    def softmax(*_: Any) -> tuple:
        scores = X @ (W := cp.Variable((d, 4)))
        fit = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(grades, scores))
        return (fit / n + ridge(W),)

    def largest(*_: Any) -> tuple:
        scores = X @ (W := cp.Variable((d, 4))) + cp.Variable((1, 4))
        fit = cp.sum(cp.max(scores + 1 - grades, axis=1)) - cp.sum(cp.multiply(grades, scores))
        return (fit / n + ridge(W),)

    def trend(*_: Any) -> tuple:
        line = cp.Variable(n)
        return (cp.sum_squares(line - walk) + 100 * cp.norm1(cp.diff(line, 2)),)

    def image(*_: Any) -> tuple:
        pixels = cp.Variable((side, side))
        return (cp.sum_squares(pixels - np.resize(walk, pixels.shape)) + cp.tv(pixels),)

    def variances(w: Any, _: Any) -> tuple:
        each = (cp.quad_form(w, np.cov(rows.T)) for rows in np.array_split(X, 10))
        return cp.maximum(*each), cp.sum(w) == 1, w >= 0

    return {
        "logistic, ℓ₁": lambda w, b: (cp.mean(cp.logistic(-margins(w, b))) + _LAM * cp.norm1(w),),
        "softmax of 4 classes": softmax,
        "hinge of 4 classes": largest,
        "hinge, ℓ₂, slack variables": slack_svm,
        "double-hinge PU, slack variables": slack_pu,
        "absolute loss, summed in a loop": lambda w, b: (
            cp.sum([cp.abs(row @ w + b - each) for row, each in zip(X, target, strict=True)]),
        ),
        "ridge": lambda w, b: (squares(w, b) + ridge(w),),
        "lasso": lambda w, b: (squares(w, b) + _LAM * cp.norm1(w),),
        "least squares in an ℓ₁ ball": lambda w, b: (squares(w, b), cp.norm1(w) <= 2),
        "group lasso": lambda w, b: (
            squares(w, b) + 0.02 * sum(cp.norm(w[j : j + 5]) for j in range(0, d, 5)),
        ),
        "square-root lasso": lambda w, b: (cp.norm(X @ w + b - target) + cp.norm1(w),),
        "minimax fit": lambda w, b: (cp.norm_inf(X @ w + b - target),),
        "least squares under a CVaR limit": lambda w, b: (
            squares(w, b),
            cp.cvar(X @ w, 0.95) <= 1,
        ),
        "logistic, with a limit on one class's loss": lambda w, b: (
            cp.mean(cp.logistic(-X[y > 0] @ w - b)),
            cp.mean(cp.logistic(X[y < 0] @ w + b)) <= 0.2,
        ),
        "the worst of ten variances": variances,
        "trend filter of a series": trend,
        "total variation of an image": image,
    }


def timed(parts: Callable[[Any, Any], tuple], d: int, **options: Any) -> tuple[float, float]:
    """Return the CPU seconds of a solve, and its value."""
    objective, *constraints = parts(cp.Variable(d), cp.Variable())
    program = cp.Problem(cp.Minimize(objective), constraints)
    began = time.process_time()
    try:
        value = program.solve(**options)
    except NotConvergedError:
        value = np.nan
    return time.process_time() - began, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--columns", type=int, default=50)
    args = parser.parse_args()
    register_cvxpy()
    print(describe_machine(["cvxpy", "clarabel", "numpy"]))
    print(f"{args.rows:,} × {args.columns}, one thread.\n")
    print("| Program | Clarabel | pusolve | Ratio |\n" + "|---" * 4 + "|")
    targets, ratios = Targets(), []
    sides: list[dict[str, Any]] = [{"solver": "CLARABEL"}, {"method": "pusolve", "time_limit": 60}]
    for name, parts in programs(args.rows, args.columns).items():
        runs: list[list[tuple[float, float]]] = [[], []]
        with threadpool_limits(1):
            for _ in range(_ROUNDS):
                for options, done in zip(sides, runs, strict=True):
                    if sum(seconds for seconds, _ in done) < _BUDGET:
                        done.append(timed(parts, args.columns, **options))
        (slow, expected), (fast, value) = map(min, runs)
        agree = abs(value - expected) <= 1e-6 * max(1, abs(expected))
        ratios.append(ratio := agree * slow / fast)
        targets.at_least(name, ratio, LEAST)
        shown = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2g}" + ", a loss" * bool(ratio < 1)
        shown = shown if agree else f"{value} is not {expected}"
        print(f"| {name} | {duration(slow)} | {duration(fast)} | {shown} |", flush=True)
    targets.at_least("the median", float(np.median(ratios)), MEDIAN)
    print(f"\nThe median ratio is {np.median(ratios):.3g}.", *targets.missed, sep="\n")
    return int(bool(targets.missed))


if __name__ == "__main__":
    raise SystemExit(main())
