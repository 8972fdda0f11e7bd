"""The model files and exports of the release open, whole."""

import io

import numpy as np
import pandas as pd
import pytest

import pusolve
from tests.released.stored import FILES, each


@each("fits")
def test_a_model_scores_as_it_did(name, old, command):
    table = pd.read_csv(io.StringIO(command("predict", f"{name}.json", old["flags"].split()[0])))
    assert list(table.columns) == old["columns"]
    scores = table["score" if "score" in table else "prediction"][:40]
    np.testing.assert_allclose(scores, old["scores"], rtol=1e-10, atol=1e-8)


@each("exports")
def test_an_export_has_the_same_optimum(name, old):
    found = pusolve.solve(pusolve.read_export(FILES / name)).objective
    assert found == pytest.approx(old, abs=1e-7)
