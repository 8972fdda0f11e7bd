"""A sample of weighted rows stands for all of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pusolve import PUClassifier, PUClassifierCV, PURanker, estimate_prior
from pusolve.statistics.sampling import draw as draw_rows

pytestmark = pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")


@given(st.lists(st.just(0.0) | st.floats(1e-100, 1e100), min_size=1), st.integers(1, 9))
def test_a_sample_keeps_the_total_weight_and_has_no_weightless_row(weights, most):
    weight = np.array(weights)
    rows, kept = draw_rows(weight, most, np.random.default_rng(0))
    assert len(rows) == min(most, np.count_nonzero(weight)) and weight[rows].all()
    assert kept.sum() == pytest.approx(weight.sum())


def test_weighted_means_are_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    weight = np.exp(2 * x)
    samples = (draw_rows(weight, 300, rng) for _ in range(50))
    means = [np.average(x[rows], weights=kept) for rows, kept in samples]
    assert means == pytest.approx([np.average(x, weights=weight)] * 50, abs=0.15)


@pytest.mark.parametrize(
    "estimator", [PURanker(0.1, basis="linear"), PUClassifierCV(0.1, basis="linear", cv=2)]
)
def test_a_few_heavy_rows_decide_the_order(estimator):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=200), rng.normal(size=12_000) - 1, 4 + rng.random(6)][:, None]
    estimator.fit(X, np.arange(len(X)) < 200, np.r_[np.ones(12_200), [1e5] * 6])
    assert estimator.predict([[0.0], [4.5]]).tolist() == [True, False]


@pytest.mark.parametrize("lazy", [False, True])
def test_the_prior_is_that_of_the_weight(draw, monkeypatch, lazy):
    for module in ("prior", "classifier"):
        monkeypatch.setattr(f"pusolve.learn.{module}.MAX_ROWS", 600)
    data = draw(600, 20_000, prior=0.01, gap=8)
    weight = np.where(data.truth & (data.s == 0), 99.0, 1.0)
    if lazy:
        X = pytest.importorskip("dask.array").from_array(data.X, chunks=(7000, -1))
        found = PUClassifier(loss="squared").fit(X, data.s, weight).prior_
    else:
        found = estimate_prior(data.pos, data.unl, unl_weight=weight[600:]).prior
    assert found == pytest.approx(0.5, abs=0.08)
