"""`pusolve predict`, saved models, and the safety of what is written."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_svmlight_file

from pusolve import InputError, PusolveWarning, load_model
from pusolve.reference.formats.atomic import replacing


def table(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.fixture
def scores(cli, customers, encoded):
    """Fit m.json to d.csv, and return the scores that its coefficients give."""
    customers.to_csv("d.csv", index=False)
    cli("fit d.csv --label label --prior 0.3 --lam 0.5 --standardize -o m.json")
    model = json.loads(Path("m.json").read_text())
    return pytest.approx(encoded @ model["coef"] + model["intercept"], abs=1e-12)


def test_identifiers_are_kept_and_features_matched_by_name(cli, customers, scores):
    other = customers.assign(region=customers.region.str.lower(), score=1).iloc[:, ::-1]
    other.rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    out = table(cli("predict m.json new.csv --keep age").out, dtype={"CUSTOMER ID": str})
    copied = ["input_SCORE", "LABEL", "AGE", "JOINED", "CUSTOMER ID"]
    assert list(out) == ["row", *copied, "score", "prediction"]
    assert list(out["CUSTOMER ID"]) == list(customers["customer id"])
    assert out.score.to_numpy() == scores
    assert_array_equal(out.prediction, out.score > 0)


@pytest.mark.parametrize("name", ["s.tsv", "s.csv.gz", "s.xlsx", "s.parquet"])
def test_output_formats(cli, scores, name):
    assert cli(f"predict m.json d.csv -o {name} --json").json["n_written"] == 120
    readers = {"s.tsv": pd.read_table, "s.xlsx": pd.read_excel, "s.parquet": pd.read_parquet}
    assert readers.get(name, pd.read_csv)(name).score.to_numpy() == scores


def test_ranking_lists_the_likeliest_hidden_positives(cli, customers, scores):
    customers.assign(label=customers.label.map({1: "yes", 0: "no"})).to_csv("d.csv", index=False)
    result = cli("predict m.json d.csv --top 5 --json")
    hidden = pd.Series(scores.expected)[customers.label == 0].nlargest(5)
    assert [(x["rank"], x["row"]) for x in result.json["rows"]] == list(
        enumerate(hidden.index + 1, 1)
    )
    assert f"leaves out the {customers.label.sum()} rows" in result.err


def test_probabilities_and_thresholds(cli, scores):
    assert "--loss logistic" in cli("predict m.json d.csv --probability", code=2).err
    out = table(cli("predict m.json d.csv --threshold -0.5").out)
    assert_array_equal(out.prediction, out.score > -0.5)
    cli("fit d.csv --label label --prior 0.3 --lam 0.5 --standardize --loss logistic -o m.json")
    out = table(cli("predict m.json d.csv --probability --threshold 0.3").out)
    assert_allclose(out.probability, 1 / (1 + np.exp(-out.score)))
    assert_array_equal(out.prediction, out.probability > 0.3)
    assert 0 < out.prediction.sum() < 120
    assert "from 0 to 1" in cli("predict m.json d.csv --probability --threshold 30", code=2).err


def test_missing_cells_and_new_categories(cli, customers, scores):
    new = customers[:3].assign(age=[30, None, 30], region=["North", "North", "East"])
    new.to_csv("new.csv", index=False)
    assert "line 3 (data row 2), column 'age'" in cli("predict m.json new.csv", code=2).err
    dropped = cli("predict m.json new.csv --missing drop")
    assert list(table(dropped.out).row) == [1, 3]
    assert "'East' in line 4" in dropped.err
    model = load_model("m.json")
    X = np.c_[
        [30, customers.age.mean(), 30], new[["balance", "usage"]], [1, 1, 0], np.zeros((3, 2))
    ]
    imputed = table(cli("predict m.json new.csv --missing impute").out)
    assert_allclose(imputed.score, X @ model.coef + model.intercept)
    new.drop(columns="usage").to_csv("new.csv")
    assert "lacks the feature column(s) 'usage'" in cli("predict m.json new.csv", code=2).err


@pytest.mark.parametrize("basis", ["linear", "gaussian"])
def test_python_gives_the_commands_scores(cli, customers, encoded, basis):
    customers.to_csv("d.csv", index=False)
    cli(f"fit d.csv --label label --prior 0.3 --lam 0.01 --basis {basis} -o m.json")
    expected = [row["score"] for row in cli("predict m.json d.csv --json").json["rows"]]
    model, before = load_model(Path("m.json")), customers.copy()
    raw = customers[["age", "balance", "usage", "region"]]
    for X in (customers, pl.from_pandas(customers), raw.to_numpy(), raw.values.tolist(), encoded):
        assert_array_equal(model.decision_function(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(raw), np.array(expected) > 0)
    assert customers.equals(before)
    with pytest.warns(PusolveWarning, match="'East'"):
        model.predict(raw.assign(region="East"))
    with pytest.raises(InputError, match="the 4 columns 'age'"):
        model.predict(encoded[:, :5])
    with pytest.raises(InputError, match="row 1, column 'age'"):
        model.predict(raw.assign(age=np.nan))


@pytest.mark.parametrize("basis", ["linear", "gaussian"])
def test_libsvm_test_files_may_be_narrower_or_wider(cli, basis):
    lines = [f"{(-1) ** i} 1:{i % 2 + i / 10} {2 + i % 3}:1\n" for i in range(20)]
    Path("train").write_text("".join(lines))
    cli(f"fit train --prior 0.4 --lam 0.1 --basis {basis} -o m.json")
    expected = load_model("m.json").decision_function([[2, 1, 0, 0]])
    for line, noted in [("1 1:2 2:1", False), ("1:2 2:1", False), ("-1 0:5 1:2 2:1 9:3", True)]:
        Path("test").write_text(line)
        result = cli("predict m.json test")
        assert_allclose(table(result.out).score, expected)
        assert ("outside the training file's range" in result.err) == noted


@pytest.mark.parametrize("flags", ["", "--basis gaussian"])
def test_empty_libsvm_columns_change_nothing(cli, flags):
    for name, index in [("narrow", 2), ("wide", 150_000)]:
        Path(name).write_text(
            "".join(f"{i % 2} 1:{i % 2 + i / 9} {index}:{i % 3}\n" for i in range(20))
        )
        cli(f"fit {name} --prior 0.4 --lam 0.1 --standardize {flags} -o {name}.json")
    narrow, wide = (table(cli(f"predict {x}.json {x}").out).score for x in ("narrow", "wide"))
    assert_allclose(wide, narrow)


def test_one_column_with_decimal_commas(cli):
    Path("d.csv").write_text("x,y\n0,1\n1,3\n2,5\n3,7\n")
    Path("new.csv").write_text("X\n1,5\n2,25\n")
    cli("fit d.csv --target y --alpha 5 -o m.json")
    assert_allclose(table(cli("predict m.json new.csv").out).prediction, [4, 4.75])


def test_a1a(cli, data_dir):
    cli("fit --prior 0.1 --lam 0.1 --loss logistic -o m.json", data_dir / "binary/a1a")
    out = table(cli("predict m.json", data_dir / "binary/a1a.t").out)
    X, y = load_svmlight_file(data_dir / "binary/a1a.t", n_features=123)
    model = load_model("m.json")
    assert_array_equal(out.label, y)
    assert_allclose(out.score, X[:, :119] @ model.coef + model.intercept)


@pytest.mark.parametrize("name", ["new.xlsx", "new.parquet"])
def test_whole_identifiers_stay_whole_beside_a_blank(cli, customers, scores, name):
    new = customers[:2].assign(ticket=pd.array([123456789012345, None]))
    new.to_excel(name) if name.endswith("xlsx") else new.to_parquet(name)
    assert ",123456789012345," in cli(f"predict m.json {name}").out
    rows = cli(f"predict m.json {name} --json").json["rows"]
    assert [row["ticket"] for row in rows] == [123456789012345, None]


def test_swapped_arguments(cli, scores):
    assert "the model comes first" in cli("predict d.csv m.json", code=2).err


def test_text_stays_text(cli, customers, scores):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-2.5", "\x1b[31mred"]
    customers[:6].assign(**{"=name": cells}).to_csv("new.csv", index=False)
    out = table(cli("predict m.json new.csv").out)
    assert list(out["'=name"]) == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd|x", "-2.5", "\\x1b[31mred"]
    cli("predict m.json new.csv -o s.xlsx")
    column = openpyxl.load_workbook("s.xlsx").active["E"]
    assert [(cell.value, cell.data_type) for cell in column[:2]] == [("=name", "s"), ("=1+1", "s")]
    customers.rename(columns={"age": "\x1b[2Jage"}).to_csv("d.csv", index=False)
    assert "\n\\x1b[2Jage" in cli("fit d.csv --target usage --lam 1").out


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("earlier")
    target.chmod(0o640)
    with pytest.raises(InputError, match="No space"), replacing(target) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert target.read_text() == "earlier"
    (tmp_path / "link").symlink_to(target)
    with replacing(tmp_path / "link") as scratch:
        scratch.write_text("later")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("later", 0o640)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "out.csv"]
