"""Each format is read back with plain NumPy, SciPy or text, and solved without pusolve."""

import os
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from pusolve import (
    ClassificationProblem,
    InputError,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    check,
    export,
    solve,
)
from pusolve.reference.export import read_export
from tests.reference.slips import pu_data, ridge_data, solve_pu

FIXTURES = Path(__file__).parent / "fixtures"
P, U = pu_data(0, d=3, n_unl=30)
X, y = ridge_data(0, d=3)
QPS = {
    "ridge": RidgeProblem(
        pd.DataFrame(X, columns=["a", "größe", "c c"]), y, lam=0.1, sample_weight=np.arange(90) % 3
    ),
    "one row": RidgeProblem([[2]], [3], lam=0.1, fit_intercept=False),
    "double hinge": PUProblem(sparse.csr_array(P), U, prior=0.4, lam=0.1, loss_scale=0.5),
    "squared": PUProblem(P, U, prior=0.4, lam=0.1, loss="squared", fit_intercept=False),
    "nonnegative": PUProblem(P, U, prior=0.9, lam=0.01, nonnegative=True),
    "weighted": WeightedPUProblem(P, U.astype(np.float32), prior=0.4, lam=0.1, loss="hinge"),
    "supervised": ClassificationProblem(X, y > np.median(y), lam=0.1, loss="hinge"),
}
OTHERS = {
    "logistic": PUProblem(P, U, prior=0.4, lam=0.1, loss="logistic", pos_weight=np.arange(10)),
    "ramp": WeightedPUProblem(P, U, prior=0.4, lam=0.1),
}


def assert_solves(problem, P, q, A, low, high, offset):
    x, above, below = cp.Variable(len(q)), np.isfinite(low), np.isfinite(high)
    A = sparse.csr_array(A)
    sides = [A[above] @ x >= low[above]] + [A[below] @ x <= high[below]] * bool(below.any())
    objective = P.diagonal() @ cp.square(x) / 2 + q @ x + offset
    value = cp.Problem(cp.Minimize(objective), sides).solve("CLARABEL")
    d = problem.n_features
    verdict = check(problem, x.value[:d], x.value[d] if problem.fit_intercept else 0)
    assert verdict.ok and value == pytest.approx(verdict.objective, abs=1e-6)


def parse_mps(text):
    sections, section = {}, []
    for line in text.splitlines():
        if line.startswith(" "):
            section.append(line.split())
        elif not line.startswith("*"):
            section = sections.setdefault(line.split()[0], [])
    senses, names = zip(*sections["ROWS"], strict=True)
    rows = {name: i for i, name in enumerate(names)}
    columns = {name: j for j, (_, _, name) in enumerate(sections["BOUNDS"])}
    assert {kind for kind, _, _ in sections["BOUNDS"]} == {"FR"} and senses[0] == "N"
    A, side, Q = np.zeros((len(rows), len(columns))), np.zeros(len(rows)), np.zeros(len(columns))
    for column, row, value in sections["COLUMNS"]:
        A[rows[row], columns[column]] = float(value)
    for _, row, value in sections["RHS"]:
        side[rows[row]] = float(value)
    for column, other, value in sections["QUADOBJ"]:
        assert column == other
        Q[columns[column]] = float(value)
    high = np.where(np.array(senses) == "G", np.inf, side)
    return np.diag(Q), A[0], A[1:], side[1:], high[1:], -side[0]


@pytest.mark.parametrize("name", QPS)
def test_mps_as_text(tmp_path, name, capfd):
    export(QPS[name], tmp_path / "problem.MPS")
    text = (tmp_path / "problem.MPS").read_text()
    assert text.startswith("* pusolve-problem 1\n") and capfd.readouterr() == ("", "")
    assert_solves(QPS[name], *parse_mps(text))


def test_mps_in_highs(tmp_path):
    export(QPS["weighted"], tmp_path / "problem.mps")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("time_limit", 20.0)
    highs.readModel(str(tmp_path / "problem.mps"))
    highs.run()
    assert highs.getLp().col_names_[:5] == ["w1", "w2", "w3", "b", "s1"]
    assert highs.getObjectiveValue() == pytest.approx(solve(QPS["weighted"]).objective, abs=1e-6)


