"""``program.solve(method="pusolve")``: its options, what it sets, and its last check."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import pusolve
from pusolve import InputError, NotConvergedError, PusolveError, cvxpy_method, from_cvxpy
from pusolve.reading import program as reading
from tests.programs.reading.spellings import SPELLINGS, X, program_of, signs

pusolve.register_cvxpy()
SIMPLEX, SVM = SPELLINGS["squared"]["simplex"], SPELLINGS["hinge"]["SVM, slack"]


def test_the_statistics_hold_the_proof(capfd):
    program = program_of(SPELLINGS["squared"]["lasso"])
    value = program.solve(method="pusolve", tol=1e-10)
    stats = program.solver_stats
    solution = stats.extra_stats
    assert (stats.solver_name, stats.solve_time) == ("pusolve", solution.seconds)
    assert (solution.status, solution.tol) == ("optimal", 1e-10)
    assert solution.lower_bound <= value == program.value == pytest.approx(solution.objective)
    assert np.array_equal(program.var_dict["w"].value, solution.coef) and 0 in solution.coef
    assert capfd.readouterr() == ("", "")


def test_the_options_are_those_of_solve(capfd):
    program = program_of(SVM)
    program.solve(method="pusolve", solver="osqp", verbose=True)
    assert program.solver_stats.extra_stats.solver == "osqp" and "optimal" in capfd.readouterr().err
    with pytest.raises(InputError, match=r"'max_iters'.*tol, time_limit"):
        program.solve(method="pusolve", max_iters=5)


def test_cvxpys_general_arguments_are_taken():
    program = program_of(SVM)
    passed_on = {"canon_backend": "SCIPY", "gp": False, "qcp": False, "ignore_dpp": True}
    value = program.solve(None, method="pusolve", requires_grad=False, **passed_on)
    assert program.solve(method="pusolve", solver=cp.CLARABEL) == pytest.approx(value)
    assert program.solver_stats.solver_name == "pusolve (cvxpy:clarabel)"
    with pytest.raises(InputError, match="gp=True"):
        program.solve(method="pusolve", gp=True)


@pytest.mark.parametrize("atom", [cp.sqrt, cp.log])
def test_an_atom_with_the_multiplier_zero_keeps_its_domain(atom):
    w, off = cp.Variable(2), cp.Parameter(nonneg=True, value=0.0)
    program = cp.Problem(cp.Minimize(cp.sum_squares(w - [-3, 1]) - off * cp.sum(atom(w))))
    assert program.solve(method="pusolve") == pytest.approx(9) and w.value == pytest.approx([0, 1])


@pytest.mark.parametrize("miss", [0.0, 1e-9, 1e-5, 1.0])
def test_the_proof_for_a_norm_alone_is_about_the_norm(miss):
    """The residual is planted orthogonal to the columns, with the length ``miss``."""
    w, away = cp.Variable(4), np.linalg.svd(X)[0][:, -1]
    slack = w <= 9
    program = cp.Problem(cp.Minimize(3 * cp.norm(X @ w - X.sum(axis=1) - miss * away) + 2), [slack])
    assert program.solve(method="pusolve") == pytest.approx(2 + 3 * miss, abs=1e-12)
    proof = program.solver_stats.extra_stats
    assert proof.lower_bound - 1e-13 <= 2 + 3 * miss <= proof.lower_bound + proof.gap + 1e-13
    assert proof.gap < 1e-7 and slack.dual_value == pytest.approx(np.zeros(4), abs=1e-7)


def test_an_answer_that_is_not_certified_raises_or_is_called_inaccurate():
    program, rough = program_of(SVM), pusolve.OSQPSolver(max_iter=3)
    with pytest.raises(NotConvergedError, match=r"program was read.*CLARABEL") as caught:
        program.solve(method="pusolve", solver=rough)
    assert "lam" not in str(caught.value) and caught.value.solution.status == "inaccurate"
    assert program.status is None
    with pytest.warns(UserWarning, match="inaccurate"):
        program.solve(method="pusolve", solver=rough, strict=False)
    assert program.status == "optimal_inaccurate"


def test_a_changed_parameter_is_read_again_and_starts_from_the_last_answer(monkeypatch):
    starts, solve = [], cvxpy_method.solve
    monkeypatch.setattr(
        cvxpy_method, "solve", lambda *a, **k: starts.append(k.get("start")) or solve(*a, **k)
    )
    w, b = cp.Variable(4), cp.Variable()
    lam, data = cp.Parameter(nonneg=True, value=0.1), cp.Parameter(X.shape, value=X)
    risk = cp.mean(cp.logistic(-cp.multiply(signs, data @ w + b)))
    program = cp.Problem(cp.Minimize(risk + lam * cp.norm1(w)))
    program.solve(method="pusolve")
    first = np.append(w.value, b.value)
    lam.value, data.value = 0.0, 2 * X
    value = program.solve(method="pusolve")
    program.solve(method="pusolve", warm_start=False)
    assert starts[0] is starts[2] is None and np.array_equal(np.append(*starts[1]), first)
    assert value == pytest.approx(program.solve(solver="CLARABEL"), abs=1e-7)


@pytest.mark.parametrize(
    ("lost", "rule", "message"),
    [
        ("summands", lambda w: w[0] == 9, "objective is"),
        ("conditions", lambda w: w[0] == 9, "== 9.0 is broken"),
        ("conditions", lambda w: w[0] == -9, "== -9.0 is broken"),
        ("conditions", lambda w: w <= -9, "<= -9.0 is broken"),
        ("conditions", lambda w: cp.NonNeg(w - 9), "is broken"),
    ],
)
def test_a_misreading_is_caught_and_leaves_no_value(lost, rule, message, monkeypatch):
    def forgetful(*arguments, read=reading.read_model):
        model = read(*arguments)
        getattr(model, lost).pop()
        return model

    monkeypatch.setattr(reading, "read_model", forgetful)
    program = program_of(lambda w, b: (SIMPLEX(w, b)[0] + cp.norm1(w), [rule(w)]))
    with pytest.raises(PusolveError, match=message):
        program.solve(method="pusolve")
    assert program.status is None and all(each.value is None for each in program.variables())
    assert program.solver_stats is program.constraints[0].dual_value is None


@pytest.mark.parametrize("spelling", [SIMPLEX, SVM, SPELLINGS["quantile"]["quantile, split"]])
def test_compare_check_pickle_and_export_take_the_problem(spelling, tmp_path):
    program = program_of(spelling)
    problem, value = from_cvxpy(program), program.solve(solver="CLARABEL")
    assert pusolve.compare(problem, ["auto", "cvxpy:clarabel"]).agree
    w, b = (program.var_dict[name].value for name in "wb")
    assert pusolve.check(problem, w, b).ok and not pusolve.check(problem, w, b + 1).ok
    assert pickle.loads(pickle.dumps(problem)).objective(w, b) == problem.objective(w, b)
    pusolve.export(problem, tmp_path / "problem.npz")
    stored = pusolve.read_export(tmp_path / "problem.npz")
    assert pusolve.solve(stored).objective == pytest.approx(value, rel=1e-7)
