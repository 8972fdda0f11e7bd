"""Copied columns arrive in Parquet and Excel output as what they were."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet


@pytest.fixture(autouse=True)
def model(cli):
    Path("d.csv").write_text("a,y\n0,1\n1,3\n2,4\n")
    cli("fit d.csv --target y --lam 0.1 -o m.json")


TYPED = {
    "shape": pa.array([b"\x01\xff", None]),
    "day": pa.array([date(2020, 1, 31), None]),
    "seen": pa.array([datetime(2020, 1, 31, 12), None], pa.timestamp("ms", "Europe/Oslo")),
    "price": pa.array([Decimal("1.10"), None]),
    "ticket": pa.array([2**62 + 1, None]),
    "small": pa.array([1, None], pa.int8()),
    "flag": pa.array([True, None]),
    "tags": pa.array([[1, 2], None]),
    "place": pa.array([{"x": 1.5}, None]),
}


def test_parquet_keeps_every_type(cli):
    parquet.write_table(pa.table({"a": [1.0, 2], **TYPED}), "d.parquet")
    for name in ("o.parquet", "o.csv", "o.xlsx"):
        cli(f"predict m.json d.parquet -o {name}")
    before, after = (parquet.read_table(x, columns=list(TYPED)) for x in ("d.parquet", "o.parquet"))
    assert after.equals(before)
    row = next(openpyxl.load_workbook("o.xlsx").active.iter_rows(min_row=2, values_only=True))
    assert row[2:8] == (datetime(2020, 1, 31), row[3], 1.1, str(2**62 + 1), 1, True)
    assert cli("predict m.json d.parquet --json").json["rows"][0]["day"] == "2020-01-31"


@pytest.mark.parametrize("flags", ["", "--rank"])
def test_a_folder_whose_types_vary(cli, flags):
    Path("folder").mkdir()
    many = pa.array([f"k{i}" for i in range(300)]).dictionary_encode()[299:]
    first = {"a": [2], "n": [1], "code": [7], "rare": [None], "own": [b"x"]}
    first["kind"] = pa.array(["k0"], pa.dictionary(pa.int8(), pa.string()))
    second = {"a": [1.5], "n": [2.5], "code": ["X1"], "rare": [date(2020, 1, 31)], "kind": many}
    for name, columns in enumerate([first, second]):
        parquet.write_table(pa.table(columns), f"folder/{name}.parquet")
    cli(f"predict m.json folder -o o.parquet {flags}")
    assert parquet.read_table("o.parquet", columns=list(first)[1:]).to_pydict() == {
        "n": [1, 2.5],
        "code": ["7", "X1"],
        "rare": [None, date(2020, 1, 31)],
        "kind": ["k0", "k299"],
        "own": [b"x", None],
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["692", "-1,5", "NA"], [692, -1.5, "NA"]),
        (["007", "123"], None),
        (["1,1", "1,10"], None),
        (["2E2", "100"], None),
        (["1234567890123456", "1"], None),
        (["=1+1", "#N/A", "-2+3"], None),
        (["a\uffffb"], ["a\\uffffb"]),
    ],
)
def test_excel_holds_numbers_as_numbers_and_codes_as_text(cli, cells, expected):
    Path("new.csv").write_text("a;extra\n" + "".join(f"0,5;{x}\n" for x in cells), "utf-8")
    cli("predict m.json new.csv -o o.xlsx")
    column = openpyxl.load_workbook("o.xlsx").active["B"][1:]
    assert [cell.value for cell in column] == (expected or cells)
    assert {cell.data_type for cell in column} <= {"n", "s"}


def test_excel_loses_neither_infinity_nor_long_text(cli):
    parquet.write_table(pa.table({"a": [1.0], "ratio": [float("-inf")]}), "d.parquet")
    cli("predict m.json d.parquet -o o.xlsx")
    Path("new.csv").write_text(f"a,remark\n1,{'x' * 32_768}\n")
    assert "'remark' holds a text of 32,768" in cli("predict m.json new.csv -o o.xlsx", code=2).err
    assert openpyxl.load_workbook("o.xlsx").active["B2"].value == "-inf"
