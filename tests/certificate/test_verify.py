"""``verify`` confirms what is true, refutes what is false, and says when it cannot tell."""

import ast
import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flint import arb, ctx, fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pusolve as ps
from pusolve.certificate import exact_losses
from pusolve.certificate.exact_terms import ExactProblem, Matrix, rationals
from pusolve.losses import LOSSES
from pusolve.problems import MeanScore, Term

x, y = np.arange(4.0)[:, None], np.array([1.0, 3, 5, 7])
TOY = 0.5 * ps.mean_loss("squared", x, y)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(16, 3))
SIGNS = np.where(X[:, 0] + RNG.normal(size=16) > 0, 1.0, -1.0)
CONVEX = [
    *(loss for loss in LOSSES.values() if loss.convex and loss.shape),
    ps.Loss.huber(0.3),
    ps.Loss.quantile(0.1),
    ps.Loss.shortfall(0.7),
    ps.Loss.shortfall(math.inf),
    ps.Loss.piecewise_linear([0.3, -0.1, -0.1, -2, -1], [0.1, 0.7, 0.2, 0, -5]),
    ps.Loss.piecewise_linear([0.25, -0.5, -1.25], [0.1, 0.7, 0.1]),
]


def claim(coef, intercept=0.0, lower_bound=-math.inf, gap=math.inf, status="inaccurate", **rest):
    """Return a solution that no solver made, and that has no dual to help."""
    blank = ps.solve(ps.RidgeProblem(x, y, lam=1))
    model = {"coef": np.array(coef, dtype=float), "intercept": intercept, "status": status}
    return replace(blank, **model, lower_bound=lower_bound, gap=gap, dual=None, **rest)


def pu_toy(lam):
    return ps.PUProblem([[2.0]], [[-1.0], [1.0]], prior=0.5, lam=lam, penalty=ps.l1())


def grid():
    return [fmpq(k, 8) + fmpq(k % 3, 1000) for k in range(-24, 25)]


@pytest.mark.parametrize("loss", CONVEX, ids=lambda loss: loss.name)
def test_each_loss_is_written_twice_and_agrees(loss):
    formula = exact_losses.LOSSES[loss.name](*loss.parameters)
    assert formula.composite == (loss.composite_slope and exact_losses.exact(loss.composite_slope))
    for t in grid():
        residual = loss.is_margin and formula.argument == "residual"
        expected = loss(1 - float(t) if residual else float(t))
        assert float(formula.value(t)) == pytest.approx(expected, rel=1e-14, abs=1e-15)


@pytest.mark.parametrize(
    "formula",
    [exact_losses.LOSSES[loss.name](*loss.parameters) for loss in CONVEX]
    + [exact_losses.power(q) for q in (1, 1.3, 2, 3)],
)
def test_the_conjugates_touch_the_function_from_below(formula):
    def minorant(slope, t):
        total = 0
        for low, high, conjugate, *_ in formula.pieces:
            v = slope if low is None else max(slope, low)
            v = v if high is None else min(v, high)
            total, slope = total + v * t - conjugate(v), slope - v
        return total

    step = fmpq(1, 2**80)
    with ctx.workprec(300):
        for t in grid():
            slope = arb((formula.value(t + step) - formula.value(t)) / step).mid().fmpq()
            assert abs(arb(formula.value(t) - minorant(slope, t))) < 1e-20
            assert not any(minorant(v, t) > formula.value(t) for v in [*grid()[::4], fmpq(99)])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=9, max_size=9))
def test_products_are_exact(numbers):
    A, v = np.reshape(numbers[:6], (2, 3)), numbers[6:]
    expected = [sum(Fraction(a) * Fraction(b) for a, b in zip(row, v, strict=True)) for row in A]
    found = Matrix(sparse.csr_array(A)).times(rationals(v, 3))
    assert list(found) == list(map(exact_losses.exact, expected))


