"""Test vectors are read back as plain JSON, and proved again without pusolve."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy

from pusolve import (
    InputError,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    quadratic,
    read_vectors,
    solve,
    write_vectors,
)
from pusolve.reference.formats.battery import PLANTED_COEF, PLANTED_INTERCEPT
from tests.reference.slips import SLOPE, pu_data, solve_pu

FIXTURE = Path(__file__).parent / "fixtures" / "vectors_v1.json"
CONJUGATE = {
    "double_hinge": lambda u: -np.minimum(u, 2 - u),
    "logistic": lambda u: xlogy(u, u) + xlogy(1 - u, 1 - u),
    "squared": lambda u: u**2 / 4 - u,
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.json"
    return path, write_vectors(path)


def cases(path, kind):
    content = json.loads(path.read_text(encoding="ascii"))
    assert (content["format"], content["format_version"]) == ("pusolve-vectors", 3)
    found = [case for case in content["cases"] if case["name"].startswith(f"{kind}/")]
    assert len(found) > 10
    for case in found:
        yield (
            case["name"],
            {k: np.array(v)[()] for k, v in case["problem"].items()},
            case["solution"],
        )


def test_the_stored_dual_proves_the_stored_bound(written):
    for name, p, solution in cases(written[0], "pu"):
        if p["nonnegative"]:
            continue
        scale, loss = p["loss_scale"], p["loss"]
        u, pull = np.array(solution["dual"]) / scale, SLOPE[loss] * p["prior"]
        if loss != "squared":  # Its conjugate is finite everywhere.
            assert 0 <= u.min() <= u.max() <= SLOPE[loss], name
        share = p["unl_weight"] / p["unl_weight"].sum()
        if p["fit_intercept"]:
            assert share @ u == pytest.approx(pull, rel=1e-10), name
        v = (share * u) @ p["X_unl"] - pull * np.average(p["X_pos"], 0, p["pos_weight"])
        bound = -scale * share @ CONJUGATE[loss](u) - scale**2 * v @ v / (2 * p["lam"])
        assert bound == pytest.approx(solution["lower_bound"], rel=1e-9, abs=1e-9), name
        assert bound == pytest.approx(solution["objective"], rel=1e-9, abs=1e-9), name


def test_an_independent_solver_finds_the_stored_pu_solutions(written):
    for name, p, solution in cases(written[0], "pu"):
        if name.endswith(("planted", "weights", "no_intercept", "loss_scale", "nonnegative")):
            coef, _ = solve_pu(
                p["X_pos"],
                p["X_unl"],
                prior=p["prior"],
                lam=p["lam"] / p["loss_scale"],
                loss=p["loss"],
                intercept=p["fit_intercept"],
                risk="nonnegative" if p["nonnegative"] else "unbiased",
                weights=(p["pos_weight"], p["unl_weight"]),
            )
            assert coef == pytest.approx(solution["coef"], abs=1e-4), name


def test_least_squares_finds_the_stored_ridge_solutions(written):
    for name, p, solution in cases(written[0], "ridge"):
        X, y, share = p["X"], p["y"], p["sample_weight"] / p["sample_weight"].sum()
        if p["fit_intercept"]:
            X, y = X - share @ X, y - share @ y
        A = np.vstack([np.sqrt(share)[:, None] * X, np.sqrt(2 * p["lam"]) * np.eye(X.shape[1])])
        coef = np.linalg.lstsq(A, np.append(np.sqrt(share) * y, np.zeros(X.shape[1])))[0]
        assert coef == pytest.approx(solution["coef"], rel=1e-6, abs=1e-9), name


def test_round_trip_is_exact(written):
    assert {vector.status for vector in written[1]} == {"optimal", "unbounded", "infeasible"}
    for first, again in zip(written[1], read_vectors(written[0]), strict=True):
        assert (first.name, repr(first.problem)) == (again.name, repr(again.problem))
        np.testing.assert_equal(vars(first) | {"problem": 0}, vars(again) | {"problem": 0})
        if first.name.endswith("planted"):
            assert again.coef == pytest.approx(PLANTED_COEF, abs=1e-7)
            assert again.intercept == pytest.approx(PLANTED_INTERCEPT, abs=1e-7)


def test_own_sparse_problem(tmp_path):
    P, U = pu_data(0)
    problem = PUProblem(P, sparse.csr_array(U * (U > 0)), prior=0.4, lam=0.1)
    write_vectors(tmp_path / "own.json", {'naïve "one"': problem})
    (vector,) = read_vectors(tmp_path / "own.json")
    assert vector.name == 'naïve "one"' and (vector.problem.X_unl != problem.X_unl).nnz == 0


def test_version_1_stays_readable():
    vectors = read_vectors(FIXTURE)
    assert [type(vector.problem).__name__ for vector in vectors] == [
        "RidgeProblem",
        "PUProblem",
        "PUProblem",
        "WeightedPUProblem",
        "ClassificationProblem",
    ]
    assert (vectors[0].coef[0], vectors[0].intercept) == pytest.approx((1, 2.5))
    assert vectors[0].problem.feature_names == ("x",)
    assert vectors[1].objective == pytest.approx(-5000)
    for vector in vectors:
        assert solve(vector.problem).objective == pytest.approx(vector.objective)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_another_program(tmp_path, encoding):
    text = json.dumps(json.loads(FIXTURE.read_text(), parse_int=float), indent=1)
    (tmp_path / "saved.json").write_text(text, encoding, newline="\r\n")
    assert len(read_vectors(tmp_path / "saved.json")) == 5


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 4', "Upgrade pusolve"),
        ('"format_version": 1', '"format_version": "1"', "format_version is '1'"),
        ("pusolve-vectors", "pusolve-model", "not written by write_vectors"),
        ('"cases": [', '"cases": ', "not valid JSON"),
        ('"cases"', '"rows"', "no list of cases"),
        ('"lam": 0.625', '"lam": 0.5', "Case 1 .* its objective is"),
        ('"name": "ridge"', '"name": null', "its name is None"),
        ('"lam"', '"lambda"', "it lacks lam"),
        ('"dual"', '"duals"', "it lacks 'dual'"),
        ('"dual": [', '"dual": [0, ', "dual has shape"),
        ('"kind": "ridge"', '"kind": "lasso"', "Unknown kind"),
        ('"indices": [0', '"indices": [9', "Case 2"),
    ],
)
def test_a_damaged_or_newer_file(tmp_path, old, new, words):
    (tmp_path / "changed.json").write_text(FIXTURE.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=words):
        read_vectors(tmp_path / "changed.json")


def test_a_refusal_leaves_the_earlier_file(tmp_path):
    path, ramp = tmp_path / "old.json", WeightedPUProblem(*pu_data(0), prior=0.4, lam=0.1)
    path.write_text("earlier")
    for arguments, words in [
        ((path, ramp), "ramp"),
        ((path, {}), "at least one"),
        ((ramp, path), "path must be a file name"),
    ]:
        with pytest.raises(InputError, match=words):
            write_vectors(*arguments)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def strict_json(path):
    return json.loads(path.read_text(encoding="ascii"), parse_constant=pytest.fail)


def case_named(path, ending):
    (case,) = (case for case in strict_json(path)["cases"] if case["name"].endswith(ending))
    return case["problem"], case["solution"]


def test_a_proof_keeps_its_assumptions(tmp_path):
    rank_one = RidgeProblem(np.eye(3), [1, 2, 4], lam=1, penalty=quadratic(np.ones((3, 3))))
    write_vectors(tmp_path / "v.json", rank_one.replace(fit_intercept=False))
    assert read_vectors(tmp_path / "v.json")[0].assumptions == ("psd",)


def test_the_stored_multipliers_make_the_gradient_vanish(written):
    p, solution = case_named(written[0], "ridge/simplex")
    w, (signs, total) = np.array(solution["coef"]), solution["multipliers"]
    slope = np.array(solution["dual"]) @ p["X"] / len(p["y"]) + 2 * p["lam"] * w
    assert slope + signs + np.dot(total, p["constraint2_matrix"]) == pytest.approx(0, abs=1e-6)
    assert p["constraint1_upper"] is None and min(signs) < 0


def test_the_stored_ray_and_farkas_multipliers_are_proofs(written):
    p, solution = case_named(written[0], "unbounded")
    w, b = solution["ray"]
    rise = 2 * np.maximum(np.dot(p["X_unl"], w) + b, 0).mean() + p["lam"] * np.abs(w).sum()
    assert rise < 2 * p["prior"] * np.mean(np.dot(p["X_pos"], w) + b)
    p, solution = case_named(written[0], "infeasible")
    upper, lower = map(np.array, solution["multipliers"])
    assert upper + lower @ p["constraint2_matrix"] == pytest.approx(0, abs=1e-9 * upper.max())
    assert upper.min() > 0 > lower.sum() * p["constraint2_lower"]


@pytest.mark.parametrize(
    ("ending", "changes", "words"),
    [
        ("ridge/simplex", {"coef": [1, 1, 1, 1]}, "breaks a constraint"),
        ("ridge/simplex", {"multipliers": []}, "needs 2"),
        ("ridge/simplex", {"status": "done"}, "Unknown status"),
        ("unbounded", {"ray": None}, "damaged"),
    ],
)
def test_a_damaged_case_with_constraints(tmp_path, written, ending, changes, words):
    problem, solution = case_named(written[0], ending)
    case = {"name": "one", "problem": problem, "solution": solution | changes}
    (tmp_path / "v.json").write_text(json.dumps(strict_json(written[0]) | {"cases": [case]}))
    with pytest.raises(InputError, match=words):
        read_vectors(tmp_path / "v.json")
