"""Each format is read back with plain NumPy, SciPy or text, and solved without pusolve."""

import os
import tempfile
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io, sparse

from pusolve import (
    ClassificationProblem,
    InputError,
    Loss,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    bounds,
    compare,
    export,
    l1,
    mean_loss,
    mean_score,
    quadratic,
    read_export,
    solve,
)
from pusolve.programs import why_no_qp
from pusolve.reference.formats.battery import battery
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
M = sparse.csr_array([[1, -1, 0], [0, 1, -1]])
TERMS = {
    name: each for name, each in battery().items() if not name.startswith(("ridge", "pu", "w"))
}
TERMS |= {
    "sigmoid": PUProblem(P, U, prior=0.4, lam=0.1, loss="sigmoid", nonnegative=True),
    "range": QPS["ridge"].replace(constraints=[bounds([-0.1, None], [0.3, None], matrix=M)]),
    "zero column": RidgeProblem(X * [1, 0, 1], y, lam=0.1, penalty=l1([1, 0, 1])),
    "one of all": Problem(
        mean_loss("absolute", [[2]], 3, offset=1) + 7,
        lam=0.5,
        penalty=l1(2, matrix=[[1]]),
        constraints=[bounds(1, 4, matrix=[[1]])],
    ),
    "mixed": Problem(
        QPS["ridge"].risk / 3 - mean_score(sparse.csr_array(P)) + l1(matrix=M) - 2,
        lam=0.1,
        penalty=quadratic(np.ones((3, 3))) + mean_loss("hinge", U, -1, offset=0.5),
        fit_intercept=False,
        baseline=2,
    ),
    "signs as targets": Problem(RidgeProblem(X, np.sign(y), lam=1).risk, lam=0.1),
}
SMOOTH = Loss.smooth(lambda m: np.exp(-m), lambda m: -np.exp(-m), lambda m: np.exp(-m))


def judged(problem, *answer):
    return compare(problem, [], candidates={"file": answer}, tol=1e-6).rows[0]


def assert_solves(problem, P, q, A, low, high, offset):
    x, above, below = cp.Variable(len(q)), np.isfinite(low), np.isfinite(high)
    A = sparse.csr_array(A)
    sides = [A[above] @ x >= low[above]] + [A[below] @ x <= high[below]] * bool(below.any())
    objective = P.diagonal() @ cp.square(x) / 2 + q @ x + offset
    value = cp.Problem(cp.Minimize(objective), sides).solve("CLARABEL")
    d = problem.n_features
    row = judged(problem, x.value[:d], x.value[d] if problem.fit_intercept else 0)
    assert row.status == "optimal" and value == pytest.approx(row.objective, abs=1e-6)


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
    assert text.startswith("* pusolve-problem 3\n") and capfd.readouterr() == ("", "")
    assert_solves(QPS[name], *parse_mps(text))


def in_highs(problem, path):
    export(problem, path)
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("time_limit", 20.0)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    return highs


TINY_ROW = bounds(0, matrix=[[1e-10, -1e-10, 0]])
ALL_QPS = QPS | {
    name: problem
    for name, problem in TERMS.items()
    if problem.statement.is_convex and not why_no_qp(problem)
}
ALL_QPS["ridge, zero column"] = RidgeProblem(X * [1, 0, 1], y, lam=0.1)


@pytest.mark.parametrize("name", ALL_QPS)
def test_highs_solves_the_mps_file(tmp_path, name):
    problem, d = ALL_QPS[name], ALL_QPS[name].n_features
    highs, solution = in_highs(problem, tmp_path / "p.mps"), solve(problem, strict=False)
    count = problem.statement.n_outputs
    outputs = [f"_{k + 1}" for k in range(count)] if count else [""]
    names = [f"w{j + 1}{k}" for k in outputs for j in range(d)]
    names += [f"b{k}" for k in outputs] * problem.fit_intercept
    assert highs.getLp().col_names_[: len(names)] == names
    assert highs.modelStatusToString(highs.getModelStatus()).lower() == solution.status
    if solution.status == "optimal":
        x = np.array(highs.getSolution().col_value)
        coef = x[: solution.coef.size].reshape(solution.coef.shape)
        intercept = x[coef.size : len(names)] if problem.fit_intercept else np.zeros(len(outputs))
        objective = problem.objective(coef, intercept if count else intercept[0])
        assert [objective, highs.getObjectiveValue()] == pytest.approx(
            [solution.objective] * 2, abs=1e-6
        )
        assert problem.violation(coef) < 1e-7


def test_a_bound_that_stands_for_none_is_written_as_none(tmp_path):
    problem = RidgeProblem([[1]], [3], lam=0, fit_intercept=False, constraints=[bounds(-1e20, 2)])
    assert in_highs(problem, tmp_path / "p.mps").getSolution().col_value[0] == pytest.approx(2)


def test_a_range_keeps_its_small_end(tmp_path):
    problem = RidgeProblem([[1]], [3], lam=0, fit_intercept=False)
    highs = in_highs(problem.replace(constraints=[bounds(-1e14, 0.1)]), tmp_path / "p.mps")
    assert 0.1 in highs.getLp().row_upper_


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
    assert judged(OTHERS["logistic"], *answer).status == "optimal" and "qp_q" not in file
    assert "l(m) = log(1 + exp(-m))" in file["formula"].item()


