"""Every solver on the known answers and the hard grid, and the backends' traps."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import osqp
import pytest
from cvxpy.reductions.solvers import defines
from scipy import sparse

from benchmarks import datasets
from pusolve import (
    Answer,
    CvxpySolver,
    InputError,
    OSQPSolver,
    PUProblem,
    RidgeProblem,
    solve,
    solve_path,
    solvers_for,
)
from pusolve.problems import MeanLoss
from pusolve.programs.cvxpy_writer import CvxpyWriter
from pusolve.solvers import memory_limit
from pusolve.solvers.backends import base, child, installed_backends
from pusolve.solvers.backends.cost import Cost
from pusolve.solvers.backends.interrupts import interruptible
from pusolve.solvers.table import NATIVE, external_names, look_up
from tests.programs.cases import KINDS, make

EXTERNAL = external_names()
TOL, ROUNDING = 1e-8, 1e-11
needs_ecos = pytest.mark.skipif("cvxpy:ecos" not in EXTERNAL, reason="ECOS is not installed")

x, y = np.arange(4.0)[:, None], np.array([1.0, 3, 5, 7])
ridge = RidgeProblem.from_alpha
KNOWN = {  # The problem, w, b or the ends of its range, and the optimum.
    "toy": (ridge(x, y, alpha=5), [1], 2.5, 1.25),
    "tiny": (ridge(x * 1e-6, y * 1e-6, alpha=5e-12), [1], 2.5e-6, 1.25e-12),
    "large y": (ridge(x, y * 1e4, alpha=5), [1e4], 2.5e4, 1.25e8),
    "far x": (ridge(x + 1e6, y, alpha=5), [1], 2.5 - 1e6, 1.25),
    "collinear": (ridge(x * [1, 2], y, alpha=1e-9), [0.4, 0.8], 1, 1e-10),
    "collinear, no penalty": (ridge(x * [1, 2], y, alpha=0), [0.4, 0.8], 1, 0),
    "sparse, weighted": (
        ridge(sparse.csr_array(x + 10), [1, 3, 5, 11], alpha=1, sample_weight=[1, 1, 1, 5]),
        [68 / 21],
        -95 / 3,
        (128 - 34**2 / 10.5) / 16,
    ),
    "negative risk": (
        PUProblem([[2]], [[-1], [1]], prior=0.5, lam=1e-4),
        [1e4],
        (1 - 1e4, 1e4 - 1),
        -5000,
    ),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(case):
    problem, coef, intercept, optimum = KNOWN[case]
    auto, intercepts = solve(problem), np.broadcast_to(intercept, 2)
    margin = 1e-6 * np.abs(intercepts).max()
    assert auto.coef == pytest.approx(coef, rel=1e-6)
    assert intercepts[0] - margin <= auto.intercept <= intercepts[1] + margin
    baseline = 1.0
    if isinstance(problem, RidgeProblem):
        baseline = problem.objective(
            0 * auto.coef, np.average(problem.y, weights=problem.sample_weight)
        )
    size = max(abs(optimum), baseline)
    for name in ["auto", *solvers_for(problem)]:
        solution = solve(problem, name, strict=False)
        assert solution.lower_bound <= optimum + ROUNDING * size, name
        # Only a penalty of 1e-10 tells those two columns apart, which is past a backend.
        assert solution.status == "optimal" or (
            case == "collinear" and solution.solver not in NATIVE
        ), name
        assert abs(solution.objective - optimum) <= TOL * size, name


FORMULAS = {  # ℓ(−f), the slope a of the composite, and ℓ(0).
    "squared": (lambda f: (f + 1) ** 2, 4, 1),
    "logistic": (lambda f: np.logaddexp(0, f), 1, np.log(2)),
    "double_hinge": (lambda f: np.maximum(0, np.maximum(1 + f, 2 * f)), 2, 1),
}


@pytest.mark.thinned
@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize(
    "table",
    [*datasets.SHIPPED, *(pytest.param(name, marks=pytest.mark.slow) for name in datasets.TABLES)],
)
def test_hard_grid(table, loss, request):
    if table in datasets.TABLES:
        request.getfixturevalue("data_dir")
    P, U, prior = datasets.split_pu(*datasets.table(table), 10, 50)
    g, a, baseline = FORMULAS[loss]
    # Capped by iterations, so that the outcome does not depend on the machine's speed.
    capped = {
        "osqp": OSQPSolver(max_iter=1500),
        "cvxpy:osqp": CvxpySolver("osqp", max_iter=1000),
        "cvxpy:scs": CvxpySolver("scs", max_iters=400),
        "cvxpy:highs": CvxpySolver("highs", qp_iteration_limit=600),
    }
    for lam in (1, 1e-2, 1e-4, 1e-6):
        problem = PUProblem(P, U, prior=prior, lam=lam, loss=loss)
        names = ["auto", *solvers_for(problem)]
        found = {name: solve(problem, capped.get(name, name), strict=False) for name in names}
        assert found["auto"].status == found["cvxpy:clarabel"].status == "optimal", lam
        true = {
            name: g(U @ s.coef + s.intercept).mean()
            - a * prior * (P @ s.coef + s.intercept).mean()
            + lam / 2 * s.coef @ s.coef
            for name, s in found.items()
            if s.status != "failed"
        }
        optimum = min(true.values())
        size = max(abs(optimum), baseline)
        for name, objective in true.items():
            assert found[name].lower_bound <= optimum + ROUNDING * size, (name, lam)
            if found[name].status == "optimal":
                assert objective <= optimum + (TOL + ROUNDING) * size, (name, lam)


@pytest.mark.thinned
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("kind", "loss"), KINDS)
def test_every_backend_solves_every_kind_in_silence(kind, loss, store, capfd):
    problem = make(kind, loss, store=store, fit_intercept=store is np.asarray)
    exact = solve(problem)
    for name in set(EXTERNAL) & set(solvers_for(problem)):
        with warnings.catch_warnings(action="error"):
            answer = look_up(name).solve(problem)
        objective = problem.objective(answer.coef, answer.intercept)
        assert objective == pytest.approx(exact.objective, rel=1e-7, abs=1e-7), name
        weights = [atom.rows.weight for atom in problem.statement.atoms(MeanLoss)]
        counted = np.concatenate(weights) > 0
        assert answer.dual[counted] == pytest.approx(exact.dual[counted], abs=2e-3), name
    assert capfd.readouterr() == ("", "")


def gaussian(n=100, d=3, **options):
    return PUProblem(*datasets.gaussian_pu(n, d), **{"prior": 0.4, "lam": 0.1, **options})


@pytest.mark.parametrize("name", ["osqp", "cvxpy:osqp", "cvxpy:scs"])
def test_a_start_at_the_optimum_saves_the_iterations(name):
    problem = gaussian()
    exact = solve(problem)
    starts = None, (exact.coef, exact.intercept)
    counts = [solve(problem, name, start=start).iterations for start in starts]
    assert counts[1] <= 25 < counts[0]


@pytest.mark.parametrize("name", EXTERNAL)
def test_a_path_builds_once(name, monkeypatch):
    built = []
    owner, method = (osqp.OSQP, "setup") if name == "osqp" else (CvxpyWriter, "write")
    original = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *a, **k: built.append(1) or original(*a, **k))
    problem, lams = gaussian(40, prior=0.8), [0.3, 1, 0.03, 0.1]
    path = solve_path(problem, lams, name)
    assert len(built) == 1
    expected = [each.objective for each in solve_path(problem, lams)]
    assert [each.objective for each in path] == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("name", ["osqp", "cvxpy:scs"])
def test_a_path_can_reach_lam_zero_and_rescale(name):
    problem = RidgeProblem(np.c_[x * 1e-3, np.ones(4)], y, lam=1)
    path = solve_path(problem, [1, 1e-4, 1e-8, 0], name)
    assert path[-1].coef == pytest.approx([2000, 0], abs=1e-4)


def test_a_users_options_win_and_a_claim_is_not_believed():
    solution = solve(gaussian(), CvxpySolver("SCS", eps_abs=0.1, eps_rel=0.1), strict=False)
    assert (solution.claimed, solution.status) == ("optimal", "inaccurate")
    solution = solve(gaussian(), OSQPSolver(max_iter=3), strict=False)
    assert (solution.claimed, solution.status) == ("maximum iterations reached", "inaccurate")


def test_verbose_prints(capfd):
    solve(gaussian(), OSQPSolver(verbose=True))
    assert "OSQP" in capfd.readouterr().out


@pytest.mark.parametrize("name", EXTERNAL)
def test_an_unknown_option_is_refused_at_once(name):
    with pytest.raises(InputError, match="no_such_option"):
        OSQPSolver(no_such_option=1) if name == "osqp" else CvxpySolver(name, no_such_option=1)


def test_an_unknown_backend_lists_the_choices():
    with pytest.raises(InputError, match="Did you mean 'clarabel'"):
        CvxpySolver("clarabell")


def test_any_other_installed_backend_is_used(monkeypatch):
    monkeypatch.delitem(base.BACKENDS, "clarabel")
    assert installed_backends().index("clarabel") > installed_backends().index("highs")
    assert "scipy" not in installed_backends()  # It takes linear programs only.
    solution = solve(gaussian(), "cvxpy:clarabel", tol=1e-6, time_limit=60)
    assert "time_limit cannot stop cvxpy:clarabel" in solution.notes[0]


@pytest.fixture
def still_clock(monkeypatch):
    # Our clock stands still, so all of the limit is left for the backend's own clock to use up.
    clock = SimpleNamespace(perf_counter=lambda: 0.0)
    for module in ("base", "through_cvxpy"):
        monkeypatch.setattr(f"pusolve.solvers.backends.{module}.time", clock)


@pytest.mark.parametrize(
    "name", ["osqp", "cvxpy:clarabel", "cvxpy:scs", "cvxpy:osqp", "cvxpy:highs"]
)
def test_the_time_limit_reaches_the_backend(name, still_clock):
    answer = look_up(name).solve(gaussian(1000, 10), time_limit=1e-4)
    assert answer.claimed not in ("optimal", "solved", "solver_error")


@needs_ecos
def test_ecos_is_allowed_the_iterations_that_fit(still_clock):
    answer = CvxpySolver("ecos").solve(gaussian(1000, 10), time_limit=1e-4)
    assert answer.claimed != "optimal" and "allowed ECOS 1 of its" in answer.note


@pytest.mark.slow
def test_a_long_factorisation_runs_in_a_process_that_can_be_stopped(monkeypatch):
    monkeypatch.setattr(OSQPSolver, "_cost", lambda self, problem: Cost(0, 1e6))
    assert solve(gaussian(), "osqp", time_limit=60).status == "optimal"
    monkeypatch.setattr(child, "_GRACE", 0.0)
    stopped = solve(gaussian(), "osqp", time_limit=0.01, strict=False)
    assert (stopped.status, stopped.claimed) == ("failed", "time_limit")
    assert "was stopped" in stopped.notes[0]


def test_a_failure_is_an_answer_and_leaves_no_stale_values(monkeypatch):
    solver = CvxpySolver("highs").for_path()
    assert solver.solve(gaussian(40)).coef is not None

    def broken(*_):
        raise ValueError("length_error")

    monkeypatch.setattr(defines.SOLVER_MAP_QP["HIGHS"], "solve_via_data", broken)
    answer = solver.solve(gaussian(40, lam=0.05))
    assert isinstance(answer, Answer) and answer.coef is None
    assert "ValueError: length_error" in answer.note


@pytest.mark.parametrize("name", ["osqp", "cvxpy:osqp"])
def test_the_filler_of_a_failed_osqp_is_not_an_answer(name):
    options = {"eps_dual_inf": 1e3, "check_termination": 1}
    solver = OSQPSolver(**options) if name == "osqp" else CvxpySolver("osqp", **options)
    solution = solve(gaussian(prior=0.9, lam=1e-4), solver, strict=False)
    assert solution.status == "failed" and np.isnan(solution.coef).all()


@pytest.mark.parametrize(
    ("owner", "method", "raw", "name"),
    [
        (osqp.OSQP, "solve", SimpleNamespace(info=SimpleNamespace(status_val=10)), "osqp"),
        (osqp.OSQP, "solve", SimpleNamespace(info=SimpleNamespace(status_val=10)), "cvxpy:osqp"),
        (
            defines.SOLVER_MAP_CONIC["SCS"],
            "solve_via_data",
            {"info": {"status_val": -5}},
            "cvxpy:scs",
        ),
        pytest.param(
            defines.SOLVER_MAP_CONIC["ECOS"],
            "solve_via_data",
            {"info": {"exitFlag": -4}},
            "cvxpy:ecos",
            marks=needs_ecos,
        ),
    ],
)
def test_a_ctrl_c_that_the_backend_caught_is_raised(owner, method, raw, name, monkeypatch):
    monkeypatch.setattr(owner, method, lambda *_, **__: raw)
    with pytest.raises(KeyboardInterrupt):
        solve(gaussian(), name, strict=False)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sigtimedwait")
def test_a_ctrl_c_that_the_backend_would_forget_is_raised(ctrl_c):
    def forgetful():
        # Like SCS while it factorises: a C handler that tells nobody. labs does nothing visible.
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGINT, libc.labs)
        for _ in range(5):
            time.sleep(0.02)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)

    with pytest.raises(KeyboardInterrupt):
        interruptible(forgetful)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_threads_leave_standard_output_as_it_was(capsys):
    stream, problem = sys.stdout, make("ridge", None)
    with ThreadPoolExecutor(3) as pool:
        statuses = set(pool.map(lambda _: solve(problem, "osqp").status, range(9)))
    assert statuses == {"optimal"} and sys.stdout is stream and not capsys.readouterr().out


def test_a_solver_can_be_pickled():
    solver = pickle.loads(pickle.dumps(CvxpySolver("scs", max_iters=5)))
    assert repr(solver) == "CvxpySolver('scs', max_iters=5)"


@pytest.mark.parametrize("name", EXTERNAL)
def test_what_cannot_fit_is_declined_with_an_estimate(name, monkeypatch):
    problem = gaussian(20_000, 50)
    monkeypatch.setattr(memory_limit, "machine_bytes", lambda: 4e8)
    with pytest.raises(InputError, match=r"need about 0\.\d GB.*solver='auto'"):
        solve(problem, name)


def test_highs_declines_what_its_dense_factor_cannot_hold():
    X = sparse.eye_array(10, 10**6, format="csr")
    assert "GB" in CvxpySolver("highs").declines(PUProblem(X, X, prior=0.5, lam=1))
    assert OSQPSolver().declines(RidgeProblem(X[:, : 10**5], np.arange(10), lam=1)) is None


@pytest.mark.parametrize(
    ("kind", "loss", "name", "reason"),
    [
        ("pu", "logistic", "osqp", "exponential cone"),
        ("pu", "logistic", "cvxpy:highs", "exponential cone"),
        ("nonnegative", "squared", "cvxpy:osqp", "second-order cone"),
        ("weighted", "ramp", "cvxpy:clarabel", "not convex"),
    ],
)
def test_a_missing_cone_is_declined(kind, loss, name, reason):
    with pytest.raises(InputError, match=reason):
        solve(make(kind, loss), name)


def test_dask_data_is_declined_and_has_no_program():
    array = pytest.importorskip("dask.array")
    problem = RidgeProblem(array.from_array(x, chunks=2), y, lam=1)
    assert all("Dask" in look_up(name).declines(problem) for name in EXTERNAL)
    for method in (problem.to_cvxpy, problem.to_qp):
        with pytest.raises(InputError, match="Dask"):
            method()


@pytest.mark.slow
def test_everything_works_without_ecos():
    script = """if True:
        import sys
        sys.modules["ecos"] = None
        import pusolve, pytest
        comparison = pusolve.compare(pusolve.RidgeProblem([[0], [1], [3]], [1, 2, 2], lam=1))
        assert comparison.agree and "ecos" not in str(comparison) and "scs" in str(comparison)
        with pytest.raises(pusolve.InputError, match="not installed"):
            pusolve.CvxpySolver("ecos")
    """
    subprocess.run([sys.executable, "-c", script], check=True)
