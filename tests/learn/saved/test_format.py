"""The model file: its versions, and what damage to it is called."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pusolve import InputError, PusolveWarning, load_model

VERSION_1 = Path(__file__).with_name("model_v1.json")
VERSION_2 = Path(__file__).with_name("model_v2.json")


def test_a_version_1_file_still_means_the_same():
    frame = pd.DataFrame({"size": [1.0, 4.0], "colour": ["red", "blue"]})
    model = load_model(VERSION_1)
    assert model.feature_names == ("size", "colour=blue", "colour=red")
    assert_allclose(model.decision_function(frame), [0.9747657351, -0.8519448893])


def test_a_version_2_file_means_what_the_docs_say():
    # For size 5, u = (2, 0), or (3.5, 0) through the knots. For a blank, (1, 1) or (2.5, 1).
    members = [
        [3.5, 3 * np.exp(-5 / 8), 4 * np.exp(-3 / 2), 5 * np.exp(-1 / 8)],
        [2.5 + 2, 3 * np.exp(-1 / 8), 4 * np.exp(-1 / 2), 5],
    ]
    scores = np.mean(members, axis=1) + 0.5 - 1
    model = load_model(VERSION_2)
    with pytest.warns(PusolveWarning, match="imputed 1 cell"):
        assert_allclose(model.predict_proba([[5], [None]])[:, 1], 1 / (1 + np.exp(-2 * scores)))
    assert model.predict([[5]]) == ["yes"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 4', "newer than the 3.*Upgrade"),
        ('"coef": [', '"coef": [1, ', "'coef' has 4 entries where 3"),
        ('"coef": [', '"coef": ["1", ', "Expected finite numbers.*coef"),
        ('"intercept": ', '"intercept": NaN, "was": ', "malformed"),
        ('"basis"', '"bases"', "missing required field `basis`"),
        ("\n}", "", "cut short"),
    ],
)
def test_a_damaged_model_is_explained(tmp_path, old, new, message):
    (tmp_path / "m.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m.json")


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_changed_field_is_harmless_or_an_input_error(tmp_path, data):
    path, row = data.draw(st.sampled_from([(VERSION_1, [1.0, "red"]), (VERSION_2, [1.0])]))
    fields = holder = json.loads(path.read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
        if (
            not isinstance(holder[key], dict | list)
            or not holder[key]
            or not data.draw(st.integers(0, 4))
        ):
            break
        holder = holder[key]
    holder[key] = data.draw(st.sampled_from([None, True, -1, 0, 0.5, 10**400, "x", [], [[1]], {}]))
    (tmp_path / "m.json").write_text(json.dumps(fields))
    try:
        found = load_model(tmp_path / "m.json").decision_function([row])
    except InputError:
        return
    assert np.isfinite(found).all()


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("additive", "columns", 0),
        ("additive", "columns", [-1]),
        ("additive", "columns", [0.5]),
        ("additive", "columns", None),
        ("gaussian", "centers", None),
        ("gaussian", "width", -1),
        ("laplace", "centers", [1, 2]),
        ("linear", "levels", None),
        ("linear", "inputs", [1, 0]),
    ],
)
def test_a_damaged_member_is_found_on_loading(tmp_path, kind, field, value):
    fields = json.loads(VERSION_2.read_text())
    bases = {each["basis"]["kind"]: each["basis"] for each in fields["basis"]["members"]}
    bases[kind][field] = value
    (tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m.json")
