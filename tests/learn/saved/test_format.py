"""The model file: its versions, and what damage to it is called."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pusolve import InputError, load_model

VERSION_1 = Path(__file__).with_name("model_v1.json")


def test_a_version_1_file_still_means_the_same():
    frame = pd.DataFrame({"size": [1.0, 4.0], "colour": ["red", "blue"]})
    model = load_model(VERSION_1)
    assert model.feature_names == ("size", "colour=blue", "colour=red")
    assert_allclose(model.decision_function(frame), [0.9747657351, -0.8519448893])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 3', "newer than the 2.*Upgrade"),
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


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_changed_field_is_harmless_or_an_input_error(tmp_path, data):
    fields = holder = json.loads(VERSION_1.read_text())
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
    holder[key] = data.draw(st.sampled_from([None, True, -1, 10**400, "x", [], [[1]], {}]))
    (tmp_path / "m.json").write_text(json.dumps(fields))
    try:
        found = load_model(tmp_path / "m.json").decision_function([[1.0, "red"]])
    except InputError:
        return
    assert np.isfinite(found).all()
