"""A table as people save it gives the matrix of the clean one, or a message with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pusolve import InputError
from pusolve.tables import table
from pusolve.tables.cells import number
from pusolve.tables.files import contents, delimited
from pusolve.tables.files.read import File


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def grouped(frame, thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return frame.assign(balance=[f"{x:,.2f}".translate(marks) for x in frame.balance])


def labelled(frame, positive, other):
    return text(frame.assign(label=frame.label.map({1: positive, 0: other})))


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.csv", data)
    return buffer.getvalue()


FORMS = {
    "clean": text,
    "tabs": lambda f: text(f, sep="\t"),
    "pipes": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" "),
    "decimal comma": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal comma": lambda f: text(f, decimal=","),
    "thousands commas": lambda f: text(grouped(f, ",", ".")),
    "thousands points": lambda f: text(grouped(f, ".", ","), sep=";", decimal=","),
    "thousands spaces": lambda f: text(grouped(f, "\u202f", ","), sep=";", decimal=","),
    "thousands apostrophes": lambda f: text(grouped(f, "’", "."), sep=";"),
    "byte-order mark": lambda f: text(f).encode("utf-8-sig"),
    "UTF-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "UTF-16 unmarked": lambda f: text(f).encode("utf-16-be"),
    "Windows-1252": lambda f: text(f).encode("cp1252"),
    "CRLF": lambda f: text(f).replace("\n", "\r\n"),
    "CR": lambda f: text(f).replace("\n", "\r"),
    "title": lambda f: "Customers, 2024\n\n" + text(f),
    "padded title": lambda f: "Customers;;;;;;\n;;;;;;\n" + text(f, sep=";", decimal=","),
    "two-line title": lambda f: '"Customers\nof 2024"\nYear,2024\n' + text(f),
    "group header": lambda f: "Who,Who,What,What,What,Where,Why\n" + text(f),
    "sep line": lambda f: "sep=;\n" + text(f, sep=";"),
    "blank rows": lambda f: text(f).replace("\n0005", "\n\n  \n,,,,,,\n0005") + "\n,,,,,,\n",
    "total": lambda f: text(f) + "Total,,1,2,3,,4\n",
    "trailing separator": lambda f: text(f).replace("\n", ",\n"),
    "padded names": lambda f: text(f.rename(columns=lambda name: f" {name.upper()} ")),
    "padded cells": lambda f: text(f).replace(",", " , "),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "pandas index": lambda f: f.to_csv(),
    "R write.table": lambda f: f.to_csv(sep="\t", index_label=False),
    "R write.table with commas": lambda f: f.to_csv(index_label=False),
    "R write.table, shuffled": lambda f: f.set_axis([f"{i * 7 % 120}" for i in f.index]).to_csv(
        index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "a mark on every line": lambda f: "\ufeff" + text(f).replace("\n", "\n\ufeff"),
    "UTF-32": lambda f: text(f).encode("utf-32"),
    "comments": lambda f: "# a remark\n" * 130 + text(f, sep=";"),
    "fence": lambda f: f"```csv\n{text(f)}```\n",
    "yes/no": lambda f: labelled(f, "Yes", "no"),
    "TRUE/FALSE": lambda f: labelled(f, "TRUE", "FALSE"),
    "1/blank": lambda f: labelled(f, "1", ""),
    "x/blank": lambda f: labelled(f, "x", ""),
    "1/NA": lambda f: labelled(f, "1", "NA"),
    "+1/-1": lambda f: labelled(f, "+1", "-1"),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "bzip2": lambda f: bz2.compress(text(f).encode(), 1),
    "xz": lambda f: lzma.compress(text(f).encode()),
    "zip": lambda f: zipped(text(f)),
}


@pytest.fixture(params=["small", "as if large"])
def either_size(request, monkeypatch):
    """Of a large file only some lines are sampled, which must make no difference."""
    if request.param != "small":
        monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 500)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_matrix(load, customers, encoded, form, either_size):
    data, _ = load(FORMS[form](customers))
    assert_array_equal(data.X, encoded)
    assert_array_equal(data.y, customers.label == 1)
    assert data.encoder.feature_names[-1].casefold() == "region=süd"


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234,567.5", 1234567.5),
        ("12,34,567", 1234567),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("−3", -3),
        ("-$1,200", -1200),
        ("7 €", 7),
        ("1.1%", 0.011),
        ("１２", 12),
        ("1.5D+02", 150),
        *[(bad, None) for bad in ("1,23", "1_000", "10²", "--1", "1.2.3", "0,123", "(1", "5 kg")],
    ],
)
def test_numbers_as_people_write_them(cell, value):
    assert number(cell) == value


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=8),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t."]),
)
def test_any_numbers_come_back_exactly(rows, dialect):
    rows = [(0.5, -2.25), *rows]
    lines = [dialect[0].join(repr(x).replace(".", dialect[1]) for x in row) for row in rows]
    data = "\n".join([f"a{dialect[0]}b", *lines]).encode()
    found = File("data", "text", data).table(table.ReadOptions(print))
    assert_array_equal(found.frame.to_numpy(float), rows)


@pytest.mark.parametrize(
    ("contents", "flag", "values"),
    [
        ("a;y\n1.234;1\n2.500;2\n", "--decimal comma", [1234, 2500]),
        ("a;y\n1.234;1\n2.500;2\n", "--decimal point", [1.234, 2.5]),
        ("a\ty\n1,234\t1\n2,500\t2\n", "--decimal point", [1234, 2500]),
        ("a\ty\n1.234\t1\n2.500\t2\n", "--decimal comma", [1234, 2500]),
        ("a,y\n996,1\n1.234,2\n", "--decimal comma", [996, 1234]),
    ],
)
def test_an_ambiguous_mark_needs_the_flag(load, contents, flag, values):
    with pytest.raises(InputError, match=r"'1.234' is .* --decimal point or --decimal comma"):
        load(contents, "--target y")
    assert load(contents, f"--target y {flag}")[0].X[:, 0].tolist() == values


def test_a_decimal_comma_far_down_is_found(load):
    data, _ = load("a;y\n" + "1.000;2\n" * 500 + "2,5;3\n", "--target y")
    assert data.X[[0, -1], 0].tolist() == [1000, 2.5]


def test_one_fraction_in_a_large_file_shows_the_decimal_mark(load, either_size):
    data, _ = load("a;y\n" + "1;2\n" * 501 + "2,5;3\n" + "1;2\n" * 500, "--target y")
    assert data.X[501, 0] == 2.5


def test_a_table_without_a_header_loses_no_row(load):
    data, notes = load("  1.5e+00  2  3\n  4.5e+00  5  7\n", "--target x3")
    assert data.X.tolist() == [[1.5, 2], [4.5, 5]]
    assert "no header" in notes


@pytest.mark.parametrize("row", ["NaN,NaN", "abc,4"])
def test_a_bad_row_is_not_taken_for_the_header(load, row):
    with pytest.raises(InputError, match="line 2, column"):
        load(f"1,2\n{row}\n5,6\n7,8\n9,1\n", "--target x2")


def test_numbers_can_be_names(load):
    data, _ = load("kind,400,410\nyes,1.5,2\nno,2.5,3\nno,1,1\n", "--label kind")
    assert data.encoder.feature_names == ("400", "410")


def test_skipped_rows_are_reported(load, customers):
    _, notes = load("Customers\n" + FORMS["total"](customers))
    assert "the header is line 2" in notes
    assert "left out line 123, a summary row" in notes


GRADES = "grade,a,y\n" + "Good,1.5,2\nPoor,2.25,7\n" * 3


@pytest.mark.parametrize(
    ("last", "n_rows"),
    [
        ("Average,3,1", 7),
        ("Total,2.5,4", 7),
        ("Total,11.25,27", 6),
        ("Total,11.25,27\nAverage,1.88,", 6),
        ("Total,11.25,27\n\nSource: our survey", 6),
    ],
)
def test_a_total_must_add_up(load, last, n_rows):
    assert load(GRADES + last, "--target y")[0].n_rows == n_rows


def test_a_last_record_with_its_level_alone_is_no_remark(load):
    contents = GRADES.replace("Good", "Very good") + "Very good,,"
    with pytest.raises(InputError, match=r"line 8 .*the value is missing"):
        load(contents, "--target y")


def test_a_row_at_the_means_is_asked_about(load):
    with pytest.raises(InputError, match=r"line 8 begins with 'Average'.*--footer 1"):
        load(GRADES + "Average,1.875,4.5", "--target y")
    assert [load(None, f"--target y --footer {n}")[0].n_rows for n in (0, 1, 2)] == [7, 6, 5]


@pytest.mark.parametrize("separator", "\t|,;")
@pytest.mark.parametrize("closing", [None, (0, 3), (1, 0), (1, 3), (30, 3)])
def test_stray_quotes_lose_no_row(load, separator, closing):
    rows = [["u", str(i % 7), str(i), "v"] for i in range(300)]
    rows[250][0] = '"Long Meadow'
    if closing:
        rows[250 + closing[0]][closing[1]] = 'stem of 12"'
    contents = "".join(separator.join(row) + "\n" for row in [["g", "a", "y", "h"], *rows])
    if separator in ",;":
        with pytest.raises(InputError, match=r"line 252.*(a quote|is missing)"):
            load(contents, "--target y")
    data, _ = load(contents, "--target y" + " --quotes plain" * (separator in ",;"))
    assert data.y.tolist() == list(range(300))


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_value_may_span_lines(load, separator):
    rows = [["g", "y"], *[['"Dear Bob,\nthanks, Ann"', "1"], ["x", "2"]] * 3]
    contents = "\n".join(map(separator.join, rows))
    assert load(contents, "--target y")[0].y.tolist() == [1, 2] * 3


def test_a_row_that_ends_in_a_separator_hides_no_stray_quote(load):
    with pytest.raises(InputError, match="line 5: a quote"):
        load('g,a,y\nu,1,2,\nv,2,3\nu,3,5\n"v,4,1\nu,5,2\nv",6,3\nu,7,7\n', "--target y")


def test_prose_that_resembles_rows_is_told_from_a_stray_quote(load):
    prose = ["Dear Bob,\nthanks\nAnn", "one, two, three, four\nfive, six, seven", "a\nb, c\nd"]
    frame = pd.DataFrame({"label": ["yes", "no"] * 5, "g": [*prose * 3, "Main St\nBath, UK"]})
    contents = frame.to_csv(index=False)
    assert load(contents)[0].y.tolist() == [True, False] * 5
    with pytest.raises(InputError, match="line 2: a quote"):
        load(contents.replace("\n", '\nno,"Long\nyes,x\nno,y\n', 1))


def test_one_column_of_names_is_not_split():
    found = File("d", "text", b"full name\nAnn Lee\nBo Li\n").table(table.ReadOptions())
    assert found.names == ["full name"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,label\n", "no data rows"),
        ("a,a,label\n1,2,1\n", "columns 1 and 2 are both named 'a'"),
        ("a,b,label\n1,2,1\n1,234.5,2,0\n3,4,0\n", "line 3 has more cells"),
        ("a,b,label\n" + "1,2,1\n" * 300 + "1,2,3,4,5,0\n", "line 302 has more cells"),
        ('a,b,label\n1,2,1\n3,"4,0\n5,6,0\n', "line 3: a quote"),
        ('a,b,c,label\n1,2,u,1\n1,2,"v,0\n1,2,w",0\n3,4,u,0\n', "line 3: a quote"),
        ("a,label\n3,5,1\n1,25,0\n2,5,0\n", "line 2 has more cells"),
        ("a,b,lable\n1,2,1\n", "no column 'label'.*Did you mean 'lable'"),
        (
            'Title\n\na,c,label\n1,"u\nv",1\n\nabc,u,0\n2,u,0\n',
            r"line 7 \(data row 2\), column 'a'",
        ),
        ("a,label\n1.5,1\n2.5,0\n1e999,0\n", "line 4.*not a finite number"),
        ('a,label\n1.5,1\n2.5,0\n"3,5",0\n', "'3,5' is not a number with a decimal point"),
        (gzip.compress(b"a,label\n1,1\n" * 50, mtime=0)[:-12], "damaged or cut short"),
        (bytes(range(1, 128)) * 9, "not text"),
        (b"\xd0\xcf\x11\xe0\xa1", "Excel 97"),
        ('[{"a": 1}]', "JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_explained(load, contents, message, either_size):
    with pytest.raises(InputError, match=message):
        load(contents)


def test_another_encoding_can_be_named(load):
    data, _ = load("вес,y\n1,2\n3,5\n".encode("cp1251"), "--target y --encoding cp1251")
    assert data.encoder.feature_names == ("вес",)


def test_standard_input(load, customers, encoded, monkeypatch):
    piped = io.BytesIO(gzip.compress(text(customers).encode()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
    assert_array_equal(load(None, name="-")[0].X, encoded)


def test_limits(load, monkeypatch):
    with pytest.raises(InputError, match="more than 100,000 columns"):
        load("1," * 100_001 + "\n")
    with pytest.raises(InputError, match="bytes in one line"):
        load(gzip.compress(np.zeros(17 << 20, np.uint8).tobytes(), 1))
    with pytest.raises(InputError, match="bytes in one line"):
        load(zipped(b"a,b\n" + b"1" * (34 << 20)))
    monkeypatch.setattr(contents, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than 1,000 bytes"):
        load(gzip.compress(b"1,2\n" * 1000, mtime=0))
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="more than 10 rows"):
        load("1,2\n" * 20)


def test_a_compressed_file_is_measured_before_it_is_kept(load, monkeypatch):
    monkeypatch.setattr(contents, "MAX_LINE_BYTES", 1 << 12)
    monkeypatch.setattr(contents, "_LARGE", 1 << 13)
    data = b"a,y\n" + b"".join(b"%d.5,2\n" % i for i in range(3000))
    assert load(gzip.compress(data), "--target y")[0].n_rows == 3000
    with pytest.raises(InputError, match="the limit for its compressed size"):
        load(gzip.compress(b"1,2\n" * 100_000))
    monkeypatch.setattr(contents, "MAX_BYTES", 4_000_000)
    packed = gzip.compress(data * 200, 1)
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 4,000,000 bytes"):
        contents.unpacked("d", len(packed), lambda: gzip.GzipFile(fileobj=io.BytesIO(packed)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
