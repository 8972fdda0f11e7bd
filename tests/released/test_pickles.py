"""What the release pickled opens, whole, and works."""

import copy
import io
import pickle

import numpy as np
import osqp
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file

import pusolve
from pusolve import moved
from tests.child import run_child
from tests.released.stored import EXPECTED, FILES, each, unpickled

X = pd.read_csv(FILES / "table.csv")[["a", "b", "c"]].to_numpy()[:20]
# The answer, verdict, comparison and QP are all of the problem "pu_dense".
OPTIMUM = EXPECTED["problems"]["pu_dense"]["objective"]


def assert_holds(found, old):
    """Compare an object with the plain values that the release's attributes had."""
    if isinstance(old, dict):
        for attribute, value in old.items():
            assert_holds(getattr(found, attribute), value)
    elif isinstance(old, list):
        for item, value in zip(
            found.toarray() if sparse.issparse(found) else found, old, strict=True
        ):
            assert_holds(item, value)
    else:
        np.testing.assert_equal(found, old)


@each("attributes")
def test_every_attribute_is_kept(name, old):
    stored = unpickled(name)
    assert_holds(stored, old)
    repr(stored)  # It reads every attribute, the newer ones too, and must not raise.
    assert_holds(pickle.loads(pickle.dumps(stored)), old)


@each("problems")
def test_a_problem_is_evaluated_solved_and_changed(name, old):
    problem = unpickled(name)
    assert problem.objective(np.ones(3)) == pytest.approx(old["at_ones"], rel=1e-12)
    solution = pusolve.solve(problem)
    assert solution.status == old["status"]
    assert solution.objective == pytest.approx(old["objective"], abs=1e-7)
    changed = pusolve.solve(problem.replace(lam=2 * problem.lam))
    assert changed.objective == pytest.approx(old["doubled_lam"], abs=1e-7)


def test_a_sparse_problem_has_the_same_optimum():
    found = pusolve.solve(unpickled("problem")).objective
    assert found == pytest.approx(EXPECTED["pickles"]["problem"], abs=1e-7)


@pytest.mark.parametrize("name", ["classifier", "classifier_cv", "regressor", "regressor_cv"])
def test_an_estimator_scores_as_it_did(name):
    stored = unpickled(name)
    assert repr(clone(stored)) == repr(stored)  # These read every argument, the newer ones too.
    score = getattr(stored, "decision_function", None) or stored.predict
    np.testing.assert_allclose(score(X), EXPECTED["pickles"][name], rtol=1e-10)


def test_a_solution_scores_as_it_did():
    stored = unpickled("solution")
    assert stored.status in repr(stored)
    np.testing.assert_allclose(stored.decision_function(X), EXPECTED["pickles"]["solution"], 1e-10)


@each("losses")
def test_a_loss_has_the_same_values(name, old):
    loss, margins = unpickled(f"loss_{name}"), np.linspace(-2, 2, 9)
    np.testing.assert_allclose(loss(margins), old, rtol=1e-14)
    np.testing.assert_allclose(loss.composite(margins), np.subtract(old, old[::-1]), atol=1e-14)
    assert isinstance(loss, pusolve.Loss)
    assert loss.linear_composite == pusolve.LOSSES[name].linear_composite


def test_an_answer_is_certified():
    class Stored:
        name = "stored"

        def solve(self, problem, **_):
            return unpickled("answer")

    solution = pusolve.solve(unpickled("pu_dense"), Stored())
    assert (solution.status, solution.claimed) == ("optimal", "solved")
    assert solution.objective == pytest.approx(OPTIMUM, abs=1e-7)


def test_a_verdict_reports_its_diagnosis():
    verdict = unpickled("verdict")
    assert not verdict
    assert verdict.diagnoses == (unpickled("diagnosis"),)
    assert verdict.diagnoses[0].message in str(verdict)


def test_a_comparison_is_printed_and_converted():
    comparison = unpickled("comparison")
    solvers = ["interior_point", "osqp", "closed_form", "mine"]
    assert [row["solver"] for row in comparison.to_dict()["rows"]] == solvers
    assert all(solver in str(comparison) for solver in solvers)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("cvxpy_solver", "CvxpySolver('clarabel', max_iter=77)"),
        ("osqp_solver", "OSQPSolver(max_iter=7777)"),
    ],
)
def test_a_solver_keeps_its_options_and_solves(name, shown):
    solver = unpickled(name)
    assert repr(solver) == shown
    found = pusolve.solve(unpickled("pu_dense"), solver, tol=1e-6).objective
    assert found == pytest.approx(OPTIMUM, abs=1e-6)


def test_a_qp_is_solved_and_unpacked():
    qp, solver = unpickled("qp"), osqp.OSQP()
    solver.setup(qp.P, qp.q, qp.A, qp.l, qp.u, eps_abs=1e-9, eps_rel=1e-9, verbose=False)
    result = solver.solve(raise_error=True)
    assert result.info.obj_val + qp.offset == pytest.approx(OPTIMUM, abs=1e-7)
    assert unpickled("pu_dense").objective(*qp.unpack(result.x)) == pytest.approx(OPTIMUM, abs=1e-7)


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")  # Of the cells that are imputed.
@pytest.mark.parametrize("name", ["linear", "ridge", "imputed", "sparse", "gaussian"])
def test_a_loaded_model_scores_as_it_did(name):
    model, old = unpickled(f"model_{name}"), EXPECTED["fits"][name]
    path = FILES / old["flags"].split()[0]
    rows = load_svmlight_file(path)[0] if name == "sparse" else pd.read_csv(path)
    np.testing.assert_allclose(model.decision_function(rows)[:40], old["scores"], 1e-10, 1e-8)
    loaded = pusolve.load_model(FILES / f"{name}.json")
    assert (model.task, model.feature_names) == (loaded.task, loaded.feature_names)
    assert model.settings.items() <= loaded.settings.items()
    assert model.certificate["objective"] == old["objective"]


