"""`program.solve(method="pusolve")` against the same cvxpy program with Clarabel.

Run with ``python -m benchmarks.cvxpy_method``. The target is a ratio of at least 100 for the
logistic and hinge programs. The least-squares ones are reported without a target.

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

from benchmarks.timing import describe_machine, duration
from pusolve import register_cvxpy

TARGET = 100.0
_LAM, _PRIOR, _CORRELATION = 1e-3, 0.4, 0.8
_OUR_ROUNDS = 5  # For each of Clarabel's.


def programs(n: int, d: int) -> dict[str, tuple[bool, Callable[[], cp.Problem]]]:
    """Return for each program whether it has a target, and what writes it."""
    rng, lags = np.random.default_rng(0), np.arange(d)
    root = np.linalg.cholesky(_CORRELATION ** np.abs(lags[:, None] - lags))
    X = rng.normal(size=(n, d)) @ root.T
    target = X[:, :20] @ rng.normal(size=20) / 3 + rng.normal(size=n)
    y = np.where(target > np.quantile(target, 1 - _PRIOR), 1.0, -1.0)
    P = X[y > 0][: n // 10]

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

    def writer(parts: Callable[[Any, Any], tuple]) -> Callable[[], cp.Problem]:
        def write() -> cp.Problem:
            objective, *constraints = parts(cp.Variable(d), cp.Variable())
            return cp.Problem(cp.Minimize(objective), constraints)

        return write

    targeted = {
        "logistic, ℓ₂": lambda w, b: (cp.mean(cp.logistic(-margins(w, b))) + ridge(w),),
        "logistic, ℓ₁": lambda w, b: (cp.mean(cp.logistic(-margins(w, b))) + _LAM * cp.norm1(w),),
        "hinge, ℓ₂": lambda w, b: (cp.mean(cp.pos(1 - margins(w, b))) + ridge(w),),
        "hinge, ℓ₁": lambda w, b: (cp.mean(cp.pos(1 - margins(w, b))) + _LAM * cp.norm1(w),),
        "hinge, ℓ₂, slack variables": slack_svm,
        "double-hinge PU, slack variables": slack_pu,
    }
    others = {
        "ridge": lambda w, b: (squares(w, b) + ridge(w),),
        "lasso": lambda w, b: (squares(w, b) + _LAM * cp.norm1(w),),
        "non-negative least squares": lambda w, b: (squares(w, b), w >= 0),
    }
    return {name: (name in targeted, writer(parts)) for name, parts in (targeted | others).items()}


def timed(program: cp.Problem, **options: Any) -> tuple[float, float]:
    """Return the CPU seconds of a solve, and its value."""
    began = time.process_time()
    value = program.solve(**options)
    return time.process_time() - began, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    register_cvxpy()
    print(describe_machine(["cvxpy", "clarabel", "numpy"]))
    print(f"{args.rows:,} × {args.columns}, one thread.\n")
    print("| Program | Clarabel | pusolve | Ratio |\n" + "|---" * 4 + "|")
    missed = False
    for name, (has_target, write) in programs(args.rows, args.columns).items():
        theirs, ours = [], []
        with threadpool_limits(1):
            for _ in range(args.repeats):
                theirs.append(timed(write(), solver="CLARABEL"))
                ours += [timed(write(), method="pusolve") for _ in range(_OUR_ROUNDS)]
        (slow, expected), (fast, value) = min(theirs), min(ours)
        agree = abs(value - expected) <= 1e-6 * max(1, abs(expected))
        missed |= not agree or (has_target and slow / fast < TARGET)
        ratio = f"{slow / fast:.0f}" if agree else f"{value} is not {expected}"
        print(f"| {name} | {duration(slow)} | {duration(fast)} | {ratio} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
