"""`pusolve fit` poses the problem that Python would, and reports what it chose."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import pusolve
from pusolve.tables import sampling

GIVEN = "fit d.csv --label label --prior 0.3 --lam 0.5"


@pytest.fixture(autouse=True)
def saved(cli, customers):
    customers.to_csv("d.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--loss logistic --loss-scale 2", {"loss": "logistic", "loss_scale": 2}),
        (
            "--sampling one-sample --no-intercept",
            {"sampling": "one-sample", "fit_intercept": False},
        ),
        ("--risk nonnegative --loss squared", {"nonnegative": True, "loss": "squared"}),
        ("--risk weighted --loss hinge", {"loss": "hinge"}),
        ("--risk weighted", {"loss": "ramp"}),
    ],
)
def test_flags_pose_the_library_problem(cli, customers, encoded, flags, options):
    kind = pusolve.WeightedPUProblem if "weighted" in flags else pusolve.PUProblem
    expected = pusolve.solve(
        kind.from_labels(encoded, customers.label, prior=0.3, lam=0.5, **options)
    )
    report = cli(f"{GIVEN} {flags} -o m.json --json").json
    model = json.loads(Path("m.json").read_text())
    assert_allclose(model["coef"], expected.coef, rtol=1e-9, atol=1e-12)
    assert model["intercept"] == pytest.approx(expected.intercept)
    assert model["certificate"]["status"] == report["status"] == expected.status
    assert report["objective"] == pytest.approx(expected.objective)
    assert report["chosen"] == []


def test_the_training_error_is_the_zero_one_pu_risk(cli, customers, encoded):
    report = cli(f"{GIVEN} --json").json
    called, s = encoded @ report["coef"] + report["intercept"] > 0, customers.label == 1
    expected = 0.3 * (1 - 2 * called[s].mean()) + called[~s].mean()
    assert report["estimated_error"] == pytest.approx(expected)
    assert "training rows" in cli(GIVEN).out


def test_two_files_equal_one_with_labels(cli, customers):
    customers[customers.label == 1].iloc[:, ::-1].rename(columns=str.upper).to_excel("p.xlsx")
    customers[customers.label == 0].to_csv("u.csv", index=False, sep=";", decimal=",")
    both = cli("fit --positives p.xlsx --unlabeled u.csv --prior 0.3 --lam 0.5 --json")
    assert both.json["coef"] == cli(f"{GIVEN} --json").json["coef"]
    assert "one value in each file: 'label'" in both.err


def test_weighted_ridge_matches_scikit_learn(cli, customers, encoded):
    report = cli("fit d.csv --target usage --weight age --ignore label --alpha 30 --json").json
    X = encoded[:, [1, 3, 4, 5]]
    peer = Ridge(alpha=30).fit(X, customers.usage, sample_weight=customers.age)
    assert_allclose(report["coef"], peer.coef_, rtol=1e-7)
    assert report["intercept"] == pytest.approx(peer.intercept_)


def test_standardised_coefficients_are_saved_in_the_columns_units(cli, customers, encoded):
    report = cli(f"{GIVEN} --standardize --loss logistic --json").json
    Z = StandardScaler().fit_transform(encoded)
    problem = pusolve.PUProblem.from_labels(Z, customers.label, prior=0.3, lam=0.5, loss="logistic")
    expected = pusolve.solve(problem).decision_function(Z)
    assert_allclose(encoded @ report["coef"] + report["intercept"], expected, atol=1e-6)


def test_a_rare_column_is_scaled_as_the_estimators_scale_it(cli, customers, encoded):
    rare = (np.arange(120) == 7) * 1.0
    customers.assign(rare=rare).to_csv("d.csv", index=False)
    cli(f"{GIVEN} --standardize -o m.json")
    found = json.loads(Path("m.json").read_text())["preprocessing"]["standardize"]["scale"]
    peer = pusolve.PUClassifierCV(0.3, lams=[1], cv=2).fit(np.c_[encoded, rare], customers.label)
    assert_allclose(found, peer.scale_)
    assert found[-1] > 3 * rare.std()


@pytest.mark.parametrize("flags", ["--basis linear", "--lam 0.5"])
def test_the_estimator_fits_the_final_model_and_its_warning_is_passed_on(
    cli, customers, monkeypatch, flags
):
    customers.assign(label=np.arange(120) % 2, usage=1).to_csv("d.csv", index=False)
    monkeypatch.setattr(pusolve, "solve", None, raising=False)
    with pytest.warns(pusolve.PusolveWarning) as caught:
        pusolve.PUClassifier().fit(customers[["age"]], np.arange(120) % 2)
    notes = cli(f"fit d.csv --label label --features age {flags} --json").json["notes"]
    assert str(caught[0].message) in notes


def test_the_overfitting_note_advises_only_what_was_not_given(cli):
    line = "fit d.csv --label label --prior 0.9 --lam 0.001 --loss squared"
    assert "give --standardize, give --risk nonnegative" in cli(line).err
    note = cli(f"{line} --standardize").err
    assert "overfitting" in note and "--standardize" not in note


def test_a_missing_prior_and_lam_are_the_librarys(cli, customers, encoded):
    report = cli("fit d.csv --label label --sampling one-sample -o m.json --json").json
    peer = pusolve.PUClassifierCV(sampling="one-sample").fit(encoded, customers.label)
    assert report["chosen"] == ["prior", "lam", "basis"]
    found = [report[name] for name in ("prior", "lam", "estimated_error")]
    assert found == pytest.approx([peer.prior_, peer.lam_, peer.cv_risk_])
    scores = pusolve.load_model("m.json").decision_function(customers)
    assert_allclose(scores, peer.decision_function(encoded), atol=1e-6)


def test_ridge_chooses_lam_by_leave_one_out(cli, customers, encoded):
    result = cli("fit d.csv --target usage --features age,balance --plot fit.svg")
    peer = pusolve.RidgeRegressorCV().fit(encoded[:, :2], customers.usage)
    assert f"{peer.lam_:.6g} (cross-validated)" in result.out
    assert f"{peer.cv_risk_**0.5:.4g} root mean squared" in result.out
    assert "cross-validated mean squared error" in Path("fit.svg").read_text()


def test_large_data_is_tuned_on_a_sample_and_fitted_whole(cli, customers, encoded, monkeypatch):
    monkeypatch.setattr(sampling, "ROWS", 50)
    monkeypatch.setattr(sampling, "_FEWEST", 50)
    report = cli("fit d.csv --label label --prior 0.3 --basis linear --json").json
    assert report["n_positive"] < report["n_sampled"] < report["n_rows"]
    problem = pusolve.PUProblem.from_labels(encoded, customers.label, prior=0.3, lam=report["lam"])
    assert report["objective"] == pytest.approx(pusolve.solve(problem).objective)


def test_every_pu_panel_is_drawn_and_names_stay_text(cli, customers):
    customers.rename(columns={"age": "$\\bad{$ <b>"}).to_csv("d.csv", index=False)
    cli(f"{GIVEN} --ignore balance,region --plot p.svg --panels scores,boundary,path,losses")
    picture = Path("p.svg").read_text()
    for words in ("threshold", "predicted positive", "coefficient", "composite"):
        assert words in picture
    assert "<b>" not in "".join(part.partition("-->")[2] for part in picture.split("<!--"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "Give a DATA file"),
        ("fit none.csv --label s", "none.csv does not exist"),
        ("fit d.csv", "Say what to learn"),
        ("fit d.csv --lable label", "Did you mean --label?"),
        ("fit d.csv --label label --target age", "not both"),
        ("fit d.csv --label age", "give fit --target"),
        ("fit d.csv --target region --loss squared", "'Süd' is not a number"),
        ("fit --positives d.csv", "go together"),
        ("fit d.csv --target age --prior 0.2", "--prior is for PU learning"),
        ("fit d.csv --label label --prior 30", "strictly between 0 and 1"),
        ("fit d.csv --label label --lam -1e-3", "0 or more"),
        ("fit d.csv --label label --lam 0", "above 0"),
        (f"{GIVEN} --loss hinge", "--risk weighted"),
        (f"{GIVEN} --loss logistik", "Did you mean 'logistic'"),
        (f"{GIVEN} --weight balance", "a weight cannot be negative"),
        (f"{GIVEN} -o d.csv", "would destroy d.csv"),
        (f"{GIVEN} -o nowhere/m.json", "does not exist"),
        (f"{GIVEN} --plot p.txt", ".png, .svg or .pdf"),
        (f"{GIVEN} --plot p.png --panels boundary", "two features"),
        (f"{GIVEN} --scheduler tcp://127.0.0.1:1", "is not a folder"),
    ],
)
def test_a_mistake_is_explained_with_exit_code_2(cli, line, message):
    result = cli(f"{line} --json", code=2)
    assert message in result.err
    assert message in result.json["error"]


@pytest.mark.parametrize(
    ("line", "extra"), [(f"{GIVEN} --plot p.png", "plot"), ("fit . --label label", "dask")]
)
def test_a_missing_extra_is_named(cli, monkeypatch, line, extra):
    monkeypatch.setattr("pusolve.tables.files.contents.find_spec", lambda name: None)
    assert f"pip install 'pusolve[{extra}]'" in cli(line, code=2).err


def test_an_uncertified_answer_exits_1_and_keeps_the_earlier_model(cli):
    Path("m.json").write_text("earlier")
    assert "--time-limit" in cli(f"{GIVEN} --time-limit 1e-9 -o m.json", code=1).err
    assert Path("m.json").read_text() == "earlier"


@pytest.mark.parametrize(
    "command", ["", "rank", "fit", "predict", "compare", "check", "export", "vectors", "demo"]
)
def test_help_has_an_example(cli, command):
    assert f"example:\n  pusolve {command}" in cli(f"{command} --help").out


def test_progress_shows_on_a_terminal_only(capsys, monkeypatch):
    from pusolve.cli.console import Console

    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=terminal: answer)
        console = Console(as_json=False)
        with console.working("solving"):
            console.detail("step 3")
            console.note("something")
        assert ("solving, step 3" in capsys.readouterr().err) == terminal


@pytest.mark.slow
def test_as_a_process_it_imports_only_what_it_needs():
    def imported(line):
        command = [sys.executable, "-X", "importtime", "-m", "pusolve", *line.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return {row.split("|")[-1].strip() for row in done.stderr.splitlines()}

    heavy = {"pandas", "sklearn", "cvxpy", "matplotlib", "dask"}
    assert not imported("--help") & heavy
    assert imported(GIVEN) & heavy == {"pandas"}
