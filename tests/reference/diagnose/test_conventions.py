"""Each row of the table of conventions in docs/checking.md, solved in its source's own terms."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.svm import SVC, LinearSVC

from pusolve import ClassificationProblem, PUProblem, RidgeProblem, WeightedPUProblem, check, l1, l2
from tests.reference.slips import kinds, pu_data, ridge_data

X, y = ridge_data(0)
P, U = pu_data(1)
TABLE, LABELS = np.vstack([P, U[36:]]), np.repeat([1, -1], [len(P), len(U) - 36])
WEIGHT = 1.0 + np.arange(len(X)) % 4
THEIRS = 0.3  # The value of the source's own parameter.


def fitted(model, *data):
    return model.fit(*data).coef_, model.intercept_


def by_cvxpy(objective):
    w, b = cp.Variable(6), cp.Variable()
    cp.Problem(cp.Minimize(objective(lambda rows: rows @ w + b, cp.sum_squares(w)))).solve(
        "CLARABEL"
    )
    return w.value, float(b.value)


def icml(loss, slope):
    """The paper's unbiased risk, for a loss whose composite is −slope·m."""
    return by_cvxpy(
        lambda f, norm: -0.4 * slope * cp.mean(f(P)) + cp.mean(loss(-f(U))) + THEIRS / 2 * norm
    )


def half_hinge(m):
    return cp.pos(1 - m) / 2


def ridge(**options):
    return RidgeProblem(X, y, lam=1, **options)


def supervised(loss):
    return ClassificationProblem(TABLE, LABELS, lam=1, loss=loss)


def pu(loss, kind=PUProblem):
    return kind(P, U, prior=0.4, lam=1, loss=loss)


# The intercept and the coefficients that R gave for this data at lambda = 0.3, from glmnet 5.0
# with alpha = 0 and thresh = 1e-20, and from MASS 7.3-66.
FROM_R = {
    "gaussian": "2.780311582 0.2350252154 0.6422394308 -0.050851588 -1.156555029 0.7514330307 "
    "0.4297920727",
    "binomial": "0.1862806588 0.08418595024 0.05063564975 0.2336762802 0.06820536086 0.309019945 "
    "0.2182731932",
    "lm.ridge": "2.89844314 0.2604173436 0.7631801902 0.1666481114 -1.25156204 0.8948909338 "
    "0.4553873709",
}


def from_r(name):
    intercept, *coef = map(float, FROM_R[name].split())
    return coef, intercept


def with_ones(problem, coef, intercept):
    wide = problem.replace(X=np.c_[problem.X, np.ones(len(problem.X))], fit_intercept=False)
    return wide, (np.append(coef, intercept), 0)


def by_sgd(kind, *data, **options):
    model = kind(alpha=THEIRS, tol=None, max_iter=60_000, random_state=0, **options)
    return fitted(model.set_params(learning_rate="constant", eta0=5e-5), *data)


def weight_decay():
    """PyTorch adds weight_decay·θ to the gradient of every parameter. test_torch.py runs it."""
    theta, A = np.zeros(7), LABELS[:, None] * np.c_[TABLE, np.ones(len(TABLE))]
    for _ in range(500):
        theta -= 0.3 * (-expit(-A @ theta) @ A / len(A) + THEIRS * theta)
    return theta[:-1], theta[-1]


ROWS = {
    "scikit-learn `Lasso(alpha)`": lambda: (ridge(), fitted(Lasso(THEIRS, tol=1e-12), X, y)),
    "scikit-learn `ElasticNet(alpha, l1_ratio=r)`": lambda: (
        ridge(),
        fitted(ElasticNet(THEIRS, l1_ratio=0.4, tol=1e-12), X, y),
    ),
    "scikit-learn `LinearSVC(C)`": lambda: with_ones(
        supervised("squared_hinge"), *fitted(LinearSVC(C=THEIRS, tol=1e-10), TABLE, LABELS)
    ),
    "scikit-learn `SGDClassifier(alpha)`": lambda: (
        supervised("logistic"),
        by_sgd(SGDClassifier, TABLE, LABELS, loss="log_loss"),
    ),
    "scikit-learn `SGDRegressor(alpha)`": lambda: (ridge(), by_sgd(SGDRegressor, X, y)),
    "PyTorch `weight_decay=λ`": lambda: with_ones(supervised("logistic"), *weight_decay()),
    "R `glmnet(alpha=0)`, Gaussian": lambda: (ridge(), from_r("gaussian")),
    "R `glmnet(alpha=0)`, binomial": lambda: (supervised("logistic"), from_r("binomial")),
    "R `lm.ridge`": lambda: (ridge(), from_r("lm.ridge")),
    "scikit-learn `Ridge(alpha)`": lambda: (
        ridge(sample_weight=WEIGHT),
        fitted(Ridge(THEIRS), X, y, WEIGHT),
    ),
    "scikit-learn `KernelRidge(alpha)`, linear": lambda: (
        ridge(fit_intercept=False),
        (X.T @ KernelRidge(THEIRS).fit(X, y).dual_coef_, 0),
    ),
    "scikit-learn `ElasticNet(alpha, l1_ratio=0)`": lambda: (
        ridge(),
        fitted(ElasticNet(THEIRS, l1_ratio=0, tol=1e-12), X, y),
    ),
    "scikit-learn `LogisticRegression(C)`": lambda: (
        supervised("logistic"),
        fitted(LogisticRegression(C=THEIRS, tol=1e-10), TABLE, LABELS),
    ),
    'scikit-learn `SVC(C, kernel="linear")`': lambda: (
        supervised("hinge"),
        fitted(SVC(C=THEIRS, kernel="linear", tol=1e-7), TABLE, LABELS),
    ),
    "scikit-learn `RidgeClassifier(alpha)`": lambda: (
        supervised("squared"),
        fitted(RidgeClassifier(THEIRS), TABLE, LABELS),
    ),
    "Textbook closed form": lambda: (
        ridge(fit_intercept=False),
        (np.linalg.solve(X.T @ X + THEIRS * np.eye(6), X.T @ y), 0),
    ),
    "Textbook mean squared error": lambda: (
        ridge(),
        by_cvxpy(lambda f, norm: cp.sum_squares(y - f(X)) / len(X) + THEIRS * norm),
    ),
    "Textbook soft margin": lambda: (
        supervised("hinge"),
        by_cvxpy(
            lambda f, norm: cp.mean(cp.pos(1 - cp.multiply(LABELS, f(TABLE)))) + THEIRS * norm
        ),
    ),
    "ICML 2015 double hinge": lambda: (
        pu("double_hinge"),
        icml(lambda m: cp.maximum(-m, 0, 0.5 - m / 2), 1),
    ),
    "ICML 2015 squared": lambda: (pu("squared"), icml(lambda m: cp.square(m - 1) / 4, 1)),
    "ICML 2015 logistic": lambda: (pu("logistic"), icml(lambda m: cp.logistic(-m), 1)),
    "ICML 2015 hinge": lambda: (
        pu("hinge", WeightedPUProblem),
        by_cvxpy(
            lambda f, norm: (
                0.8 * cp.mean(half_hinge(f(P))) + cp.mean(half_hinge(-f(U))) + THEIRS / 2 * norm
            )
        ),
    ),
}


