"""Every record is scored or reported, with the values that it has, and no input is replaced."""

import csv
import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import pusolve

PU = "--prior 0.3 --lam 0.1 --loss squared"


def table(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


@pytest.fixture
def line(cli):
    """m.json is y = a + b."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    rows.eval("y = a + b").to_csv("d.csv", index=False)
    cli("fit d.csv --target y --lam 1e-12 -o m.json")
    return rows


@pytest.fixture
def ranked(cli):
    """The rows of u.csv that a ranking keeps, given the positives."""

    def run(unlabeled, positives, flags=""):
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.normal(size=(20, 1)), columns=["a"])
        pusolve.save_model(pusolve.PUClassifier(0.3, lam=1).fit(X, X.a > 0), "m.json")
        Path("u.csv").write_text(unlabeled.replace(" ", "\n"))
        Path("p.csv").write_text(positives.replace(" ", "\n"))
        return sorted(table(cli(f"predict m.json u.csv --rank --positives p.csv {flags}")).row)

    return run


@pytest.mark.parametrize(
    ("unlabeled", "positives", "flags", "rows"),
    [
        ("a 1 1 2", "a 1", "", [1, 2, 3]),
        ("a 1 1 2", "a 1", "--match *", [3]),
        ("id,a 1,1 2,1 3,2", "id,a 1,1 2,2", "", [1, 2, 3]),  # Each file counts its own rows.
        ("id,a 1,1 2,1 3,2", "id,a 2,1", "", [1, 3]),
        ("id,a ,1 x,1", "id,a ,1", "", [1, 2]),
        ("id,a aB,1 Ab,1", "id Ab", "", [1]),
        ("id,a 07,1 7,1 8,1", "id 7", "", [1, 3]),
        ("id,a 07,1 08,1", "id 7.0", "", [2]),
        ("id,a p,1 q,1 r,1", "q r", "", [1]),
    ],
)
def test_only_a_row_that_is_surely_known_is_left_out(ranked, unlabeled, positives, flags, rows):
    assert ranked(unlabeled, positives, flags) == rows


@pytest.mark.parametrize("form", ["headed", "bare", "with a date", "counter", "folder"])
def test_positives_may_be_identifiers_alone(cli, customers, form):
    rows, source = customers.drop(columns="label"), "u.csv"
    if form == "counter":
        rows = rows.drop(columns="customer id").assign(q7=range(120)).iloc[:, ::-1]
    known = rows[customers.label == 1].iloc[:, : 1 + (form == "with a date")]
    known = pd.concat([known, known[:1].replace(known.iloc[0, 0], 777)])
    known.to_csv("p.csv", index=False, header=form != "bare")
    rows.to_csv("u.csv", index=False)
    customers.to_csv("d.csv", index=False)
    if form == "folder":
        rows.to_parquet(source := "u", partition_cols=["region"], index=False)
    found = cli(f"fit --positives p.csv --unlabeled {source} {PU} --json -o m.json")
    expected = cli(f"fit d.csv --label label {PU} --json").json["objective"]
    assert found.json["objective"] == pytest.approx(expected)
    assert "lacks 1 of them: '777'" in found.err
    out = table(cli(f"predict m.json {source} --rank --positives p.csv"))
    assert len(out) == (customers.label == 0).sum()


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_empty_records_are_counted_and_reported(cli, line, name):
    new = pd.DataFrame({"a": [None, 2, None, 4], "b": [None, 0, None, 0]})
    new.to_csv(name, index=False) if name == "new.csv" else new.to_excel(name, index=False)
    result = cli(f"predict m.json {name}")
    assert table(result).row.tolist() == [2, 4]
    assert_allclose(table(result).prediction, [2, 4])
    assert "left out 2 empty record(s)" in result.err


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_a_row_that_is_called_dropped_is_not_ranked(cli, customers, missing):
    Path("d.csv").write_text(customers.to_csv(index=False) + "end,,30,1,1,North,\n")
    result = cli(f"rank d.csv --label label --missing {missing}")
    assert "dropped 1 of 121 rows" in result.err
    assert len(table(result)) == (customers.label == 0).sum()


def test_a_label_keeps_its_case_beside_its_twins(cli):
    genes = pd.DataFrame({"a": np.arange(30) % 7, "gene": ["AA", "Aa", "aa"] * 10})
    genes.to_csv("d.csv", index=False)
    assert (
        cli(f"fit d.csv --label gene --positive aa {PU} -o m.json --json").json["n_positive"] == 10
    )
    assert set(table(cli("predict m.json d.csv --rank")).gene) == {"AA", "Aa"}
    assert set(table(cli("predict m.json d.csv --rank --positive Aa")).gene) == {"AA", "aa"}


def test_no_data_codes_in_scoring_and_in_the_target(cli, line):
    Path("new.csv").write_text("a,b\n-9999,0\n")
    assert "a code for no data" in cli("predict m.json new.csv", code=2).err
    assert_allclose(table(cli("predict m.json new.csv --numeric a")).prediction, -9999)
    assert_allclose(table(cli("predict m.json new.csv --missing impute")).prediction, line.a.mean())
    Path("d.csv").write_text(Path("d.csv").read_text() + "1,1,-9999\n")
    flags = "fit d.csv --target y --lam 1e-12 --missing drop --json"
    assert cli(flags).json["coef"] == pytest.approx([1, 1])
    assert cli(f"{flags} --numeric y").json["n_rows"] == 41


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("width", [3, 1200])
def test_the_first_libsvm_index_is_shown_or_given(cli, first, width):
    X = np.random.default_rng(0).normal(size=(5, width))
    model = pusolve.RidgeRegressor().fit(X, X[:, 1])
    pusolve.save_model(model, "m.json")
    for flag in ("", f"--first-index {first}"):
        dump_svmlight_file(X, np.zeros(5), "new.svm", zero_based=not first)
        if flag:
            assert "--first-index" in cli("predict m.json new.svm", code=2).err
        assert_allclose(table(cli(f"predict m.json new.svm {flag}")).prediction, model.predict(X))
        X[:, [0, -1]] = 0


def test_libsvm_files_that_count_differently_are_asked_about(cli):
    Path("one").write_text("1 1:1 2:2\n0 1:3 2:1\n")
    Path("zero").write_text("1 0:1 1:2\n0 0:3 1:1\n")
    for train, test in [("one", "zero"), ("zero", "one")]:
        cli(f"fit {train} {PU} -o m.json")
        assert "--first-index" in cli(f"predict m.json {test}", code=2).err
        given = cli(f"predict m.json {test} --first-index {int(test == 'one')}")
        assert given.out == cli(f"predict m.json {train}").out
        assert "--first-index" in cli(f"fit --positives {train} --unlabeled {test}", code=2).err


def test_linked_folders_are_read_once_and_never_written_over(cli, line):
    for name in ("data", "elsewhere"):
        Path(name).mkdir()
        line.to_parquet(f"{name}/part.pq")
    line.to_parquet("lone")
    for link, target in [("more", "../elsewhere"), ("loop", "."), ("lone", "../lone")]:
        Path("data", link).symlink_to(target)
    assert len(table(cli("predict m.json data"))) == 120
    os.link("data/part.pq", "twin.csv")
    for name in ("data/part.pq", "elsewhere/part.pq", "lone", "twin.csv"):
        assert "would destroy" in cli(f"predict m.json data -o {name}", code=2).err
    assert "part of the data" in cli("predict m.json data -o elsewhere/new.pq", code=2).err
    Path("lone").unlink()
    assert "leads nowhere" in cli("predict m.json data", code=2).err


def test_redirected_input_is_not_written_over(cli, line, monkeypatch):
    with open("d.csv") as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert "destroy standard input" in cli("predict m.json - -o d.csv", code=2).err


@pytest.mark.parametrize("name", ["o.csv", "o.tsv"])
def test_no_list_separator_makes_a_formula(cli, line, name):
    texts = [f"x{mark}{start}A1" for mark in ",;\t|\n" for start in ("=", "+", "-", "@", '"=')]
    pd.DataFrame({"a": 1, "b": 1, "x;=y": [*texts, "51.5,-0.1;-2"]}).to_parquet("new.parquet")
    cli(f"predict m.json new.parquet -o {name}")
    for mark in ",;\t|":
        with open(name, newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=mark) for cell in row]
        assert not [x for x in cells if x.startswith(("=", "+", "-A", "@"))]
    assert "51.5,-0.1;-2" in Path(name).read_text()


@pytest.fixture
def notes():
    """A positive is known by a word, or by being recent."""
    rng, n = np.random.default_rng(0), 240
    word, late = rng.random((2, n)) < 0.2
    words = [f"secret{i}" for i in range(700)]
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 90, n) + 200 * late, "D")
    rows = pd.DataFrame({"day": day.strftime("%d/%m/%Y"), "soil": rng.choice(["a b", "c"], n)})
    rows["note"] = [" ".join([*rng.choice(words, 9), *["membrane"] * 3 * int(x)]) for x in word]
    return rows, word | late, (word | late) & (np.arange(n) % 3 > 0)


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
def test_text_and_dates_are_features_from_a_file_and_from_a_frame(cli, notes):
    rows, truth, known = notes
    rows.assign(s=known).to_csv("d.csv", index=False)
    out = table(cli("rank d.csv --label s --features day,soil,note --save m.json --plot p.svg"))
    assert truth[out.row[: (truth & ~known).sum()] - 1].mean() > 0.8
    assert "secret" not in Path("m.json").read_text()
    assert "day (days from the mean)" in Path("p.svg").read_text()
    ranker = pusolve.PURanker().fit(rows, known)
    pusolve.save_model(ranker, "own.json")
    for model in (ranker, pusolve.load_model("m.json"), pusolve.load_model("own.json")):
        assert_allclose(model.decision_function(rows.iloc[out.row - 1, ::-1]), out.score, atol=1e-9)


@pytest.mark.slow
def test_raw_swissprot_records_are_ranked(data_dir, cli):
    rows = []
    for part in "PQN":
        with zipfile.ZipFile(data_dir / "swissprot" / f"{part}.zip") as archive:
            files = [name for name in archive.namelist() if not name.endswith("/")]
            rows += [(part, archive.read(name).decode("latin-1")) for name in files]
    pd.DataFrame(rows, columns=["part", "record"]).to_csv("d.csv", index=False)
    out = table(cli("rank d.csv --label part --positive P --features record"))
    assert roc_auc_score(out.part == "Q", out.score) > 0.975


def test_text_in_a_folder(cli, notes):
    rows, _, known = notes
    rows.assign(s=known).to_parquet("d", partition_cols=["soil"], index=False)
    assert len(table(cli("rank d --label s --features note"))) == (~known).sum()
    assert "use rank" in cli(f"fit d --label s --features note {PU}", code=2).err


def test_dates_keep_the_order_of_the_training_file(cli):
    Path("d.csv").write_text("day,y\n01/02/2024,0\n03/02/2024,2\n")
    flags = "fit d.csv --target y --features day --lam 1e-12 -o m.json"
    assert "--date-order" in cli(flags, code=2).err
    cli(f"{flags} --date-order dmy")
    Path("new.csv").write_text("day\n02/03/2024\n")
    assert_allclose(table(cli("predict m.json new.csv")).prediction, 30)
    assert_allclose(table(cli("predict m.json new.csv --date-order mdy")).prediction, 2)


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
def test_a_pipeline_with_a_frame_encoder_is_saved(cli, notes):
    rows, truth, _ = notes
    rows.loc[3, ["day", "soil", "note"]] = None
    steps = pusolve.FrameEncoder("indicate"), pusolve.RidgeRegressor()
    pipeline = make_pipeline(*steps).fit(rows, truth)
    pusolve.save_model(pipeline, "m.json")
    assert_allclose(pusolve.load_model("m.json").predict(rows), pipeline.predict(rows))
