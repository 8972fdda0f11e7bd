"""Excel, Parquet, LIBSVM, NumPy and MATLAB files."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from pusolve import InputError
from pusolve.tables.files import contents


def test_excel_with_a_title_dates_and_a_sheet_of_notes(load, customers, encoded):
    dated = customers.assign(joined=pd.to_datetime(customers.joined), label=customers.label == 1)
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About": ["an export"]}).to_excel(book, sheet_name="Notes", index=False)
        dated.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Customers"
    data, notes = load(None, name="book.xlsx")
    assert_array_equal(data.X, encoded)
    assert_array_equal(data.y, dated.label)
    assert "read sheet 'Data'" in notes
    assert "dates: 'joined'" in notes


def test_a_strict_workbook(load, customers, encoded):
    customers.to_excel("usual.xlsx", index=False)
    with zipfile.ZipFile("usual.xlsx") as usual, zipfile.ZipFile("strict.xlsx", "w") as strict:
        for name in usual.namelist():
            xml = usual.read(name).decode()
            for part in ("spreadsheetml", "officeDocument"):
                old = f"http://schemas.openxmlformats.org/{part}/2006/"
                xml = xml.replace(old, f"http://purl.oclc.org/ooxml/{part}/")
            strict.writestr(name, xml)
    assert_array_equal(load(None, name="strict.xlsx")[0].X, encoded)


def test_two_possible_sheets_need_the_flag(load, customers):
    faulty = customers.astype({"age": object})
    faulty.loc[2, "age"] = "old"
    with pd.ExcelWriter("book.xlsx") as book:
        customers[:50].to_excel(book, sheet_name="2023", index=False)
        faulty.to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match=r"several sheets.*--sheet"):
        load(None, name="book.xlsx")
    assert load(None, "--label label --sheet 2023", "book.xlsx")[0].n_rows == 50
    with pytest.raises(InputError, match=r"row 4 \(data row 3\), column 'age': 'old'"):
        load(None, "--label label --sheet 2", "book.xlsx")


def test_parquet_with_typed_columns_and_an_index(load, customers, encoded):
    typed = customers.astype({"region": "category", "age": "Int64", "label": bool})
    typed.assign(joined=pd.to_datetime(typed.joined)).set_index("customer id").to_parquet("d.pq")
    data, notes = load(None, name="d.pq")
    assert_array_equal(data.X, encoded)
    assert "'customer id'" in notes


@pytest.mark.parametrize("index", [None, "__null_dask_index__", "time", ["time", "part"]])
@pytest.mark.parametrize("name", ["d.parquet", "folder"])
def test_a_stored_index_is_no_feature(load, customers, encoded, index, name):
    levels = [np.arange(120) % 7 / 2] * np.size(index)
    Path("folder").mkdir()
    for path in ("d.parquet", "folder/part.0"):
        customers.set_index(levels).rename_axis(index).to_parquet(path)
    assert_array_equal(np.asarray(load(None, name=name)[0].X), encoded)
    assert_array_equal(load(customers.set_index(levels).to_csv())[0].X, encoded)


def test_the_other_byte_order(load):
    np.savez("d.npz", X=np.eye(3, dtype=">f8"), label=np.array([1, 0, 0], ">i4"))
    assert load(None, name="d.npz")[0].y.tolist() == [True, False, False]


def test_a_no_data_code_in_a_sparse_file(load):
    with pytest.raises(InputError, match=r"line 2: -9999 is a code .* --numeric x3"):
        load("1 1:0.5\n0 2:1 3:-9999\n", "")
    assert load(None, "--numeric x3")[0].X.min() == -9999


def test_a_missing_extra_is_named(load, customers, monkeypatch):
    customers.to_parquet("d.parquet")
    monkeypatch.setattr(contents, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'pusolve\[parquet\]'"):
        load(None, name="d.parquet")


@pytest.mark.parametrize("name", ["d.npz", "d.mat", "v4.mat", "sparse.mat"])
def test_arrays(load, customers, encoded, name):
    # A counter in a matrix is a feature: whoever built the matrix meant it.
    X = np.c_[np.arange(len(encoded)), encoded]
    arrays = {"A": sparse.csc_array(X) if "sparse" in name else X, "s": customers.label.to_numpy()}
    if name.endswith("npz"):
        np.savez(name, **arrays)
    else:
        savemat(name, arrays, format="4" if "v4" in name else "5")
    data, _ = load(None, "--label s", name)
    assert_array_equal(data.X.toarray() if "sparse" in name else data.X, X)
    assert_array_equal(data.y, customers.label == 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"A": np.eye(3), "B": np.eye(3)}, "several matrices.*--variable"),
        ({"X": np.ones((2, 3))}, "X has 2 rows but y has 3. Transpose"),
        ({"X": np.array([{}, {}, {}])}, "Python objects"),
        ({"X": np.ones((3, 2, 2))}, "must be a matrix of real numbers"),
        ({"X": np.array([[1, 2], [3, np.nan], [5, 6]])}, "row 2, column 'x2'"),
    ],
)
def test_bad_arrays(load, arrays, message):
    np.savez("d.npz", y=np.arange(3.0), **arrays)
    with pytest.raises(InputError, match=message):
        load(None, "--target y", "d.npz")


@pytest.mark.parametrize("name", ["d.xlsx", "d.parquet", "d.npz", "d.mat"])
def test_a_file_cut_short(load, customers, encoded, name):
    customers.to_excel("d.xlsx")
    customers.to_parquet("d.parquet")
    np.savez("d.npz", X=encoded)
    savemat("d.mat", {"X": encoded})
    with pytest.raises(InputError, match="damaged or cut short"):
        load(Path(name).read_bytes()[:1500], name=name)


def test_libsvm(load):
    data, _ = load("# made up\r\n+1 1:0.5 3:2 # a note\r\n\r\n-1\r\n-1 qid:3 2:-1e1 \r\n", "")
    assert data.X.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0], [0, -10, 0]]
    assert data.y.tolist() == [True, False, False]


@pytest.mark.parametrize("above", ["# a remark, with a comma\n", "\n", "0\n"])
def test_libsvm_below_many_lines_without_features(load, above):
    data, _ = load(above * 3000 + "1 1:0.5 2:1\n0 2:3\n", "")
    assert data.X[-2:].toarray().tolist() == [[0.5, 1], [0, 3]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 2000000000:1", "past the limit of 20,000,000"),
        ("0 99999999999999999999999:1", "past the limit"),
        ("0 3:1 2:1", "indices must rise"),
        ("0 3:abc", "not a finite number"),
        ("0 3:nan", "not a finite number"),
        ("0 -3:1", "not of the form index:value"),
        ("yes 3:1", "the label 'yes'"),
    ],
)
def test_bad_libsvm_names_the_line(load, line, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        load(f"1 1:1\n0 2:1\n{line}\n", "")


def test_times_of_day_are_not_libsvm(load):
    data, _ = load("1\t10:30\t2.5\n0\t11:45\t3.5\n0\t12:00\t1\n", "--label x1")
    assert data.X[:, 1].tolist() == [2.5, 3.5, 1]
