"""``--target`` under other losses: counts, classes, offsets and the choice of λ."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor, QuantileRegressor, Ridge

import pusolve


@pytest.fixture
def table(cli):
    rng, n = np.random.default_rng(0), 150
    a, b, years = rng.normal(size=n), 10 * rng.normal(size=n), rng.uniform(1, 5, n)
    y = a + rng.normal(size=n)
    kinds = np.array(["=low", "mid", "top"])[np.digitize(y, [-0.7, 1])]
    found = pd.DataFrame({"a": a, "b": b, "y": y, "kind": kinds, "up": 1 * (y > 0)})
    found = found.assign(log_years=np.log(years), claims=rng.poisson(years * np.exp(a / 2)))
    found.to_csv("d.csv", index=False)
    return found


def fit(cli, flags, **options):
    return cli(f"fit d.csv --features a,b -o m.json --target {flags}", **options)


def predict(cli, flags=""):
    return pd.read_csv(io.StringIO(cli(f"predict m.json d.csv {flags}").out))


def test_counts_with_an_offset_are_fitted_predicted_and_checked(cli, table):
    X, years = table[["a", "b"]], np.exp(table.log_years)
    out = fit(cli, "claims --loss poisson --offset log_years --lam 0").out
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(X, table.claims / years, years)
    assert "Poisson regression of claims, no penalty, offset log_years" in out
    assert f"{peer.coef_[0]:.4f}"[:-1] in out and "mean deviance" in out
    assert_allclose(predict(cli).prediction, years * peer.predict(X), rtol=1e-5)
    assert_allclose(pusolve.load_model("m.json").predict(table), predict(cli).prediction)
    cli("check d.csv --coef m.json")
    cli("check d.csv --coef m.json --offset y", code=1)
    X.to_csv("d.csv", index=False)
    assert "lacks 'log_years'" in cli("predict m.json d.csv", code=2).err


def test_least_squares_takes_the_offset_from_the_target(cli, table):
    fit(cli, "y --offset log_years --alpha 3")
    peer = Ridge(3).fit(table[["a", "b"]], table.y - table.log_years)
    assert_allclose(predict(cli).prediction, peer.predict(table[["a", "b"]]) + table.log_years)


def test_a_loss_takes_its_number(cli, table):
    report = fit(cli, "y --loss quantile:0.8 --lam 0.01 --l1 1 --json").json
    peer = QuantileRegressor(quantile=0.8, alpha=0.01).fit(table[["a", "b"]], table.y)
    assert_allclose(report["coef"], peer.coef_, atol=1e-6)
    cli("check d.csv --coef m.json")


@pytest.mark.parametrize(("target", "flags"), [("kind", ""), ("up", "--loss logistic")])
def test_classes_are_fitted_predicted_and_checked(cli, table, target, flags):
    out = fit(cli, f"{target} {flags} --lam 0.1").out
    peer = LogisticRegression(C=10 / 150, tol=1e-10).fit(table[["a", "b"]], table[target])
    assert f"logistic regression of {target}" in out and ("multinomial" in out) == (not flags)
    chances = predict(cli, "--probability").filter(like="probability")
    assert_allclose(chances, peer.predict_proba(table[["a", "b"]])[:, -chances.shape[1] :], 1e-4)
    expected = peer.predict(table[["a", "b"]]).tolist()
    assert pusolve.load_model("m.json").predict(table).tolist() == expected
    assert [
        row["prediction"] for row in cli("predict m.json d.csv --json").json["rows"]
    ] == expected
    cli("check d.csv --coef m.json")
    cli("check d.csv --coef m.json --lam 1", code=1)


@pytest.mark.parametrize("flags", ["y --l1 1", "claims --loss poisson", "up --loss hinge"])
def test_the_rule_of_one_standard_error_penalises_more(cli, table, flags):
    least, wide = (
        fit(cli, f"{flags} --standardize --json --rule {x}").json for x in ("min", "1se")
    )
    assert wide["lam"] > least["lam"] and wide["error_method"] == "cross-validation"
    cli("check d.csv --coef m.json")


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (pusolve.LinearRegressor(lam=0.1), "y"),
        (pusolve.LinearRegressor(pusolve.Loss.huber(0.5), lam=0.1), "y"),
        (pusolve.LinearClassifier("squared", lam=0.1), "up"),
    ],
)
def test_an_estimators_file_is_predicted_and_checked(cli, table, model, target):
    pusolve.save_model(
        model.fit(table[["a", "b"]], table[target], offset=table.log_years), "m.json"
    )
    assert "--offset" in cli("predict m.json d.csv", code=2).err
    expected = model.predict(table[["a", "b"]], table.log_years)
    assert_allclose(predict(cli, "--offset log_years").prediction, expected)
    cli(f"check d.csv --coef m.json --target {target} --offset log_years")


@pytest.mark.parametrize("flags", ["claims --loss poisson --offset log_years", "kind"])
def test_a_folder_gives_the_model_that_its_file_does(cli, table, flags):
    table.assign(part=table.index % 2).to_parquet("parts", partition_cols=["part"], index=False)
    found = cli(f"fit parts --features a,b --target {flags} --lam 0.1 --json").json
    assert found["objective"] == pytest.approx(
        fit(cli, f"{flags} --lam 0.1 --json").json["objective"]
    )


def test_a_class_of_one_row_is_noted(cli, table):
    table.assign(kind=["top.", *table.kind[1:]]).to_csv("d.csv", index=False)
    assert "slip would: 'top.'" in fit(cli, "kind --lam 1").err


def test_of_many_coefficients_those_that_are_not_zero_are_printed(cli):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 30))).add_prefix("c")
    X.assign(y=5 * X.c29).to_csv("d.csv", index=False)
    lines = cli("fit d.csv --target y --l1 1 --lam 1").out.split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in lines] == ["(intercept)", "c29"]
    assert "5 more are not 0" in cli("fit d.csv --target y --lam 1").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("y --loss poisson", "'y' holds -"),
        ("claims --loss gamma", "--loss tweedie"),
        ("claims --loss binomial", "--weight"),
        ("y --loss logistic", "150 distinct"),
        ("claims --loss logistic", "Give --lam, or drop or merge"),
        ("y --loss quantile:2", "between 0 and 1"),
        ("y --loss poisson:2", "take a number"),
        ("y --loss poison", "Did you mean 'poisson'"),
        ("y --rule 1se --lam 1", "--rule"),
        ("kind --alpha 1", "--lam"),
        ("y --offset y", "cannot be the offset"),
    ],
)
def test_a_mistake_says_what_to_change(cli, table, flags, message):
    assert message in fit(cli, flags, code=2).err
