"""A bad term gets an error that names it, and the cause."""

import numpy as np
import pandas as pd
import pytest

import pusolve as ps
from pusolve import Loss, Problem, bounds, l1, l2, lq, mean_loss, mean_score, quadratic

X = np.arange(12.0).reshape(4, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
RISK = mean_loss("squared", X, [1, 2, 3, 5])
FALLING = Loss.piecewise_linear([-0.25, -0.75], [0, 0])


def posed(risk=RISK, **options):
    return Problem(risk, lam=1, **options)


def refund(loss, rows=X, times=1):
    return posed(mean_loss(loss, X, 1) - times * mean_loss(loss, rows, -1))


def smooth(value=lambda m: m**2, slope=lambda m: 2 * m, curvature=lambda m: 2, **options):
    return Loss.smooth(value, slope, curvature, **options)


CASES = [
    (lambda: refund("hinge"), r"mean_loss\('hinge'.*only if it is linear"),
    (lambda: refund("logistic", X + 1), r"mean_loss\('logistic'"),
    (lambda: refund("logistic", times=1.5), r"mean_loss\('logistic'"),
    (lambda: posed(penalty=l2() - l1()), r"l1\(\)"),
    (lambda: posed(RISK + mean_score(X[:, :2])), "mean_score.* 2 columns"),
    (lambda: posed(penalty=l1([1, 2])), r"l1\(<2 values>\) has 2"),
    (lambda: posed(constraints=[bounds(0, matrix=np.eye(2))]), "bounds.* has 2 columns"),
    (lambda: posed(mean_score(FRAME) + mean_loss("hinge", FRAME.iloc[:, ::-1], 1)), "order"),
    (lambda: posed(mean_score(FRAME), penalty=l1(pd.Series(1, ["a", "b", "z"]))), "l1.*'z'"),
    (lambda: l1([1, -1]), r"l1\(\) hold -1 at position 1"),
    (lambda: l2([1, 2], matrix=np.eye(3)), r"l2\(\).*3 rows"),
    (lambda: lq(0.5), r"lq\(\).*not convex"),
    (lambda: mean_loss("hinge", X, 1, sample_weight=[1, -1, 1, 1]), "'hinge'.*negative"),
    (lambda: mean_loss("hinge", X, [1, -1]), "'hinge'.*y has"),
    (lambda: mean_loss("hinge", X, 1, offset=[0, np.nan, 0, 0]), "'hinge'.*offset"),
    (lambda: mean_loss("logistic", X, [0, 1, 0, 1]), r"'logistic'.*2 \* y - 1"),
    (lambda: mean_loss("poisson", X, [0, -1, 0, 1]), "'poisson'.*zero or more"),
    (lambda: mean_loss("hingle", X, 1), "hinge"),
    (lambda: mean_loss("zero_one", X, 1), "pu_risk"),
    (lambda: bounds([0, 2], 1), "lower = 2 and upper = 1 at position 1"),
    (lambda: bounds(np.nan), "lower of bounds.*NaN"),
    (lambda: quadratic([[1, 2], [2, 1]]), "indefinite"),
    (lambda: quadratic([[1, 1], [0, 1]]), "symmetric"),
    (lambda: smooth(slope=lambda m: m), "slope is not the derivative of value"),
    (lambda: smooth(curvature=lambda m: 1), "curvature is not the derivative of slope"),
    (lambda: smooth(np.cos, lambda m: -np.sin(m), lambda m: -np.cos(m)), "not convex"),
    (lambda: smooth(composite_slope=1), "composite_slope"),
    (lambda: Loss.quantile(1), "tau"),
    (lambda: Loss.huber(0), "delta"),
    (lambda: RISK * RISK, "multiplied"),
    (lambda: posed(X), "risk must be a term"),
    (lambda: posed(penalty="l1"), r"penalty must be a term, such as l1\(\)"),
    (lambda: posed(constraints=[l1()]), r"constraints must be.*l1\(\)"),
    (lambda: posed(l1()), "how many coefficients"),
    (lambda: ps.PUProblem(X, X, prior=0.5, lam=1, loss=FALLING, nonnegative=True), "bounded below"),
]


@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_term(call, message):
    with pytest.raises(ps.InputError, match=message):
        call()


def test_terms_leave_the_callers_arrays_alone():
    weights, matrix, ends = np.ones(3), np.eye(3), np.zeros(3)
    problem = posed(penalty=l1(weights, matrix=matrix), constraints=[bounds(ends)])
    ps.solve(problem)
    assert all(each.flags.writeable for each in (weights, matrix, ends, X))
    assert (weights.sum(), matrix.sum(), ends.any()) == (3, 3, False)
