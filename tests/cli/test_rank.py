"""`pusolve rank`, and how `predict` leaves the known positives out."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import pusolve
from pusolve.tables import sampling


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"customer id": str})


@pytest.fixture(autouse=True)
def saved(cli, customers):
    customers.to_csv("d.csv", index=False)


def test_it_lists_the_unlabeled_rows_as_the_ranker_scores_them(cli, customers, encoded):
    result = cli("rank d.csv --label label --prior 0.3 --keep age --save m.json --seed 3")
    peer = pusolve.PURanker(0.3, random_state=3).fit(encoded, customers.label)
    out = table(result.out)
    copied = ["customer id", "joined", "age", "label"]
    assert list(out) == ["rank", "row", *copied, "score", "probability"]
    assert sorted(out.row - 1) == list(customers.index[customers.label == 0])
    assert out[copied].equals(customers[copied].iloc[out.row - 1].reset_index(drop=True))
    assert out.score.is_monotonic_decreasing
    assert_allclose(out.score, peer.decision_function(encoded)[out.row - 1])
    assert_allclose(out.probability, peer.predict_proba(encoded)[out.row - 1, 1])
    assert f"{peer.held_out_auc_:.3f}, of known positives" in result.err
    assert f"about {round(0.3 * len(out))}, by the given prior" in result.err
    k = len(out) // 10
    assert f"{min(peer.recall_at(k), k / round(0.3 * len(out))):.0%} in the top {k}" in result.err
    again = table(cli("predict m.json d.csv --rank --probability --keep age").out)
    assert again.drop(columns="prediction").equals(out)


def test_the_report_finds_what_was_planted(cli):
    rng = np.random.default_rng(0)
    positive = rng.random(900) < 0.3
    rows = pd.DataFrame({"noise": rng.normal(size=900), "$x": rng.normal(5 * positive)})
    rows["soil"] = np.where(positive & (rng.random(900) < 0.9), "peat", "clay")
    rows["seen"] = positive & (rng.random(900) < 0.5)
    rows.to_csv("d.csv", index=False)
    hidden = np.flatnonzero(positive & ~rows.seen) + 1
    report = cli("rank d.csv --label seen --top 100 --plot p.svg --json").json
    found = np.isin([row["row"] for row in report["rows"]], hidden).sum()
    assert found >= 97
    assert report["n_hidden"] == pytest.approx(len(hidden), rel=0.2)
    assert report["recall_at"]["100"] == pytest.approx(found / len(hidden), abs=0.12)
    assert next(iter(report["importances"])) == "$x"
    assert abs(report["importances"]["noise"]["auc_lost"]) < 0.01
    for words in ("$x", "peat", "mean probability"):
        assert f"<!-- {words} -->" in Path("p.svg").read_text()


def test_noise_is_called_noise(cli):
    rng = np.random.default_rng(0)
    pd.DataFrame({"a": rng.random(600), "s": np.arange(600) % 2}).to_csv("d.csv", index=False)
    report = cli("rank d.csv --label s").err
    assert "hardly better than a random one" in report and "none beyond chance" in report
    assert "cannot be counted" in report and "recall" not in report


def test_a_column_that_is_only_memorised_does_not_matter(cli, customers):
    shop = np.random.default_rng(0).integers(50, size=120)
    customers.assign(shop=shop).to_csv("d.csv", index=False)
    lines = cli("rank d.csv --label label --categorical shop").err.splitlines()
    (line,) = [line for line in lines if line.startswith("columns that matter")]
    assert "usage" in line and "shop" not in line


def test_a_label_column_left_in_overlapping_files_is_pointed_out(cli, customers):
    customers[customers.label == 1].to_csv("p.csv", index=False)
    assert "as a label is: 'label'" in cli("rank --positives p.csv --unlabeled d.csv").err


def test_known_positives_in_an_overlapping_file_are_left_out(cli, customers):
    rows = customers.drop(columns="label").assign(usage=customers.usage / 3)
    known = rows[customers.label == 1]
    # A spreadsheet has rounded the numbers and dropped the identifiers' zeros.
    known.astype({"customer id": int}).iloc[:, ::-1].to_excel("p.xlsx", index=False)
    twin = known[:1].assign(**{"customer id": "0999"})
    pd.concat([rows, twin]).to_csv("u.csv", index=False)
    expected = {*rows["customer id"][customers.label == 0], "0999"}
    result = cli("rank --positives p.xlsx --unlabeled u.csv --save m.json")
    assert set(table(result.out)["customer id"]) == expected
    assert "1 more rows agree" in result.err

    result = cli("predict m.json u.csv --rank")
    assert len(table(result.out)) == 121
    assert "--positives FILE or --label COL leaves them out" in result.err
    line = "predict m.json u.csv --rank --positives p.xlsx"
    assert set(table(cli(line).out)["customer id"]) == expected
    assert set(table(cli(f"{line} --match age,balance").out)["customer id"]) == expected - {"0999"}
    known[["customer id"]].to_csv("ids.csv", index=False)
    by_id = cli("predict m.json u.csv --rank --positives ids.csv --match customer_id")
    assert set(table(by_id.out)["customer id"]) == expected
    assert len(table(cli("predict m.json d.csv --rank --label label").out)) == len(expected) - 1


def test_a_folder_is_ranked_as_the_file_is(cli, customers, monkeypatch):
    Path("folder").mkdir()
    for k in range(3):
        customers[40 * k : 40 * k + 40].to_parquet(f"folder/{k}.parquet", index=False)
    whole, streamed = (table(cli(f"rank {x} --label label").out) for x in ("d.csv", "folder"))
    assert_array_equal(streamed["customer id"], whole["customer id"])
    assert_allclose(streamed.probability, whole.probability)
    monkeypatch.setattr(sampling, "ROWS", 40)
    monkeypatch.setattr(sampling, "_FEWEST", 40)
    result = cli("rank folder --label label")
    assert len(table(result.out)) == len(whole)
    assert "random rows were fitted" in result.err


def test_libsvm_on_standard_input(cli, customers, encoded, monkeypatch):
    dump_svmlight_file(encoded, customers.label, "d.svm", zero_based=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("d.svm").read_bytes())))
    report = cli("rank - --json --plot p.png").json
    assert [row["label"] for row in report["rows"]] == [0] * (customers.label == 0).sum()
    assert next(iter(report["importances"])) == "x3"


def test_hashed_libsvm_indices_cost_nothing(cli):
    for name, index in [("narrow", 2), ("wide", 15_000_000)]:
        lines = [f"{i % 2} 1:{i % 2 + i / 9} {index}:{i % 3}\n" for i in range(30)]
        Path(name).write_text("".join(lines))
        ranking = table(cli(f"rank {name} --save m.json").out)
    assert ranking.equals(table(cli("rank narrow").out))
    assert Path("m.json").stat().st_size < 100_000
    assert_allclose(table(cli("predict m.json wide --rank").out).score, ranking.score)
    scores = pusolve.load_model("m.json").decision_function(load_svmlight_file("wide")[0])
    assert_allclose(scores[ranking.row - 1], ranking.score)


def test_blanks_that_are_the_only_signal(cli):
    rng = np.random.default_rng(0)
    positive = rng.random(400) < 0.4
    rows = pd.DataFrame({"test": np.where(positive, np.nan, rng.random(400))})
    rows.assign(s=positive & (np.arange(400) % 2 > 0)).to_csv("d.csv", index=False)
    out = table(cli("rank d.csv --label s --missing indicate --top 50 --plot p.png").out)
    assert positive[out.row - 1].all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rank d.csv", "Say what to learn"),
        ("rank d.csv --label label --save d.csv", "would destroy d.csv"),
        ("rank d.csv --label label -o r.csv --save r.csv", "would destroy r.csv"),
        ("rank d.csv --label label -o r.json", "Cannot write scores as .json"),
        ("rank d.csv --label label --match age", "Give that too"),
        ("rank d.csv --label label --keep agee --save m.json", "Did you mean 'age'"),
        ("rank d.csv --label joined --positive 2024-01-01", "at least 2 known positives"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(cli, line, message):
    assert message in cli(line, code=2).err
    assert [path.name for path in Path().iterdir()] == ["d.csv"]


def test_sloths_go_from_file_to_ranked_sites(cli, data_dir):
    sites = data_dir / "bradypus.csv"
    assert cli("rank --label presence -o r.csv --json", sites).json["held_out_auc"] > 0.85
    ranked, rows = pd.read_csv("r.csv"), pd.read_csv(sites)
    assert sorted(ranked.row) == list(np.flatnonzero(rows.presence == 0) + 1)
    # The sloth lives in warm lowland forest, as its sightings show.
    best, rest = rows.iloc[ranked.row[:50] - 1], rows.iloc[ranked.row[50:] - 1]
    assert best.tmn6190_ann.mean() > rest.tmn6190_ann.mean() + 30


@pytest.mark.parametrize(("width", "shift"), [(4, 4.0), (12, 1.2)])
def test_columns_that_stand_in_for_each_other_are_named_together(cli, width, shift):
    rng = np.random.default_rng(0)
    positive = rng.random(500) < 0.3
    rows = pd.DataFrame(rng.normal(size=(500, width)) + shift * positive[:, None]).add_prefix("c")
    rows = rows.assign(noise=rng.normal(size=500), s=positive & (rng.random(500) < 0.5))
    rows.to_csv("d.csv", index=False)
    report = cli("rank d.csv --label s --json").json
    named = {name for group in report["columns_that_matter"] for name in group["columns"]}
    assert "noise" not in named and len(named) >= 0.75 * width
    low, high = report["n_hidden_interval"]
    assert low == 0 and 1 <= high / np.sum(positive & ~rows.s) < 2


def test_a_category_and_its_code_are_named_together(cli, customers):
    band = pd.qcut(customers.usage, 4, labels=list("wxyz"))
    customers.assign(band=band).to_csv("d.csv", index=False)
    report = cli("rank d.csv --label label").err
    assert "usage + band" in report or "band + usage" in report
    assert "at most" in report


@pytest.mark.parametrize("command", ["rank --save", "fit --prior 0.3 --lam 1 -o"])
def test_predict_notes_a_column_in_other_units(cli, customers, command):
    cli(f"{command} m.json d.csv --label label")
    assert "far outside" not in cli("predict m.json d.csv").err
    customers.assign(age=customers.age * 12).to_csv("d.csv", index=False)
    assert "far outside the training data: 'age'" in cli("predict m.json d.csv").err
