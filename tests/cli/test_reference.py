"""`check`, `compare`, `export` and `vectors`."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from sklearn.linear_model import Ridge

from pusolve import check, read_vectors

NAMES = ["age", "balance", "region=North", "region=South", "region=Süd"]
RIDGE = "d.csv --target usage --ignore label"
PU = "d.csv --label label --prior 0.3 --lam 0.5"


@pytest.fixture
def peer(cli, customers, encoded):
    """scikit-learn's answer for alpha = 24, which is lam = 0.1 on these 120 rows."""
    customers.to_csv("d.csv", index=False)
    fitted = Ridge(alpha=24).fit(encoded[:, [0, 1, 3, 4, 5]], customers.usage)
    return fitted.coef_, float(fitted.intercept_)


def named(w, b, names=NAMES):
    return pd.Series([b, *w], index=["(Intercept)", *names])


def as_json(fields):
    Path("c.json").write_text(json.dumps(fields))


WRITERS = {
    "c.csv column": lambda w, b: np.savetxt("c.csv", np.r_[b, w]),
    "c.txt Octave": lambda w, b: np.savetxt(
        "c.txt",
        np.r_[b, w],
        " %.17g",
        header="Created by Octave\nname: w\ntype: matrix\nrows: 6\ncolumns: 1",
    ),
    "c.csv row": lambda w, b: np.savetxt("c.csv", [np.r_[b, w]], delimiter=","),
    "c.csv indexed": lambda w, b: pd.Series(np.r_[b, w]).to_csv("c.csv"),
    "c.npy plain": lambda w, b: np.save("c.npy", np.r_[b, w]),
    "c.json list": lambda w, b: as_json([b, *w]),
    "c.mat b": lambda w, b: savemat("c.mat", {"b": np.r_[b, w]}, oned_as="column"),
}
NAMED_WRITERS = {
    "c.csv R": lambda w, b: (
        named(w, b, [x.replace("=", "") for x in NAMES]).rename("x").to_csv("c.csv")
    ),
    "c.csv lm.ridge": lambda w, b: (
        named(w, b).rename({"(Intercept)": ""}).rename("x").to_csv("c.csv")
    ),
    "c.csv empty column": lambda w, b: pd.DataFrame(
        {"notes": None, "term": named(w, b).index, "coef": np.r_[b, w]}
    ).to_csv("c.csv", index=False),
    "c.csv reversed": lambda w, b: named(w, b)[::-1].to_csv("c.csv", header=False),
    "c.csv German": lambda w, b: named(w, b).to_csv("c.csv", sep=";", decimal=",", header=["s0"]),
    "c.csv across": lambda w, b: named(w, b).to_frame().T.to_csv("c.csv", index=False),
    "c.csv summary": lambda w, b: pd.DataFrame({"se": 1, "Estimate": named(w, b)}).to_csv("c.csv"),
    "c.json fields": lambda w, b: as_json({"coef_": [list(w)], "intercept_": [b], "lam": 0.1}),
    "c.json by name": lambda w, b: as_json(named(w, b).to_dict()),
    "c.npz fields": lambda w, b: np.savez("c.npz", w=w, b=b),
    "c.mat fields": lambda w, b: savemat("c.mat", {"w": w, "b": b, "iterations": 7}),
}


@pytest.mark.parametrize("form", WRITERS | NAMED_WRITERS)
def test_check_reads_coefficients_as_people_save_them(cli, peer, form):
    (WRITERS | NAMED_WRITERS)[form](*peer)
    line = f"check {RIDGE} --lam 0.1 --coef {form.split()[0]} --json"
    if form in WRITERS:
        assert "--intercept first or --intercept last" in cli(line, code=2).err
        line += " --intercept first"
    assert cli(line).json["distance"] < 1e-8


def test_check_exact_proves_the_excess_again(cli, peer, monkeypatch):
    np.savetxt("c.csv", peer[0])
    line = f"check {RIDGE} --coef c.csv --intercept {peer[1]:.17e} --exact"
    assert "Exact arithmetic confirms" in cli(f"{line} --lam 0.1").out
    report = cli(f"{line} --lam 0.2 --json", code=1).json
    exact = report["exact"]
    assert exact["ok"] is True
    assert exact["upper"] - exact["lower"] == pytest.approx(report["excess"], rel=1e-4)

    def lenient(*args, **options):
        return replace(check(*args, **options), ok=True, excess=0.0)

    monkeypatch.setattr("pusolve.cli.commands.check.check", lenient)
    assert "Exact arithmetic refutes" in cli(f"{line} --lam 0.2", code=1).out