def test_a_pickle_can_be_the_first_to_import_pusolve():
    run_child(r"import pickle; assert pickle.loads(b'cpusolve.problems.qp\nQP\n.').unpack")


def test_opening_old_pickles_loads_no_module_at_import():
    run_child(
        "import sys, lazy_loader, ast, __future__, importlib.machinery; before = set(sys.modules)\n"
        "import pusolve; assert set(sys.modules) - before == {'pusolve', 'pusolve.moved'}"
    )


def test_a_gaussian_basis_that_was_stored_unwhitened_can_be_saved(tmp_path):
    options = {"basis": "gaussian", "n_centers": 3, "cv": 2, "constraints": [pusolve.bounds(-9, 9)]}
    fitted = pusolve.PUClassifierCV(0.5, lams=[0.01], **options).fit(X, X[:, 0] > 0)
    fitted.whitening_ = None
    pusolve.save_model(pickle.loads(pickle.dumps(fitted)), tmp_path / "m.json")
    found = pusolve.load_model(tmp_path / "m.json").decision_function(X)
    np.testing.assert_allclose(found, fitted.decision_function(X), atol=1e-9)


@pytest.fixture(scope="module", params=["as released", "pickled again"])
def second(request):
    """What commit 0196231 pickled, from synthetic data."""
    stored = unpickled("second_release")
    if request.param == "as released":
        return stored
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    again = Watching(io.BytesIO(pickle.dumps(stored))).load()
    assert {name for name in named if name.startswith("pusolve")} == {"pusolve.moved.blank"}
    return again


def test_every_loss_of_the_second_release(second):
    for loss, values in second["losses"].values():
        np.testing.assert_allclose(loss(np.linspace(-2, 2, 9)), values, rtol=1e-14)
        assert loss == pusolve.LOSSES.get(loss.name, loss)


def test_every_term_of_the_second_release(second):
    for problem, formula, at_ones, solution in second["problems"].values():
        assert str(problem) == formula
        assert problem.objective(np.ones(3)) == pytest.approx(at_ones, rel=1e-12)
        found = pusolve.solve(problem)
        assert found.objective == pytest.approx(solution.objective, abs=1e-7)
        assert found.feature_names == solution.feature_names
        assert ("psd" in found.assumptions) == ("psd" in solution.assumptions)


def test_every_report_of_the_second_release(second):
    proof, verdict, comparison, conformance, vector, *_ = second["reports"]
    assert proof.ok and not verdict and comparison.agree and conformance.ok
    assert vector.problem.objective(vector.coef, vector.intercept) == pytest.approx(
        vector.objective
    )
    for report in second["reports"]:
        assert "object at" not in repr(report)


def test_every_public_class_is_pickled_by_its_name_alone():
    for module in pusolve, pusolve.testing, pusolve.theory:
        for kind in (getattr(module, name) for name in module.__all__):
            if isinstance(kind, type) and not issubclass(kind, Exception):
                assert issubclass(kind, moved.Stored)
                assert type(moved.blank(kind.__name__, moved.FORMAT_VERSION)) is kind


def test_a_law_and_an_estimate_keep_their_fields():
    law, prior = pusolve.theory.LinearGaussian([1, -2], sigma2=3), pusolve.PriorEstimate(0.3, 0, 1)
    new_law, new_prior = pickle.loads(pickle.dumps((law, prior)))
    assert new_prior == prior
    np.testing.assert_equal(new_law.sample(4), law.sample(4))


class Mine(pusolve.RidgeProblem):
    pass


def test_a_subclass_stays_itself_and_a_later_format_is_refused():
    assert type(copy.deepcopy(Mine([[1]], [1], lam=1))) is Mine
    with pytest.raises(pusolve.InputError, match="Upgrade"):
        pickle.loads(b"cpusolve.moved\nblank\n(VTerm\nI4\ntR.")


def test_a_soft_maximum_that_was_read_from_cvxpy_is_pickled():
    import cvxpy as cp

    W = cp.Variable((3, 3))
    fit = cp.sum(cp.log_sum_exp(X @ W + np.arange(3.0), axis=1)) - cp.sum(X[:7] @ W[:, 0])
    problem = pusolve.from_cvxpy(cp.Problem(cp.Minimize(fit + cp.sum_squares(W))))
    again, coef = pickle.loads(pickle.dumps(problem)), np.linspace(-1, 1, problem.n_features)
    assert isinstance(again, pusolve.Problem)
    assert again.objective(coef) == problem.objective(coef)
    assert np.array_equal(pusolve.solve(again).coef, pusolve.solve(problem).coef)


@pytest.mark.parametrize("name", ["problem.Problem", "pu.PUProblem", "ridge.RidgeProblem"])
def test_the_old_address_of_a_problem_gives_the_public_class(name):
    module, kind = name.split(".")
    assert pickle.loads(f"cpusolve.problems.{module}\n{kind}\n.".encode()) is getattr(pusolve, kind)


def test_problems_made_of_several_outputs_keep_the_public_methods():
    problem = pusolve.Problem(pusolve.mean_loss("squared", X, X[::-1]), lam=1, penalty=pusolve.l1())
    for made in problem.flat(), pickle.loads(pickle.dumps(problem.flat())):
        assert made.lam_max() == pytest.approx(problem.lam_max())
    assert isinstance(problem.single(0), pusolve.Problem)
