"""The options of ``solve`` and ``solve_path``, and what they promise."""

import dataclasses
import pickle
import subprocess
import sys
import tracemalloc
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from benchmarks.datasets import gaussian_pu
from pusolve import (
    InputError,
    NegativeRiskWarning,
    NotConvergedError,
    PUProblem,
    RidgeProblem,
    solve,
    solve_path,
    solvers_for,
)
from pusolve.certificate import Iterate
from pusolve.rows import Meter, OutOfTimeError
from pusolve.solvers.native import plan as table
from tests.planted import PU_LOSSES, plant
from tests.solvers.native.test_methods import NATIVES, PAIRS


def test_importing_and_solving_load_neither_cvxpy_nor_scikit_learn():
    code = (
        "import sys, pusolve; pusolve.solve(pusolve.RidgeProblem([[0], [1]], [0, 1], lam=1));"
        "sys.exit(len({'cvxpy', 'sklearn', 'pandas', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("kind", NATIVES)
def test_auto_says_what_it_chose_and_prints_nothing(kind, capfd):
    problem = plant(kind, 500, 4).problem
    solution = solve(problem)
    names = solvers_for(problem)
    assert solution.solver == names[0]
    assert set(names) & set(table.NATIVE) == set(NATIVES[kind])
    assert solution.notes[0].startswith(f"auto chose {names[0]}: the data is dense, 500 × 4")
    assert capfd.readouterr() == ("", "")


def test_auto_moves_to_a_safer_method_on_record(monkeypatch):
    def wrong(form, start, run):
        yield Iterate(np.ones(form.n_features + 1))

    monkeypatch.setattr(table, "SCREENING", dataclasses.replace(table.SCREENING, iterates=wrong))
    solution = solve(plant("double_hinge", 500, 4).problem)
    assert (solution.status, solution.solver) == ("optimal", "interior_point")
    assert "screening could not be certified, so auto moved to interior_point." in solution.notes


@pytest.mark.thinned
@pytest.mark.parametrize("checks", [0, 3, 9])
@pytest.mark.parametrize(("kind", "solver"), PAIRS)
def test_a_solve_that_is_cut_short_has_its_true_gap(kind, solver, checks, monkeypatch):
    planted, looks = plant(kind, 6000, 8), []

    def check(meter):  # A clock that runs out after a set number of looks.
        if meter.deadline < np.inf:
            looks.append(meter)
            if len(looks) > checks:
                raise OutOfTimeError

    monkeypatch.setattr(Meter, "check", check)
    solution = solve(planted.problem, solver, time_limit=60, strict=False)
    assert -np.inf < solution.lower_bound <= planted.optimum + 1e-13
    objective = planted.problem.objective(solution.coef, solution.intercept)
    assert solution.objective == pytest.approx(objective, rel=1e-12)
    if solution.claimed == "time_limit":
        assert len(looks) > checks
    else:
        assert solution.status == "optimal"
    if not checks:
        assert solution.status == "inaccurate"


def test_running_out_of_time_raises_with_the_remedy():
    with pytest.raises(NotConvergedError, match="Raise time_limit") as caught:
        solve(plant("logistic", 500, 4).problem, time_limit=1e-9)
    assert pickle.loads(pickle.dumps(caught.value)).solution.claimed == "time_limit"


@pytest.mark.parametrize(
    ("kind", "solver"), [pair for pair in PAIRS if pair[1] not in NATIVES["ridge"][:2]]
)
def test_a_warm_start_saves_passes(kind, solver):
    problem = plant(kind, 6000, 8).problem
    cold = solve(problem, solver, tol=1e-11)
    assert solve(problem, solver, start=cold).passes < cold.passes


@pytest.mark.thinned
@pytest.mark.parametrize(("kind", "solver"), PAIRS)
@pytest.mark.parametrize("size", [0, 1, 1e6])
def test_a_bad_start_does_no_harm(kind, solver, size):
    planted = plant(kind, 2000, 4)
    solution = solve(planted.problem, solver, start=(np.full(4, size), -size))
    assert solution.lower_bound <= planted.optimum + 1e-13


@pytest.mark.thinned
@pytest.mark.parametrize("shape", [(4000, 6), (40, 300), (400, 300)], ids=str)
@pytest.mark.parametrize("kind", NATIVES)
def test_a_path_matches_cold_solves_in_the_order_given(kind, shape):
    problem = plant(kind, *shape).problem
    lams = np.random.default_rng(0).permutation([*np.logspace(-5, 1, 9), 10.0])
    for lam, found in zip(lams, solve_path(problem, lams), strict=True):
        cold = solve(problem.replace(lam=lam))
        assert abs(found.objective - cold.objective) <= found.gap + cold.gap


def test_a_start_may_be_a_fitted_model_or_a_pair():
    planted = plant("logistic", 500, 4)
    fitted = SimpleNamespace(coef_=planted.coef[None], intercept_=[planted.intercept])
    for start in (fitted, [planted.coef, planted.intercept]):
        assert solve(planted.problem, start=start).passes == 1


def test_a_ridge_path_factors_once_and_reaches_zero():
    path = solve_path(plant("ridge", 9000, 5).problem, [1, 0.1, 0.01, 0])
    assert sum(solution.passes for solution in path) <= 3


def test_progress_is_shown_only_on_request(capfd):
    problem, lines = plant("logistic", 500, 4).problem, []
    solve(problem, progress=lines.append)
    assert "optimal" in lines[-1]
    assert capfd.readouterr() == ("", "")
    solve(problem, progress=True)
    assert "Newton" in capfd.readouterr().err


def test_a_negative_risk_warns_once_with_a_remedy():
    problem = PUProblem([[2]], [[-1], [1]], prior=0.5, lam=1e-4)
    with pytest.warns(NegativeRiskWarning, match="overfitting. Raise lam") as caught:
        solve_path(problem, [1e-4, 1e-3])
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        solve(problem.replace(lam=100))
        solve(problem.replace(nonnegative=True))


def test_problems_and_solutions_are_immutable_and_inputs_untouched():
    P, U = gaussian_pu(100, 3)
    problem = PUProblem(P, U, prior=0.4, lam=0.1)
    solution = solve(problem)
    for thing, name in ((problem, "lam"), (solution, "gap")):
        with pytest.raises(AttributeError):
            setattr(thing, name, 1.0)
    assert not any(a.flags.writeable for a in (problem.X_unl, solution.coef, solution.dual))
    np.testing.assert_array_equal(U, gaussian_pu(100, 3)[1])
    U[:] = 0
    assert solve(pickle.loads(pickle.dumps(problem))).objective == solution.objective


def test_unsorted_sparse_input_is_left_as_it_was():
    X = sparse.csr_array(([1.0, 2.0, 3.0, 4.0], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    found = solve(RidgeProblem(X, [1, 2], lam=0.1))
    assert X.indices.tolist() == [1, 0, 1, 0]
    np.testing.assert_allclose(found.coef, solve(RidgeProblem(X.toarray(), [1, 2], lam=0.1)).coef)


@pytest.mark.thinned
@pytest.mark.parametrize("storage", ["float64", "float32 map"])
@pytest.mark.parametrize("loss", PU_LOSSES)
def test_tall_data_is_never_copied(loss, storage, tmp_path):
    P, U = gaussian_pu(150_000, 40)
    budget = 0.35 * U.nbytes
    if storage != "float64":
        np.save(tmp_path / "U.npy", U.astype(np.float32))
        U = np.load(tmp_path / "U.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        solve(PUProblem(P, U, prior=0.4, lam=1e-3, loss=loss))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= budget


def test_a_factorisation_that_cannot_fit_is_refused_with_a_way_out():
    X = sparse.eye_array(10**6, format="csr")
    with pytest.raises(InputError, match=r"would need about [\d,.]+ GB.*'newton_cg'"):
        solve(RidgeProblem(X, np.ones(10**6), lam=1), "closed_form")
