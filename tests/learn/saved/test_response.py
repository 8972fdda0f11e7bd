"""Response curves agree with scikit-learn's partial dependence."""

import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pusolve import InputError, PUClassifier, RidgeRegressor
from pusolve.plots import plot_response


def test_a_curve_and_bars_under_the_columns_names(customers):
    X = customers[["usage", "region"]]
    columns = make_column_transformer((OneHotEncoder(), ["region"]), remainder=StandardScaler())
    model = make_pipeline(columns, PUClassifier(0.3, loss="logistic")).fit(X, customers.label)
    ax = plot_response(model, X, "usage", ax=Figure().add_subplot())
    grid, heights = ax.lines[0].get_data()
    expected = [model.predict_proba(X.assign(usage=x))[:, 1].mean() for x in grid]
    assert_allclose(heights, expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("usage", "mean probability")

    ax = plot_response(model, X, "region", ax=Figure().add_subplot())
    peer = partial_dependence(model, X, ["region"], categorical_features=["region"])
    bars = zip(ax.get_xticklabels(), ax.patches, strict=True)
    assert {tick.get_text(): bar.get_height() for tick, bar in bars} == pytest.approx(
        dict(zip(peer["grid_values"][0], peer["average"][0], strict=True))
    )
    with pytest.raises(InputError, match="no values in a column 'age'"):
        plot_response(model, X, "age")


@pytest.mark.parametrize("store", [list, sparse.csr_array])
def test_a_linear_model_gives_its_line(customers, encoded, store):
    model = RidgeRegressor().fit(encoded, customers.label)
    ax = plot_response(model, store(encoded), 2, ax=Figure().add_subplot())
    grid, heights = ax.lines[0].get_data()
    assert_allclose(
        heights, customers.label.mean() + (grid - encoded[:, 2].mean()) * model.coef_[2]
    )


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@pytest.mark.parametrize("loss", ["logistic", "double_hinge"])
def test_the_curve_is_the_positives_however_they_are_spelled(customers, loss):
    X, heights = customers[["usage"]], []
    for other, positive in ("ab", "ba"):
        model = make_pipeline(StandardScaler(), PUClassifier(0.3, loss=loss, pos_label=positive))
        model.fit(X, customers.label.map({0: other, 1: positive}))
        ax = plot_response(model, X, "usage", ax=Figure().add_subplot())
        heights.append(ax.lines[0].get_ydata())
    assert_allclose(*heights)
