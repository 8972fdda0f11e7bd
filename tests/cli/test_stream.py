"""A folder of Parquet files gives what the same rows in one file do."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pusolve.tables import sampling
from pusolve.tables.files import parquet

PU = "--label label --prior 0.3 --lam 0.5"


@pytest.fixture
def rows(cli, customers):
    """Write d.csv, and a folder whose uneven files are sorted by class and by category."""
    rows = customers.sort_values(["label", "region"], ignore_index=True)
    rows.to_csv("d.csv", index=False)
    Path("folder").mkdir()
    Path("folder/_SUCCESS").touch()
    for number, (start, stop) in zip(
        [1, 2, 3, 10], [(0, 3), (3, 3), (3, 70), (70, 120)], strict=True
    ):
        part = rows[start:stop].iloc[:, :: -1 if number == 10 else 1]
        part.to_parquet(f"folder/part.{number}.parquet", index=False, row_group_size=25)
    return rows


@pytest.mark.parametrize(
    "flags",
    [
        f"{PU} --standardize",
        f"{PU} --loss logistic --weight age --sampling one-sample",
        "--target usage --alpha 3",
        "--target usage --standardize",
        "--label label --prior 0.3 --lam 0.1 --basis gaussian --loss squared",
    ],
)
def test_fit_matches_the_file(cli, rows, flags):
    streamed, whole = (cli(f"fit {data} {flags} --json").json for data in ("folder", "d.csv"))
    assert streamed["status"] == "optimal"
    assert "Dask" in streamed["solver_notes"][0]
    assert streamed["feature_names"] == whole["feature_names"]
    assert streamed["objective"] == pytest.approx(whole["objective"], rel=1e-7)


def test_predict_matches_the_file(cli, rows, monkeypatch):
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 100)
    cli(f"fit d.csv {PU} -o m.json")
    for flags in ("", "--rank", "--top 7"):
        assert cli(f"predict m.json folder {flags}").out == cli(f"predict m.json d.csv {flags}").out


def test_choices_come_from_a_stated_sample(cli, rows, monkeypatch):
    monkeypatch.setattr(sampling, "ROWS", 40)
    monkeypatch.setattr(sampling, "_FEWEST", 40)
    result = cli("fit folder --label label --standardize --loss squared")
    assert "random rows gave the choices and the error; all were fitted" in result.out


def test_a_bad_cell_is_located_in_its_file(cli, rows, monkeypatch):
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 100)
    cli(f"fit d.csv {PU} -o m.json")
    rows.loc[40, "usage"] = np.nan
    rows[3:70].to_parquet("folder/part.3.parquet", index=False, row_group_size=25)
    Path("s.csv").write_text("earlier")
    for line in (f"fit folder {PU}", "predict m.json folder -o s.csv"):
        assert "part.3.parquet, row 38, column 'usage'" in cli(line, code=2).err
    assert Path("s.csv").read_text() == "earlier"
    rows.to_csv("d.csv", index=False)
    streamed, whole = (
        cli(f"fit {data} {PU} --loss squared --missing drop --json").json
        for data in ("folder", "d.csv")
    )
    assert streamed["n_dropped"] == 1
    assert_allclose(streamed["coef"], whole["coef"], rtol=1e-6)


def test_columns_in_folder_names_and_positives_in_a_csv(cli, rows):
    flags = "--prior 0.3 --lam 0.5 --loss squared --json"
    expected = cli(f"fit d.csv --label label {flags}").json["objective"]
    rows.to_parquet("hive", partition_cols=["region", "label"])
    assert cli(f"fit hive --label label {flags}").json["objective"] == pytest.approx(expected)
    plain = rows.drop(columns="label")
    plain[rows.label == 1].to_csv("p.csv", index=False)
    plain[rows.label == 0].to_parquet("u", partition_cols=["region"], index=False)
    found = cli(f"fit --positives p.csv --unlabeled u {flags}").json["objective"]
    assert found == pytest.approx(expected)


def test_on_a_cluster(cli, rows):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster:
        address = f"--scheduler {cluster.scheduler_address}"
        cli(f"fit folder {PU} --loss squared -o m.json {address}")
        cli(f"predict m.json folder -o s.parquet {address}")
        assert cluster.scheduler.n_tasks > 0
    cli(f"fit d.csv {PU} --loss squared -o whole.json")
    cli("predict whole.json d.csv -o whole.parquet")
    assert_allclose(*(pd.read_parquet(x).score for x in ("s.parquet", "whole.parquet")), atol=1e-6)


def test_folders_that_cannot_be_used(cli, rows):
    Path("empty").mkdir()
    assert "holds no Parquet file" in cli(f"fit empty {PU}", code=2).err
    assert "Only rank, fit and predict" in cli(f"export folder {PU} -o p.npz", code=2).err
    Path("folder/part.4.parquet").write_bytes(b"PAR1")
    assert "part.4.parquet cannot be read" in cli(f"fit folder {PU}", code=2).err
