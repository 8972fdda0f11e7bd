"""Which columns become features, what labels mean, and what happens to missing cells."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pusolve import InputError

N = 120


def text(frame):
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("site", np.random.default_rng(0).permutation(N) + 1000, "identifiers"),
        ("storeID", np.arange(N) % 7, "identifiers"),
        ("...1", np.arange(N) * 3, "identifiers"),
        ("level_0", np.arange(N) // 9, "identifiers"),
        ("No", np.arange(N) * 5, "identifiers"),
        ("invoice_no", np.arange(N) * 37, "identifiers"),
        ("email", [f"u{i}@example.org" for i in range(N)], "identifiers"),
        ("seen", ["31.01.2024", "01.02.2024"] * 60, "dates"),
        ("seen", ["3 Jan 2024", "4 Jan 2024 10:30"] * 60, "dates"),
        ("birth date", [20240131, 20240201] * 60, "dates"),
        ("order_date", [45321, 45322] * 60, "dates"),
        ("created_at", 1.7e9 + np.arange(N) / 3, "dates"),
        ("remark", ["ok"] * N, "one text throughout"),
        ("spare", [""] * N, "empty"),
    ],
)
def test_what_is_no_feature_is_left_out_with_a_note(load, customers, encoded, name, values, reason):
    data, notes = load(text(customers.assign(**{name: values})))
    assert_array_equal(data.X, encoded)
    assert any(reason in note and repr(name) in note for note in notes.splitlines())


@pytest.mark.parametrize("name", ["humid", "body mass index", "time", "number", "ID (mm)"])
def test_measurements_with_such_names_stay(load, customers, name):
    data, _ = load(text(customers.assign(**{name: np.arange(N) % 50})))
    assert name in data.encoder.feature_names


@pytest.mark.parametrize(
    "name", ["steps_per_day", "finish_time", "price_index", "sales_to_date", "particle number"]
)
def test_numbers_that_could_be_measurements_stay_with_a_note(load, customers, name):
    values = 20_000 + np.random.default_rng(0).permutation(30_000)[:N]
    data, notes = load(text(customers.assign(**{name: values})))
    assert name in data.encoder.feature_names
    assert any(note.startswith("Used as numbers") and name in note for note in notes.splitlines())


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([20240131, 20240201] * 60, "could be dates"),
        (np.arange(N) % 100, None),
        (np.where(np.arange(N) % 3, "<1", np.arange(N) % 14), "numbers beside texts"),
        (["10001", "94110"] * 59 + ["10001", "02134"], "leading zeros"),
        (["0", "0.5", "10"] * 40, None),
    ],
)
def test_suspicious_values_get_a_note(load, customers, values, words):
    notes = [x for x in load(text(customers.assign(odd=values)))[1].splitlines() if "'odd'" in x]
    assert [words in note for note in notes] == ([True] if words else [])


def test_a_doubtful_column_stays_with_a_note(load, customers):
    data, notes = load(text(customers.assign(account=700_000 + np.arange(N) * 97 % 1009)))
    assert "account" in data.encoder.feature_names
    assert "could be identifiers: 'account'" in notes


def test_flags_overrule_the_guesses(load, customers):
    contents = text(customers.assign(zone=[10, 9, 2] * 40))
    flags = "--label LABEL --numeric customer_id --categorical zone --ignore age,Region"
    names = ("customer id", "balance", "usage", "zone=2", "zone=9", "zone=10")
    assert load(contents, flags)[0].encoder.feature_names == names
    data, _ = load(contents, "--label label --features usage,age")
    assert_array_equal(data.X, customers[["usage", "age"]])
    with pytest.raises(InputError, match="cannot be in --features"):
        load(contents, "--label label --features usage,label")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *product(["dose", "price_index", "x9"], [np.arange(N), np.arange(N) * 7 % N + 1]),
        *product(["NO", "number"], [np.arange(N) * 97 % 1009]),
    ],
)
def test_a_counter_under_another_name_is_asked_about(load, customers, name, values):
    contents = text(customers.assign(**{name: values}))
    with pytest.raises(InputError, match=f"'{name}'. Give --ignore .* or --numeric"):
        load(contents)
    assert_array_equal(load(contents, f"--label label --numeric {name}")[0].X[:, -1], values)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("valued_at", 21e3 + np.arange(N) * 301.25, None),
        ("valued_at", 1e9 + np.arange(N) * 1e7, None),
        ("day", np.arange(N), None),
        ("level_0", np.arange(N) / 8, None),
        ("lap", ["1:30", "2:15:36"] * 60, [1.5, 2.26] * 60),
    ],
)
def test_a_measurement_that_resembles_a_date_stays(load, customers, name, cells, values):
    data, _ = load(text(customers.assign(**{name: cells})))
    expected = cells if values is None else values - np.mean(values)
    assert_allclose(data.X[:, -1], expected)


def test_levels_that_resemble_dates_and_numbers_with_a_unit(load, customers):
    odd = customers.assign(a=["marker 1", "decile 2"] * 60, b=["1/1000", "1/2000"] * 60)
    assert load(text(odd))[0].encoder.feature_names[-3:] == ("a=marker 1", "b=1/1000", "b=1/2000")
    with pytest.raises(InputError, match="with a unit: 'mass'"):
        load(text(customers.assign(mass=[f"{i / 2} kg" for i in range(N)])))


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"AA": 81, "Aa": 18, "aa": 1}, ["AA", "Aa", "aa"]),
        ({"AA": 99, "aa": 1}, ["AA", "aa"]),
        ({"AaBb": 50, "AaBB": 1, "c": 1}, ["AaBB", "AaBb", "c"]),
        ({"North": 20, "north": 20}, ["North", "north"]),
        ({"North": 20, "north": 1, "NORTH": 2, "South": 5}, ["North", "South"]),
    ],
)
def test_only_a_stray_spelling_is_merged(load, counts, levels):
    contents = "g,y\n" + "".join(f"{level},1\n" * n for level, n in counts.items())
    data, _ = load(contents, "--target y")
    assert data.encoder.feature_names == tuple(f"g={level}" for level in levels)
    assert data.X.sum() == sum(counts.values())
    assert load(contents, "--target y --categorical g")[0].encoder.width == len(counts)


def test_many_levels_are_stored_sparsely(load):
    contents = "g,a,y\n" + "".join(f"k{i % 600:03},{i % 7},1\n" for i in range(1800))
    X = load(contents, "--target y")[0].X
    assert sparse.issparse(X)
    assert_array_equal(X.toarray(), np.c_[np.tile(np.eye(600), (3, 1)), np.arange(1800) % 7])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("cat dog dog", "'dog' \\(2\\), 'cat' \\(1\\).*--positive VALUE"),
        ("1 2 2", "--positive VALUE"),
        ("1 0 -1", "--positive VALUE"),
        ("0 0 0", "no row is positive"),
        ("1 1 1", "no row is unlabeled"),
        ("1 0 ", "line 4.*missing.*\n.*With --positive 1, a blank label means unlabeled"),
    ],
)
def test_unclear_labels(load, labels, message):
    contents = "a,label\n" + "".join(f"{i}.5,{x}\n" for i, x in enumerate(labels.split(" ")))
    with pytest.raises(InputError, match=message):
        load(contents)


def test_the_positive_label_can_be_named(load):
    data, notes = load("a,label\n1,Cat\n2,dog\n3,\n4,cat \n", "--label label --positive CAT")
    assert data.y.tolist() == [True, False, False, True]
    assert "All but 'CAT' count as unlabeled" in notes


GAPS = "a,g,y\n1,u,1\nn/a,v,2\n5,,3\n6,u,\n4,u,5\n2,v,6\n"


def test_missing_cells_are_all_located(load):
    with pytest.raises(InputError) as caught:
        load(GAPS, "--target y")
    for line, column in [(3, "a"), (4, "g"), (5, "y")]:
        assert f"line {line} (data row {line - 1}), column '{column}'" in str(caught.value)
    assert "--missing drop" in str(caught.value)


def test_dropping_is_reported(load):
    data, notes = load(GAPS, "--target y --missing drop")
    assert data.y.tolist() == [1, 5, 6]
    assert data.n_dropped == 3
    assert "dropped 3 of 6 rows" in notes


def test_imputing_fills_features_but_never_the_target(load):
    data, notes = load(GAPS, "--target y --missing impute")
    assert_allclose(data.X, [[1, 1, 0], [3, 0, 1], [5, 1, 0], [4, 1, 0], [2, 0, 1]])
    assert "imputed 2 cell(s)" in notes
    assert "dropped 1 of 6 rows" in notes