def documented_rows():
    page = (Path(__file__).parents[3] / "docs" / "checking.md").read_text(encoding="utf-8")
    section = page.split("## Conventions")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return {row[0]: row for row in rows[1:]}


def test_every_documented_row_is_tested():
    assert documented_rows().keys() == ROWS.keys()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("source", ROWS)
def test_the_documented_conversion_gives_their_answer(source):
    (problem, answer), (_, _, ours, settings) = ROWS[source](), documented_rows()[source]
    assert f"`{type(problem).__name__}`" in ours and getattr(problem, "loss", "") in ours
    n = WEIGHT.sum() if getattr(problem, "sample_weight", None) is not None else len(X)
    n = len(TABLE) if isinstance(problem, ClassificationProblem) else n
    symbols = {"n": n, "alpha": THEIRS, "C": THEIRS, "λ": THEIRS}
    symbols |= {"r": 0.4, "l1": l1, "l2": l2, "sd": np.std, "y": y, "var": lambda X: X.var(axis=0)}
    symbols["X"] = getattr(problem, "X", None)
    for arguments in re.findall("`(.*?)`", settings):
        converted = problem.replace(**eval(f"dict({arguments})", symbols))
        assert check(converted, *answer, tol=1e-7).ok
        verdict = check(converted.replace(lam=40 * converted.lam), *answer)
        assert kinds(verdict)[0] == "lam"
    assert "lam=" in settings


@pytest.mark.parametrize(
    ("source", "factor", "words"),
    [
        ("ICML 2015 double hinge", 2, "ICML 2015"),
        ("ICML 2015 squared", 4, "ICML 2015"),
        ("Textbook mean squared error", 1 / 2, "lam/2"),
        ("Textbook closed form", 1 / (2 * len(X)), "scikit-learn's alpha"),
        ("scikit-learn `LogisticRegression(C)`", 1 / (len(TABLE) * THEIRS**2), "scikit-learn's C"),
    ],
)
def test_taking_their_parameter_for_lam_is_recognised(source, factor, words):
    problem, answer = ROWS[source]()
    (diagnosis,) = check(problem.replace(lam=THEIRS), *answer).diagnoses
    assert diagnosis.value == pytest.approx(factor * THEIRS, rel=1e-12)
    assert words in diagnosis.message


@pytest.mark.parametrize(
    ("name", "problem", "lam", "words"),
    [
        ("gaussian", ridge(), THEIRS / (2 * y.std()), "glmnet's lambda"),
        ("binomial", supervised("logistic"), None, "glmnet"),
        ("lm.ridge", ridge(), THEIRS / (2 * len(y)), "in lm.ridge"),
    ],
)
def test_r_is_recognised_with_ddof_0(name, problem, lam, words):
    found = check(problem.replace(lam=THEIRS), *from_r(name)).diagnoses
    assert [each.value for each in found] == ["original_units", *[pytest.approx(lam)] * bool(lam)]
    assert "ddof=0" in found[0].message and words in found[-1].message


def test_linear_svc_is_recognised():
    verdict = check(supervised("hinge").replace(lam=0.05), LinearSVC(tol=1e-10).fit(TABLE, LABELS))
    assert [each.value for each in verdict.diagnoses] == ["squared_hinge", 1 / len(TABLE)]
    assert "LinearSVC" in str(verdict)


@pytest.mark.parametrize("name", ["n·lam", "2n·lam", "lam/n", "lam/(2n)", "lam/2", "lam/4"])
def test_each_factor_is_recognised(name):
    n = len(X)
    factor = {"n·lam": n, "2n·lam": 2 * n, "lam/n": 1 / n, "lam/(2n)": 0.5 / n, "lam/2": 0.5}
    answer = fitted(Ridge(2 * n * 0.07 * factor.get(name, 0.25)), X, y)
    (diagnosis,) = check(RidgeProblem(X, y, lam=0.07), *answer).diagnoses
    assert f"That is {name}" in diagnosis.message
