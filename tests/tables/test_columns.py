"""Which columns become features, what labels mean, and what happens to missing cells."""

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
        ("invoice_no", np.arange(N) * 37, "identifiers"),
        ("email", [f"u{i}@example.org" for i in range(N)], "identifiers"),
        ("seen", ["31.01.2024", "01.02.2024"] * 60, "dates"),
        ("seen", ["3 Jan 2024", "4 Jan 2024 10:30"] * 60, "dates"),
        ("seen", [20240131, 20240201] * 60, "dates"),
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


@pytest.mark.parametrize("name", ["humid", "body mass index", "time", "number"])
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
        (np.where(np.arange(N) % 10, np.arange(N) * 7, -9999), "-9999 is used as a number"),
        (np.where(np.arange(N) % 10, np.arange(N) % 5, 99), "99 is used as a number"),
        (np.r_[-3.4028235e38, np.linspace(-5, 5, N - 1)], "code for no data"),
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


def test_case_in_categories(load):
    contents = "g,y\nAA,1\nAa,2\nAA,3\nB,4\n"
    data, notes = load(contents, "--target y")
    assert data.encoder.feature_names == ("g=AA", "g=B")
    assert "'Aa' and 'AA' count as one" in notes
    assert load(contents, "--target y --categorical g")[0].encoder.width == 3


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
