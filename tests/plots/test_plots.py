import io
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import pusolve
from pusolve import LOSSES, InputError, Loss, plots

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")

pytestmark = pytest.mark.filterwarnings("error::UserWarning:(matplotlib|sklearn|pusolve.plots)")

RNG = np.random.default_rng(0)
POS = RNG.normal(1, size=(60, 2))
UNL = np.vstack([RNG.normal(1, size=(80, 2)), RNG.normal(-1, size=(120, 2))])
X, S = np.vstack([POS, UNL]), np.repeat([1, 0], [60, 200])
AWKWARD = [r"cost $\notacommand$", "_hidden"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def problem():
    return pusolve.PUProblem(POS, UNL, prior=0.4, lam=0.1)


@pytest.fixture(scope="module")
def comparison(problem):
    return pusolve.compare(problem, ["auto", "cvxpy:clarabel", "cvxpy:scs"])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn_text(ax):
    """Render the figure, and return it as SVG with its text left as text."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), io.StringIO() as file:
        ax.figure.savefig(file, format="svg")
        return file.getvalue()


def with_rows(comparison, *changes):
    return SimpleNamespace(rows=[replace(comparison.rows[0], **change) for change in changes])


def test_comparison_puts_each_name_at_its_time_and_excess(comparison):
    ax = plots.plot_comparison(comparison)
    places = {text.get_text(): tuple(text.xy) for text in ax.texts}
    dots = {tuple(dot) for group in ax.collections for dot in group.get_offsets()}
    for row in comparison.rows:
        assert places[row.solver] == pytest.approx(
            (row.solver_seconds, row.excess), rel=1e-12, abs=1e-15
        )
        assert places[row.solver] in dots


def test_comparison_loses_no_row(comparison):
    rows = with_rows(
        comparison,
        {"solver": AWKWARD[0], "excess": 0.0},
        {"solver": AWKWARD[1], "excess": np.nan, "status": "failed"},
        {"solver": "outside", "solver_seconds": np.nan, "excess": 1e-12},
    )
    ax = plots.plot_comparison(rows)
    assert ax.get_ylim()[0] < ax.collections[0].get_offsets()[0, 1] < ax.get_ylim()[1]
    svg = drawn_text(ax)
    assert f">{AWKWARD[0]}<" in svg
    assert "_hidden (failed)" in svg
    assert "outside (optimal, excess 1.0e-12)" in svg.replace("\n", " ")
    nothing = with_rows(comparison, {"solver": "only", "excess": np.inf, "status": "failed"})
    assert "only (failed)" in drawn_text(plots.plot_comparison(nothing))


def test_labels_of_tied_solvers_do_not_overlap(comparison):
    ax = plots.plot_comparison(with_rows(comparison, *({"solver": f"s{k}"} for k in range(8))))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 8


def test_path_pairs_each_lam_with_its_solution_and_keeps_zero():
    lams = [1.0, 0.0, 0.03]
    ridge = pusolve.RidgeProblem(pd.DataFrame(X, columns=AWKWARD), X @ [1, -3], lam=1)
    path = pusolve.solve_path(ridge, lams)
    ax = plots.plot_path(path, lams, chosen_lam=0.03)
    assert legend(ax) == [AWKWARD[1], AWKWARD[0], "λ = 0.03"]
    assert ax.lines[0].get_xydata().tolist() == [[lams[k], path[k].coef[1]] for k in (1, 2, 0)]
    assert ax.get_xlim()[0] <= 0
    assert all(f">{name}<" in drawn_text(ax) for name in AWKWARD)


def test_a_linear_estimator_brings_its_path_and_its_choice():
    model = pusolve.LinearClassifier(lam=[1, 0.1, 0.01], cv=3, rule="1se")
    found = model.fit(pd.DataFrame(X, columns=["a", "b"]), S).cv_
    for source in (model, found, found.path):
        drawn = {tuple(line.get_ydata()) for line in plots.plot_path(source).lines[:2]}
        assert drawn == set(map(tuple, found.path.coefs[::-1].T))
    assert sorted(legend(plots.plot_path(model))) == ["a", "b", f"λ = {model.lam_:.3g}"]
    for source, lam in ((model, found.lam_1se), (found, found.lam_min)):
        curve, *_, ring = plots.plot_cv(source).lines
        assert curve.get_ydata().tolist() == found.mean[::-1].tolist() and ring.get_xdata() == lam


def test_a_path_of_several_classes_has_a_line_for_each():
    model = pusolve.LinearClassifier(lam=[1, 0.1], cv=2).fit(X[:, :1], [*"abc"] * 86 + [*"ab"])
    assert sorted(legend(plots.plot_path(model)))[:3] == ["x0 [a]", "x0 [b]", "x0 [c]"]


def test_a_wide_path_says_what_it_leaves_out():
    path = [SimpleNamespace(coef=np.arange(5000.0) / lam) for lam in (1, 2)]
    labels = legend(plots.plot_path(path, [1, 2]))
    assert (labels[0], labels[-1]) == ("x4999", "next 200 of 4,993 more")


@pytest.mark.parametrize("kind", ["ridge", "linear", "auto"])
def test_cv_draws_every_candidate_and_rings_the_choice(kind):
    lams = [1.0, 0.1, 0.01]
    if kind == "ridge":
        model = pusolve.RidgeRegressorCV(lams=lams).fit(X, S)
    else:
        model = pusolve.PUClassifierCV(prior=0.4, lams=lams, basis=kind, cv=3).fit(X, S)
    ax = plots.plot_cv(model)
    *curves, ring = ax.lines
    assert all(list(curve.get_xdata()) == sorted(lams) for curve in curves)
    points = sorted(tuple(point) for curve in curves for point in curve.get_xydata())
    results = model.cv_results_
    assert points == sorted(zip(results["lam"], results["mean_risk"], strict=True))
    assert ring.get_xydata().tolist() == [[model.lam_, results["mean_risk"][model.best_index_]]]
    assert "chosen" in drawn_text(ax)


scores = st.lists(st.floats(-1e12, 1e12, width=64), min_size=1, max_size=60)


@given(scores, scores)
def test_each_histogram_has_area_one(pos, unl):
    ax = plots.plot_scores(pos, unl, ax=matplotlib.figure.Figure().subplots())
    areas = [bars.get_data().values @ np.diff(bars.get_data().edges) for bars in ax.patches]
    assert areas == pytest.approx([1, 1])


def test_a_wild_score_does_not_flatten_the_histograms():
    ax = plots.plot_scores(POS[:, 0], np.r_[UNL[:, 0], 1e9])
    assert ax.get_xlim()[1] < 20
    assert "include 1 beyond" in ax.get_xlabel()
    assert legend(ax)[:2] == ["unlabeled (201)", "positive (60)"]
    unl, pos = (
        np.average(d.edges[1:], weights=d.values) for d in (p.get_data() for p in ax.patches)
    )
    assert unl < pos


def boundary_of(ax):
    return ax.collections[-1].get_paths()[0].vertices


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, sparse.csr_array])
def test_the_boundary_is_where_the_score_is_zero(problem, container):
    solution = pusolve.solve(problem)
    ax = plots.plot_boundary(solution, container(POS), container(UNL))
    assert np.abs(solution.decision_function(boundary_of(ax))).max() < 1e-9
    region = ax.collections[-2].get_paths()[0]
    assert region.contains_points([[2, 2], [-2, -2]]).tolist() == [True, False]


@pytest.mark.thinned
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("kind", ["solution", "estimator"])
def test_the_boundary_of_a_model_fitted_on_a_frame(kind, frame):
    pos, unl, rows = (frame(dict(zip(AWKWARD, A.T, strict=True))) for A in (POS, UNL, X))
    if kind == "solution":
        model = pusolve.solve(pusolve.PUProblem(pos, unl, prior=0.4, lam=0.1))
    else:
        model = LogisticRegression().fit(rows, S)
    ax = plots.plot_boundary(model, pos, unl)
    assert all(f">{name}<" in drawn_text(ax) for name in AWKWARD)
    assert plots.plot_boundary(model, POS, UNL).get_xlabel() == AWKWARD[0]
    with pytest.raises(InputError, match="same columns"):
        plots.plot_boundary(model, pos[AWKWARD[::-1]], unl[AWKWARD[::-1]])


def test_a_curved_boundary_and_none_at_all():
    disc = SimpleNamespace(decision_function=lambda X: 1 - (X**2).sum(axis=1))
    radii = np.hypot(*boundary_of(plots.plot_boundary(disc, POS, UNL)).T)
    np.testing.assert_allclose(radii, 1, atol=1e-3)
    ax = plots.plot_boundary(disc, np.full((1, 2), 9), np.full((6000, 2), 9))
    assert "one sign" in drawn_text(ax)
    assert legend(ax) == ["unlabeled (5,000 of 6,000)", "positive (1)"]


@pytest.mark.parametrize("name", [name for name in LOSSES if LOSSES[name].is_margin])
def test_losses_and_composites(name):
    ax = plots.plot_losses(name)
    (m, loss), (_, composite) = (line.get_data() for line in ax.lines[:2])
    np.testing.assert_allclose(loss, LOSSES[name](m))
    np.testing.assert_allclose(composite, loss - loss[::-1], atol=1e-12)
    straight = np.abs(np.diff(composite, 2)).max() < 1e-12
    assert ("not linear" not in legend(ax)[0]) == straight


def test_given_axes_are_used_and_returned(problem, comparison):
    solution = pusolve.solve(problem)
    axes = matplotlib.figure.Figure().subplots(6)
    returned = [
        plots.plot_comparison(comparison, ax=axes[0]),
        plots.plot_path([solution], [0.1], ax=axes[1]),
        plots.plot_cv(pusolve.RidgeRegressorCV().fit(X, S), ax=axes[2]),
        plots.plot_scores([1], [0], ax=axes[3]),
        plots.plot_boundary(solution, POS, UNL, ax=axes[4]),
        plots.plot_losses(ax=axes[5]),
    ]
    assert returned == list(axes)
    assert all(ax.has_data() for ax in axes)
    assert not pyplot.get_fignums()


LINE = SimpleNamespace(coef=np.ones(2), decision_function=lambda X: X[:, 0])
MISTAKES = {
    "result of compare": lambda: plots.plot_comparison([1]),
    "solve_path": lambda: plots.plot_path(LINE, [1]),
    "1 solutions for 2": lambda: plots.plot_path([LINE], [1, 2]),
    "at least 0": lambda: plots.plot_path([LINE], [-1]),
    "3 names for 2": lambda: plots.plot_path([LINE], [1], feature_names=["a", "b", "c"]),
    "after fit": lambda: plots.plot_cv(pusolve.PUClassifierCV()),
    "nan at position 1": lambda: plots.plot_scores([1, np.nan], [1]),
    "non-empty": lambda: plots.plot_scores([1], []),
    "must hold numbers": lambda: plots.plot_scores(["high"], [1]),
    "needs a decision_function": lambda: plots.plot_boundary(object(), POS, UNL),
    "two features": lambda: plots.plot_boundary(LINE, np.eye(3), np.eye(3)),
    "X_unl is not rectangular": lambda: plots.plot_boundary(LINE, POS, [[1, 2], [3]]),
    "Did you mean 'hinge'": lambda: plots.plot_losses("hing"),
    "losses is empty": lambda: plots.plot_losses([]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_no_figure(message):
    with pytest.raises(InputError, match=message):
        MISTAKES[message]()
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_error_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from pusolve import PusolveError, plots\n"
        "try: plots.plot_losses()\n"
        "except ImportError as error: print(isinstance(error, PusolveError), error)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.startswith("True Plots need matplotlib")
    assert "extra `plot`" in output


def test_loss_objects_are_drawn_in_colours_of_their_own():
    shifted = Loss.piecewise_linear([0, -1], [0, 0.3])
    ax = plots.plot_losses([shifted, Loss.huber(1), "squared"])
    (m, values), (r, huber) = ax.lines[0].get_data(), ax.lines[2].get_data()
    np.testing.assert_allclose(values, np.maximum(0, 0.3 - m))
    np.testing.assert_allclose(huber, np.where(abs(r) < 1, r**2 / 2, abs(r) - 0.5))
    assert len({ax.lines[k].get_color() for k in (0, 2, 3)}) == 3