def test_a_wrong_answer_exits_1_with_the_diagnosis(cli, peer):
    np.savetxt("c.csv", peer[0])
    line = f"check {RIDGE} --lam 0.2 --coef c.csv --intercept {peer[1]:.17e}"
    assert "Not optimal" in cli(line, code=1).out
    first = cli(f"{line} --json", code=1).json["diagnoses"][0]
    assert (first["kind"], first["value"]) == ("lam", pytest.approx(0.1))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("1\n2\n", "has 2 coefficients, and the data 5 features"),
        ("1\n2\nNaN\n4\n5\n", "line 3"),
        (",coef\nage,about 1\nbalance,2\nusage,3\n", "line 2.*is not a number"),
        ("[1, 2, null, 4, 5]", "number 3 is missing"),
        ("age,1\nheight,2\n", "has none for 'balance'.* and names 'height'"),
        ("1,2\n3,4\n5,6\n", "one row or one column"),
        ("Inf\n1\n2\n3\n4\n5\n", "begins with 'Inf'"),
        ("2.5*\n1\n2\n3\n4\n5\n", "begins with '2.5"),
        ('{"coef": [1, 2', "not valid JSON"),
    ],
)
def test_bad_coefficients(cli, peer, contents, message):
    Path("c.csv").write_text(contents)
    assert re.search(message, cli(f"check {RIDGE} --lam 0.1 --coef c.csv", code=2).err)


@pytest.mark.parametrize("flags", ["", "--standardize --loss logistic", "--basis gaussian"])
def test_a_saved_model_is_checked_under_its_own_settings(cli, peer, flags):
    cli(f"fit d.csv --label label --prior 0.3 --lam 0.01 {flags} -o m.json")
    cli("check d.csv --coef m.json")
    cli("check d.csv --coef m.json --prior 0.5", code=1)


def test_these_commands_never_choose_settings(cli, peer):
    assert "Give --prior and --lam" in cli("compare d.csv --label label", code=2).err
    assert "Give --lam or --alpha" in cli(f"export {RIDGE} -o p.mps", code=2).err


def test_compare_with_candidates(cli, peer):
    named(*peer).to_csv("right.csv")
    named(2 * peer[0], peer[1]).to_csv("wrong.csv")
    line = f"compare {RIDGE} --alpha 24 --solvers closed_form,qr --candidate right.csv"
    assert "right.csv" in cli(f"{line} --plot p.png").out
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    rows = cli(f"{line} --candidate wrong.csv --json", code=1).json["rows"]
    optimal = {row["solver"] for row in rows if row["status"] == "optimal"}
    assert optimal == {"closed_form", "qr", "right.csv"}


def test_an_export_holds_the_encoded_problem_and_can_be_checked(cli, peer, customers, encoded):
    cli(f"export {PU} -o p.mat")
    stored = loadmat("p.mat", spmatrix=False)
    assert_array_equal(stored["X_unl"], encoded[customers.label == 0])
    assert (stored["prior"], stored["lam"]) == (0.3, 0.5)
    report = cli(f"fit {PU} --json").json
    np.savetxt("w.csv", [*report["coef"], report["intercept"]])
    cli("check p.mat --coef w.csv --intercept last")
    assert cli("fit p.mat --prior 0.3 --lam 0.5 --json").json["coef"] == report["coef"]


def test_vectors(cli, peer):
    cli(f"vectors {RIDGE} --lam 0.1 -o v.json")
    (case,) = read_vectors("v.json")
    assert_allclose(case.coef, peer[0])
    names = cli("vectors -o all.json --json").json["cases"]
    assert [case.name for case in read_vectors("all.json")] == names
    assert "Give a DATA file" in cli("vectors --lam 0.1 -o v.json", code=2).err


@pytest.mark.slow
def test_all_the_vectors(cli):
    names = cli("vectors --all -o v.json --json").json["cases"]
    assert len(names) > 62 and "penalized/ridge/lasso" in names
    assert "Leave it out" in cli(f"vectors {PU} --all -o v.json", code=2).err


def test_benchmark(cli):
    line = "benchmark --only no_optimum/diabetes --solvers auto,cvxpy:clarabel --repeats 2"
    assert cli(f"{line} -o runs.csv --plot p.png").out.count("100%") == 2
    assert pd.read_csv("runs.csv").status.tolist() == ["infeasible"] * 4
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    declined = cli("benchmark --only counts --solvers osqp --json", code=1).json
    assert declined["summary"][0]["declined"] == 2
    assert "Did you mean 'lasso'" in cli("benchmark --only laso", code=2).err
    assert "does not exist" in cli("benchmark -o absent/runs.csv", code=2).err