@pytest.mark.thinned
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
        (QPS["squared"].replace(lam=1e-10), "old.mps", "outside that range"),
        (RidgeProblem(X * 1e-10, y, lam=0, constraints=[bounds(0)]), "old.mps", "that range"),
        (QPS["ridge"].replace(constraints=[TINY_ROW]), "old.mps", "outside that range"),
        (RidgeProblem(X, y * 1e20, lam=1), "old.mps", "outside that range"),
        (QPS["ridge"], "old.csv", "must end in .mps, .npz or .mat"),
        (QPS["ridge"], "absent/new.npz", "Cannot write"),
        (ClassificationProblem(X, y > 0, lam=1, loss=SMOOTH), "new.npz", "no code"),
        (Problem(mean_loss(SMOOTH, X, 1), lam=1), "new.mat", "no code"),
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
        ({"format_version": 4}, "Upgrade pusolve"),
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


def assert_same(again, problem):
    assert (type(again), repr(again), str(again)) == (type(problem), repr(problem), str(problem))
    assert (again.feature_names, again.baseline) == (problem.feature_names, problem.baseline)
    assert again.lowered().baseline == pytest.approx(problem.lowered().baseline, rel=1e-12)
    for role in ("risk", "penalty"):
        ours, theirs = (getattr(p, role) or p.statement.penalty for p in (again, problem))
        assert [(m, getattr(atom, "assumption", None)) for m, atom in ours.multiples] == [
            (m, getattr(atom, "assumption", None)) for m, atom in theirs.multiples
        ]
    shape = problem.layout.shape if problem.layout else (problem.n_features,)
    for coef in np.random.default_rng(0).normal(size=(2, *shape)):
        assert again.objective(coef) == pytest.approx(problem.objective(coef), rel=1e-13)
        assert again.violation(coef) == pytest.approx(problem.violation(coef), rel=1e-13)


@pytest.mark.thinned
@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize("name", TERMS)
def test_terms_round_trip(tmp_path, name, suffix):
    path = tmp_path / f"problem.{suffix}"
    export(TERMS[name], path)
    file = dict(np.load(path)) if suffix == "npz" else io.loadmat(path, spmatrix=False)
    assert file["format_version"] == 3 and file["formula"].item().isascii()
    assert_same(read_export(path), TERMS[name])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    loss=st.sampled_from(["logistic", "absolute", Loss.huber(0.1), Loss.quantile(1 / 3)]),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    storage=st.sampled_from([np.array, sparse.csr_array, np.float32]),
    divisor=st.floats(0.1, 10),
    suffix=st.sampled_from(["npz", "mat"]),
)
def test_any_small_shape_comes_back(loss, shape, storage, divisor, suffix):
    data = np.random.default_rng(0).normal(size=shape)
    A, column = storage(data), np.abs(data[:, 0])
    risk = mean_loss(loss, A, np.sign(data[:, 0]), sample_weight=column, offset=column) / divisor
    constraints = [bounds(upper=column, matrix=A), bounds(lower=data[0])]
    problem = Problem(risk, lam=1, penalty=l1(column, matrix=A), constraints=constraints)
    with tempfile.TemporaryDirectory() as folder:
        export(problem, path := Path(folder, f"p.{suffix}"))
        again = read_export(path)
    assert again.risk.multiples[0][0] == risk.multiples[0][0]
    for coef in (data[0] - 1, data[0] + 9):
        assert again.objective(coef) == pytest.approx(problem.objective(coef), rel=1e-13)
        assert again.violation(coef) == pytest.approx(problem.violation(coef), rel=1e-13)


def test_the_fields_of_terms_suffice(tmp_path):
    problem = TERMS["general/huber/weights_lasso"].replace(constraints=[bounds(lower=0)])
    export(problem, tmp_path / "p.npz")
    file, w, b = dict(np.load(tmp_path / "p.npz")), cp.Variable(4), cp.Variable()
    sample = file["risk1_sample"].item()
    residual = file["risk1_y"] - file[sample] @ w - b - file[f"{sample}_offset"]
    share = file[f"{sample}_weight"] / file[f"{sample}_weight"].sum()
    risk = (
        file["risk1_multiplier"] * share @ cp.huber(residual, file["risk1_loss_delta"].item()) / 2
    )
    penalty = (
        file["penalty1_multiplier"]
        * file["penalty1_weights"]
        * cp.norm(w, file["penalty1_q"].item())
    )
    program = cp.Problem(
        cp.Minimize(risk + file["lam"] * penalty), [w >= file["constraint1_lower"]]
    )
    assert program.solve("CLARABEL") == pytest.approx(solve(problem).objective, abs=1e-7)


def test_no_lost_field_of_terms_gives_another_problem_or_a_crash(tmp_path):
    export(TERMS["range"].replace(penalty=l1()), tmp_path / "p.npz")
    with np.load(tmp_path / "p.npz") as file:
        whole = dict(file)
    for lost in (name for name in whole if name.startswith(("penalty", "constraint"))):
        np.savez(tmp_path / "cut.npz", **{name: whole[name] for name in whole if name != lost})
        with pytest.raises(InputError, match="damaged"):
            read_export(tmp_path / "cut.npz")


def test_a_read_only_file_stays(tmp_path, monkeypatch):
    path = tmp_path / "old.npz"
    path.write_text("earlier")
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # The superuser may write to any file.
        monkeypatch.setattr(os, "access", lambda name, _: bool(os.stat(name).st_mode & 0o200))
    with pytest.raises(InputError, match="read-only"):
        export(QPS["ridge"], path)
    assert path.read_text() == "earlier"


def test_a_variable_of_2_gb_is_refused_in_a_mat_file(tmp_path, monkeypatch):
    # One number that stands for 2^28, so that the test takes no memory.
    record = {"kind": "pu", "X_unl": np.broadcast_to(1.0, (2**14, 2**14))}
    monkeypatch.setattr("pusolve.reference.formats.export.to_record", lambda _: record)
    with pytest.raises(InputError, match=r"at most 2 GB .* X_unl takes 2.0 GB"):
        export(OTHERS["logistic"], tmp_path / "large.mat")
    assert not os.listdir(tmp_path)