@pytest.mark.parametrize(
    ("problem", "w", "b", "optimum"),
    [
        (ps.Problem(TOY, lam=0.625, penalty=ps.l1()), 1.5, 1.75, 1.09375),
        (ps.Problem(TOY, lam=3, penalty=ps.l1()), 0, 4, 2.5),
        (ps.Problem(TOY + 2, lam=0, constraints=[ps.bounds(upper=1)]), 1, 2.5, 2.625),
        (ps.Problem(TOY, lam=0, constraints=[ps.bounds(3, 3, matrix=[[3]])]), 1, 2.5, 0.625),
        (pu_toy(1.5), 1, 0, 0.5),
    ],
)
def test_a_known_optimum_is_decided_to_the_last_bit(problem, w, b, optimum):
    below, above = math.nextafter(optimum, -math.inf), math.nextafter(optimum, math.inf)
    proof = ps.verify(problem, claim([w], b, below, optimum - below))
    assert (proof.ok, proof.upper) == (True, optimum)
    assert below <= proof.lower <= optimum
    assert ps.verify(problem, claim([w], b, below, (optimum - below) / 2)).ok is False
    # The answer is poor, so only a better point can refute the bound.
    proof = ps.verify(problem, claim([0], 9, above))
    assert proof.ok is False
    assert "below lower_bound" in proof.reason


def problems():
    for loss in CONVEX:
        labels = SIGNS if loss.is_margin else np.abs(X[:, 1])
        risk = ps.mean_loss(loss, X, labels, sample_weight=np.arange(16), offset=X[:, 2] / 3)
        yield ps.Problem(risk, lam=0.1)
    D, logistic = np.diff(np.eye(3), axis=0), ps.mean_loss("logistic", sparse.csr_array(X), SIGNS)
    for penalty in (ps.l1([1, 0, 2]), ps.l1(matrix=D), ps.l2(matrix=D), ps.lq(1.5), ps.lq(3)):
        yield ps.Problem(logistic, lam=0.05, penalty=penalty)
    yield ps.Problem(logistic, lam=0, constraints=[ps.bounds(0), ps.bounds(1, 1, matrix=[[1] * 3])])
    yield ps.Problem(ps.mean_loss("poisson", X, 0) - ps.mean_score(X[:5]), lam=0.1, penalty=ps.l1())
    for intercept in (True, False):
        options = {"nonnegative": True, "fit_intercept": intercept, "loss_scale": 0.5}
        yield ps.PUProblem(X[SIGNS > 0] + 1, X, prior=0.6, lam=0.01, loss="logistic", **options)


@pytest.mark.parametrize("problem", list(problems()))
def test_a_solution_is_confirmed_and_its_raised_bound_refuted(problem):
    solution, lines = ps.solve(problem), []
    proof = ps.verify(problem, solution, progress=lines.append)
    assert proof.ok is True
    assert solution.lower_bound <= proof.lower
    assert proof.upper == pytest.approx(problem.objective(solution.coef, solution.intercept))
    assert lines
    assert not any("afresh" in line for line in lines)
    assert ps.verify(problem, replace(solution, lower_bound=proof.upper + 1e-7)).ok is False


@pytest.mark.parametrize("dual", [None, np.full(16, np.nan), np.zeros(3), np.full(16, 1e30)])
def test_the_dual_is_only_a_hint(dual):
    problem = ps.ClassificationProblem(X, SIGNS, lam=0.1, loss="hinge", penalty=ps.l1())
    assert ps.verify(problem, replace(ps.solve(problem), dual=dual)).ok is True


def test_a_dual_must_be_exactly_feasible():
    terms = ExactProblem(ps.Problem(ps.mean_loss("absolute", [[1], [1]], [0, 2]), lam=0))
    one, tiny = fmpq(1), fmpq(1, 10**60)

    def bound(*v):
        return terms.bound([one], [[np.array(v)], [np.array([fmpq(0)])]])

    assert bound(-one, one) == 1
    assert bound(-one + tiny, one) is None
    assert bound(-one - tiny, one + tiny) is None


def test_a_wrong_merge_is_caught(monkeypatch):
    def merged(term, role, rule=ps.problems.statement.merged):
        right = rule(term, role)
        slip = [(m * 0.75 if isinstance(a, MeanScore) else m, a) for m, a in right.multiples]
        return Term(tuple((Fraction(m), atom) for m, atom in slip), right.constant)

    monkeypatch.setattr("pusolve.problems.statement.merged", merged)
    problem = ps.PUProblem(X[SIGNS > 0], X, prior=0.5, lam=0.1)
    assert ps.verify(problem, ps.solve(problem)).ok is False