@pytest.mark.parametrize("name", QPS)
def test_the_qp_in_npz_and_mat(tmp_path, name):
    export(QPS[name], tmp_path / "problem.npz")
    with np.load(tmp_path / "problem.npz") as file:
        Q, A = (
            sparse.csr_array(
                (file[f"{m}_data"], file[f"{m}_indices"], file[f"{m}_indptr"]), file[f"{m}_shape"]
            )
            for m in ("qp_P", "qp_A")
        )
        assert_solves(QPS[name], Q, file["qp_q"], A, file["qp_l"], file["qp_u"], file["qp_offset"])
    export(QPS[name], tmp_path / "problem.mat")
    file = io.loadmat(tmp_path / "problem.mat", spmatrix=False)
    q, low, high, offset = (file[f"qp_{part}"][:, 0] for part in ("q", "l", "u", "offset"))
    assert_solves(QPS[name], file["qp_P"], q, file["qp_A"], low, high, offset[0])


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_the_data_and_settings_suffice(tmp_path, suffix):
    path = tmp_path / f"problem.{suffix}"
    export(OTHERS["logistic"], path)
    file = dict(np.load(path)) if suffix == "npz" else io.loadmat(path, spmatrix=False)
    settings = {name: file[name].item() for name in ("prior", "lam", "loss")}
    weights = file["pos_weight"].ravel(), file["unl_weight"].ravel()
    answer = solve_pu(file["X_pos"], file["X_unl"], weights=weights, **settings)
    assert check(OTHERS["logistic"], *answer).ok and "qp_q" not in file
    assert "l(m) = log(1 + exp(-m))" in file["formula"].item()


@pytest.mark.parametrize("suffix", ["npz", "mat", "NPZ"])
@pytest.mark.parametrize("name", QPS | OTHERS)
def test_round_trip(tmp_path, name, suffix):
    problem, path = (QPS | OTHERS)[name], tmp_path / f"problem.{suffix}"
    export(problem, path)
    again, coef = read_export(path), np.arange(1.0, problem.n_features + 1)
    assert repr(again) == repr(problem) and again.feature_names == problem.feature_names
    assert again.objective(coef) == pytest.approx(problem.objective(coef), rel=1e-14)
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_version_1_files_stay_readable(suffix):
    problem = read_export(FIXTURES / f"problem_v1.{suffix}")
    assert solve(problem).objective == pytest.approx(-5000)


@pytest.mark.parametrize(
    ("problem", "name", "words"),
    [
        (OTHERS["logistic"], "old.mps", "not a QP. Export to .npz"),
        (OTHERS["ramp"], "old.mps", "not convex"),
        (QPS["squared"].replace(lam=1e-13), "old.mps", "outside that range"),
        (RidgeProblem(X * [1, 1, 1e-13], y, lam=1), "old.mps", "outside that range"),
        (RidgeProblem(X, y * 1e20, lam=1), "old.mps", "outside that range"),
        (QPS["ridge"], "old.csv", "must end in .mps, .npz or .mat"),
        (QPS["ridge"], "absent/new.npz", "Cannot write"),
        (X, "old.mps", "must be a pusolve problem"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(tmp_path, problem, name, words):
    (tmp_path / "old.mps").write_text("earlier")
    with pytest.raises(InputError, match=words):
        export(problem, tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupted(stream, **arrays):
        stream.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "old.npz").write_text("earlier")
    monkeypatch.setattr(np, "savez_compressed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(QPS["ridge"], tmp_path / "old.npz")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_a_cut_or_absent_file(tmp_path, suffix):
    path, whole = tmp_path / f"cut.{suffix}", (FIXTURES / f"problem_v1.{suffix}").read_bytes()
    with pytest.raises(InputError, match="No such file"):
        read_export(path)
    for length in (0, 60, 300):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            read_export(path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format_version": 2}, "Upgrade pusolve"),
        ({"format": "other"}, "not written by export"),
        ({"prior": 1.5}, "damaged: prior"),
        ({"X_pos_indices": [7]}, "damaged"),
    ],
)
def test_a_newer_or_altered_file(tmp_path, changes, words):
    with np.load(FIXTURES / "problem_v1.npz") as file:
        np.savez(tmp_path / "changed.npz", **dict(file) | changes)
    with pytest.raises(InputError, match=words):
        read_export(tmp_path / "changed.npz")
