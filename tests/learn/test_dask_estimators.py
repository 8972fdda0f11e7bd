import pickle

import numpy as np
import pandas as pd
import pytest

from pusolve import InputError, PUClassifier, PUClassifierCV, RidgeRegressor, RidgeRegressorCV

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("This step must stay lazy.")


@pytest.fixture
def uncollectable(monkeypatch):
    """Make it an error to turn a Dask array into a NumPy one by accident."""
    monkeypatch.setattr(da.Array, "__array__", refuse_to_compute)


def as_arrays(X, y):
    return da.from_array(X, chunks=(130, -1)), da.from_array(y, chunks=170), X


def as_frames(X, y):
    frame = pd.DataFrame(X, columns=list("abc"))
    lazy = dd.from_pandas(frame.assign(label=y), npartitions=3)
    return lazy[list("abc")], lazy["label"], frame


def with_labels_in_memory(X, y):
    return as_arrays(X, y)[0], y, X


layouts = pytest.mark.parametrize("layout", [as_arrays, as_frames, with_labels_in_memory])


@pytest.mark.thinned
@layouts
@pytest.mark.parametrize("labels", [np.array([-1, 1]), np.array(["unlabeled", "positive"])])
def test_classifier_fits_and_predicts_without_collecting(draw, uncollectable, layout, labels):
    data = draw()
    X, y, in_memory = layout(data.X, labels[data.s])
    options = {"prior": 0.4, "loss": "logistic", "pos_label": labels[1]}
    expected = PUClassifier(**options).fit(in_memory, labels[data.s])
    fitted = pickle.loads(pickle.dumps(PUClassifier(**options).fit(X, y)))
    assert fitted.solution_.objective == pytest.approx(expected.solution_.objective)
    assert fitted.n_features_in_ == 3
    with dask.config.set(scheduler=refuse_to_compute):
        predicted, chances = fitted.predict(X), fitted.predict_proba(X)
    np.testing.assert_array_equal(predicted.compute(), expected.predict(in_memory))
    np.testing.assert_allclose(chances.compute(), expected.predict_proba(in_memory), atol=1e-3)


@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
def test_the_prior_is_estimated_from_a_sample(draw, uncollectable, sampling):
    data = draw()
    weight = 1.0 + (np.arange(500) % 2)
    X, y, _ = as_arrays(data.X, data.s)
    expected = PUClassifier(sampling=sampling).fit(data.X, data.s, weight)
    fitted = PUClassifier(sampling=sampling).fit(X, y, da.from_array(weight, chunks=99))
    assert fitted.prior_ == pytest.approx(expected.prior_)
    assert fitted.solution_.objective == pytest.approx(expected.solution_.objective)


@layouts
def test_regressor_fits_and_predicts_without_collecting(draw, uncollectable, layout):
    data = draw()
    X, y, in_memory = layout(data.X, data.s * 2.0)
    fitted = RidgeRegressor().fit(X, y)
    with dask.config.set(scheduler=refuse_to_compute):
        predicted = fitted.predict(X)
    expected = RidgeRegressor().fit(in_memory, data.s * 2.0).predict(in_memory)
    np.testing.assert_allclose(predicted.compute(), expected)


@pytest.mark.parametrize("estimator", [PUClassifierCV(), RidgeRegressorCV()])
def test_cross_validation_declines_before_reading(draw, estimator):
    data = draw()
    X, y, _ = as_frames(data.X, data.s)
    with dask.config.set(scheduler=refuse_to_compute), pytest.raises(InputError, match="sample"):
        estimator.fit(X, y)


def test_several_targets_stay_lazy(draw, uncollectable):
    X = draw().X
    Y = np.column_stack([X[:, 0] ** 2, X[:, 1] + 1])
    frame = dd.from_pandas(pd.DataFrame(np.hstack([X, Y]), columns=list("abcyz")), npartitions=3)
    arrays = da.from_array(X, chunks=(130, -1)), da.from_array(Y, chunks=(170, -1))
    for lazy, targets in (arrays, (frame[list("abc")], frame[list("yz")])):
        predicted = RidgeRegressor().fit(lazy, targets).predict(lazy).compute()
        np.testing.assert_allclose(predicted, RidgeRegressor().fit(X, Y).predict(X), atol=1e-9)
