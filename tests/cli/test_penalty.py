"""--l1, --lower and --upper, against independent solvers."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet

import pusolve

RIDGE = "d.csv --target usage --features age,label,region"
PU = "d.csv --label label --prior 0.3"


@pytest.fixture
def X(cli, customers, encoded):
    customers.to_csv("d.csv", index=False)
    return np.c_[encoded[:, 0], customers.label, encoded[:, 3:]]


@pytest.mark.parametrize("share", [1, 0.5])
def test_the_l1_share_gives_the_elastic_net(cli, customers, X, share):
    report = cli(f"fit {RIDGE} --lam 0.1 --l1 {share} --json").json
    l1, l2 = 0.1 * share, 0.2 * (1 - share)
    peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-12).fit(X, customers.usage)
    assert_allclose(report["coef"], peer.coef_, atol=1e-4)
    assert list(np.equal(report["coef"], 0)) == list(peer.coef_ == 0)
    assert 0 in report["coef"]


@pytest.mark.parametrize("scaling", ["", "--standardize"])
def test_bounds_are_in_the_columns_own_units(cli, customers, X, scaling):
    bounds = "--lower 0,region=-0.01 --upper AGE=0.01 --upper region=North=0"
    report = cli(f"fit {RIDGE} --lam 1e-9 {bounds} {scaling} --json").json
    ends = [0, 0, -0.01, -0.01, -0.01, -np.inf], [0.01, np.inf, 0, np.inf, np.inf, np.inf]
    peer = lsq_linear(np.c_[X, np.ones(120)], customers.usage, ends, method="bvls")
    assert_allclose(X @ report["coef"] + report["intercept"], X @ peer.x[:5] + peer.x[5], atol=1e-3)
    assert 0.01 - 1e-17 <= report["coef"][0] <= 0.01


def test_a_pu_problem_is_the_same_in_every_command(cli, customers, encoded, X):
    flags = f"{PU} --features age,usage --loss logistic --lam 0.05 --l1 50% --upper usage=0.5"
    report = cli(f"fit {flags} -o m.json --json").json
    w, b, s = cp.Variable(2), cp.Variable(), customers.label == 1
    f = encoded[:, [0, 2]] @ w + b
    risk = -0.3 * cp.mean(f[s.values]) + cp.mean(cp.logistic(f[~s.values]))
    penalty = 0.5 * cp.norm1(w) + 0.25 * cp.sum_squares(w)
    best = cp.Problem(cp.Minimize(risk + 0.05 * penalty), [w[1] <= 0.5]).solve(cp.CLARABEL)
    assert report["objective"] == pytest.approx(best, abs=1e-6)
    assert json.loads(Path("m.json").read_text())["format_version"] == 3
    cli("check d.csv --coef m.json")
    cli("check d.csv --coef m.json --l1 0", code=1)
    cli("check d.csv --coef m.json --upper 9", code=1)
    cli(f"compare {flags} --solvers auto --candidate m.json")


def test_lam_is_chosen_under_the_penalty_and_the_bounds(cli, customers, encoded, X):
    terms = {"penalty": pusolve.l1(), "constraints": [pusolve.bounds(lower=0)]}
    report = cli(f"fit {RIDGE} --l1 1 --lower 0 --json").json
    peer = pusolve.RidgeRegressorCV(**terms).fit(X, customers.usage)
    assert (report["lam"], report["error_method"]) == (pytest.approx(peer.lam_), "cross-validation")
    report = cli(f"fit {PU} --features usage --l1 1 --lower 0 --plot p.png --json").json
    peer = pusolve.PUClassifierCV(0.3, basis="linear", **terms).fit(
        encoded[:, [2]], customers.label
    )
    assert [report["lam"], *report["coef"]] == pytest.approx([peer.lam_, *peer.coef_])
    assert "for a linear model" in cli(f"fit {PU} --l1 1 --basis gaussian", code=2).err


def test_bounds_on_a_libsvm_file_go_by_index(cli):
    Path("d.svm").write_text("1 1:1\n2 1:2 3:1\n4 1:3\n")
    report = cli("fit d.svm --target label --lam 0.01 --lower x2=1 --upper x1=0.5 --json").json
    assert report["coef"][:2] == [0.5, 1]


def test_an_unbounded_problem_is_explained(cli):
    Path("d.csv").write_text("x,s\n2,1\n-1,0\n1,0\n")
    line = "fit d.csv --label s --prior 0.5 --l1 1 -o m.json --json"
    assert "give --l1 below 1" in cli(f"{line} --lam 0.5", code=2).err
    assert not Path("m.json").exists()
    assert cli(f"{line} --lam 1.5").json["objective"] == pytest.approx(0.5)


@pytest.mark.parametrize("loss", ["modified_huber", "sigmoid"])
def test_a_newer_loss_is_saved_in_version_2(cli, X, loss):
    cli(f"fit {PU} --lam 0.1 --standardize --loss {loss} -o m.json")
    saved = json.loads(Path("m.json").read_text())
    assert (saved["format_version"], saved["settings"]["loss"]) == (3, loss)
    if loss == "sigmoid":
        assert "has no probabilities" in cli("predict m.json d.csv --probability", code=2).err
    else:
        rows = cli("predict m.json d.csv --probability --json").json["rows"]
        scores, chances = np.array([(row["score"], row["probability"]) for row in rows]).T
        assert_allclose(chances, np.clip((scores + 1) / 2, 0, 1), atol=1e-15)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lam 1 --l1 2", "from 0 to 1"),
        ("--alpha 1 --l1 1", "With --l1, give --lam"),
        ("--lam 1 --lower age", "such as age=0"),
        ("--lam 1 --lower 0,5", "such as age=0"),
        ("--lam 1 --lower height=0", "'height', which is no feature"),
        ("--lam 1 --lower 1 --upper label=0", "No coefficient of 'label' is at least 1"),
    ],
)
def test_a_mistake_is_explained(cli, X, flags, message):
    assert message in cli(f"fit {RIDGE} {flags}", code=2).err
