"""Frames become features: dates, free text and no-data codes."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from pusolve import FrameEncoder, InputError, PusolveWarning


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_raw_frame(customers, encoded, kind):
    before = customers.copy()
    with pytest.warns(PusolveWarning, match="identifiers or free text: 'customer id'.$"):
        encoder = clone(FrameEncoder()).fit(kind(customers.drop(columns="label")))
    expected = np.c_[np.arange(120) - 59.5, encoded]
    assert_allclose(encoder.transform(kind(customers.iloc[:, ::-1])), expected)
    assert encoder.groups_.tolist() == ["joined", "age", "balance", "usage", *["region"] * 3]
    assert encoder.get_feature_names_out()[-1] == "region=Süd"
    stored = pickle.dumps(encoder)
    assert b"pusolve.tables" not in stored
    assert_allclose(pickle.loads(stored).transform(customers), expected)
    assert customers.equals(before)


FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"]
FORMATS += ["%d-%b-%y", "%Y%m%d", "%Y-%m-%dT01:00:00+01:00", "%m/%d/%Y 12:00 AM", None]


@given(st.lists(st.integers(0, 7000), min_size=1, max_size=5), st.sampled_from(FORMATS))
def test_dates_are_days(offsets, form):
    offsets = np.array([0, *offsets])
    days = [date(2010, 1, 31) + timedelta(int(x)) for x in offsets]
    frame = pd.DataFrame({"a": [day.strftime(form) if form else day for day in days]})
    assert_allclose(FrameEncoder().fit_transform(frame)[:, 0], offsets - offsets.mean(), atol=1e-9)


def test_an_unclear_date_is_refused():
    with pytest.raises(InputError, match="'01/02/2024' may have the day or the month first"):
        FrameEncoder().fit(pd.DataFrame({"a": ["01/02/2024", "03/04/2024"]}))
    for cell in ("31/01/55", "31/02/2024", "01/30/2024", "soon"):
        with pytest.raises(InputError, match=f"row 3, column 'a': '{cell}'"):
            FrameEncoder().fit(pd.DataFrame({"a": ["31/01/2024", "30/01/2024", cell]}))
    encoder = FrameEncoder().fit(pd.DataFrame({"a": ["30/01/2024", "01/02/2024"]}))
    assert encoder.transform(pd.DataFrame({"a": ["02/02/2024"]})) == 2


@pytest.mark.parametrize(
    ("cell", "fault"),
    [("9999-12-31", "code for no date"), (date.min, "code for no date"), (45118, "not a date")],
)
def test_what_stands_in_for_a_date_is_no_date(cell, fault):
    encoder = FrameEncoder().fit(pd.DataFrame({"a": ["2024-01-30", "2024-02-01"]}))
    with pytest.raises(InputError, match=fault):
        encoder.transform(pd.DataFrame({"a": [cell]}))


def test_short_texts_that_repeat_are_words_and_unknown_ones_are_pointed_out():
    texts = [f"oak{i % 7} near road{i % 11}" for i in range(231)]
    encoder = FrameEncoder().fit(pd.DataFrame({"note": texts}))
    assert len(encoder.get_feature_names_out()) == 7 + 1 + 11
    with pytest.warns(UserWarning, match="none of the training data's words"):
        assert not encoder.transform(pd.DataFrame({"note": ["Eiche", None]})).any()


def test_text_is_scikit_learns_tf_idf_and_is_not_stored():
    rng, words = np.random.default_rng(0), [f"secret{i}" for i in range(30)]
    texts = [" ".join([*rng.choice(words, 6), f"Once{i}"]) for i in range(40)] + [""]
    encoder = FrameEncoder().fit(pd.DataFrame({"note": texts}))
    X = encoder.transform(pd.DataFrame({"note": [x.upper() or None for x in texts]}))
    peer = TfidfVectorizer(min_df=2, smooth_idf=False).fit_transform(texts).toarray()
    assert_allclose(X @ X.T, peer @ peer.T, atol=1e-4)
    assert b"secret" not in pickle.dumps(encoder)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(0, 8000, 50), [-9999]),
        (np.linspace(0, 1e6, 50), [-1e20, -999]),
        (np.linspace(-30, 40, 50), [-99.9, 999.9]),
        (np.arange(50) % 5, [99]),
        (np.linspace(-5, 5, 50), [np.finfo("f4").min, np.finfo("f8").min, 9.96921e36, -32768]),
        (np.linspace(0, 1, 50), [np.float32(-999.9), -(2**31), 65535]),
        (np.linspace(-5, 5, 50), [-999_999_999, 99_999_999, 2**32 - 1, -1e38, -1.7e308]),
        (np.linspace(-5, 5, 50), [-9999, -9998, -8888, -7777]),
    ],
)
@pytest.mark.filterwarnings("ignore:X. imputed")
def test_a_no_data_code_is_missing_in_fitting_and_in_scoring(values, codes):
    clean, coded = (pd.DataFrame({"a": x}) for x in (values, np.r_[values, codes]))
    with pytest.raises(InputError, match=r"row 51, column 'a': .* is a code for no data"):
        FrameEncoder().fit(coded)
    for training in (clean, coded):
        X = FrameEncoder("impute").fit(training).transform(coded[50:])
        assert_allclose(X, values.mean(), atol=1e-9)
    assert_array_equal(FrameEncoder(numeric=["a"]).fit_transform(coded), coded)


@pytest.mark.parametrize(
    "values", [np.arange(100.0), np.arange(-99.0, 9), [99, 1e5, 2e5], [1, 998]]
)
def test_a_code_among_its_neighbours_is_a_number(values):
    frame = pd.DataFrame({"a": values})
    assert_array_equal(FrameEncoder().fit_transform(frame), frame)
    assert_array_equal(FrameEncoder().fit(pd.DataFrame({"a": [0.0, 1]})).transform(frame), frame)