def test_unbounded():
    unbounded = claim([0], status="unbounded", ray=(np.ones(1), 0.0))
    assert ps.verify(pu_toy(0.5), unbounded) == ps.verify(
        pu_toy(0.5), ps.solve(pu_toy(0.5), strict=False)
    )
    assert ps.verify(pu_toy(0.5), unbounded).upper == -math.inf
    assert ps.verify(pu_toy(math.nextafter(1, 0)), unbounded).ok is True
    assert ps.verify(pu_toy(1.5), unbounded).ok is False
    assert ps.verify(pu_toy(0.5), claim([0], lower_bound=-1e6)).ok is False


def test_a_ray_is_made_to_meet_an_equality_exactly():
    walls = [ps.bounds(1, 1, matrix=[[3, -1]])]
    problem = ps.Problem(-ps.mean_score([[1, 1]]), lam=0, constraints=walls, fit_intercept=False)
    ray = np.array([1 / 3, 1]), 0.0
    assert not ExactProblem(problem).falls_along(rationals(ray[0], 2))
    assert ps.verify(problem, claim([1 / 3, 0], status="unbounded", ray=ray)).ok is True


def test_infeasible():
    def problem(lower):
        walls = [ps.bounds(upper=0), ps.bounds(lower=lower, matrix=[[3]])]
        return ps.Problem(TOY, lam=1, constraints=walls)

    solution = ps.solve(problem(1), strict=False)
    assert ps.verify(problem(1), solution).lower == math.inf
    assert ps.verify(problem(1e-200), solution).ok is True
    assert ps.verify(problem(1), replace(solution, multipliers=())).ok is True
    assert ps.verify(problem(0), solution).ok is False


def test_an_optimal_answer_must_meet_its_constraints():
    problem = ps.Problem(TOY, lam=0, constraints=[ps.bounds(upper=1)])
    proof = ps.verify(problem, claim([math.nextafter(1, 2)], 2.5, 0.6, 0.1, "optimal"))
    assert proof.ok is False
    assert "constraint" in proof.reason


def test_what_is_not_covered_is_left_open():
    own = ps.Loss.smooth(*[lambda m, sign=sign: sign * np.exp(-m) for sign in (1, -1, 1)])
    for loss in (own, "ramp"):
        problem = ps.ClassificationProblem(X, SIGNS, lam=0.1, loss=loss)
        proof = ps.verify(problem, ps.solve(problem))
        assert proof.ok is None
        assert "built-in convex" in proof.reason
    assert ps.verify(pu_toy(2), claim([np.nan], status="failed")).ok is None


def test_wide_sparse_data_needs_no_dense_system():
    wide = sparse.random_array((16, 3000), density=0.02, rng=0)
    for penalty in (ps.l2(), ps.l1()):
        problem = ps.ClassificationProblem(wide, SIGNS, lam=0.01, loss="logistic", penalty=penalty)
        assert ps.verify(problem, ps.solve(problem)).ok is True


def test_bad_input(capsys):
    with pytest.raises(ps.InputError, match="500,000 rows and columns"):
        ps.verify(ps.RidgeProblem(sparse.eye_array(2, 10**6), [1, 2], lam=1), claim([0]))
    with pytest.raises(ps.InputError, match="must be a Solution"):
        ps.verify(pu_toy(2), [1.0])
    with pytest.raises(ps.InputError, match="coef"):
        ps.verify(pu_toy(2), claim([1, 2]))
    da = pytest.importorskip("dask.array")
    with pytest.raises(ps.InputError, match="in memory"):
        ps.verify(ps.RidgeProblem(da.from_array(x), da.from_array(y), lam=1), claim([0]))
    assert capsys.readouterr() == ("", "")


def test_it_shares_no_code_with_the_certificate():
    folder = Path(exact_losses.__file__).parent
    allowed = (
        "pusolve.certificate.exact_",
        "pusolve.errors",
        "pusolve.problems",
        "pusolve.options",
        "pusolve.moved",
        "pusolve.process",
    )
    for path in (folder / "verify.py", *folder.glob("exact_*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pusolve"):
                assert all(f"{node.module}.{name.name}".startswith(allowed) for name in node.names)
