"""A saved model gives no training row away."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from pusolve import PUClassifierCV, PURanker, load_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")


def nearest_centre(X):
    """How near any centre in the file comes to a row, in the basis's own coordinates."""
    transform = load_model("m.json").transformation
    Z = X if transform.scale is None else (X - transform.mean) / transform.scale
    pairs = [] if transform.centers is None else [(Z, transform.centers)]
    for basis in (member.basis for member in transform.members):
        if basis.kind in ("gaussian", "laplace"):
            pairs.append((basis.standardised(Z), basis.centers))
    return min(cdist(rows, sparse.csr_array(centres).toarray()).min() for rows, centres in pairs)


@pytest.mark.thinned
@pytest.mark.parametrize("kind", ["plain", "few", "copies", "grid", "sparse", "wide", "float32"])
@pytest.mark.parametrize(
    "estimator", [PURanker(0.4), PUClassifierCV(0.4, basis="gaussian", lams=[0.1], cv=2)]
)
def test_no_centre_is_a_row(cli, draw, estimator, kind):
    sizes = (2, 2) if kind == "few" else (30, 90)
    data = draw(*sizes, d=320 if kind == "wide" else 3)
    X, s = data.X, data.s
    if kind == "copies":
        X, s = X.repeat(6, axis=0), s.repeat(6)
    X = X.round() if kind in ("grid", "sparse") else X
    X = X.astype("float32") if kind == "float32" else X
    save_model(estimator.fit(sparse.csr_array(X) if kind == "sparse" else X, s), "m.json")
    assert nearest_centre(X) > 1e-4


@pytest.mark.parametrize("command", ["rank --save", "fit --prior 0.3 -o"])
def test_the_commands_write_no_cell_of_a_row(cli, command):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 2))
    rows = pd.DataFrame(X, columns=["a", "b"])
    rows.assign(s=(np.hypot(*X.T) < 0.9) & (rows.index % 2 == 0)).to_csv("d.csv", index=False)
    cli(f"{command} m.json d.csv --label s")
    assert nearest_centre(X) > 1e-4
    numbers = []
    json.loads(Path("m.json").read_text(), parse_float=lambda text: numbers.append(float(text)))
    assert np.abs(np.subtract.outer(numbers, X.ravel())).min() > 1e-12
