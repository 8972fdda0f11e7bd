import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pusolve import InputError, PUClassifier, PusolveWarning, estimate_prior


@pytest.mark.parametrize("prior", [0.05, 0.4, 0.8])
def test_a_planted_prior_is_found_and_bracketed(draw, prior):
    data = draw(500, 1500, prior=prior)
    found = estimate_prior(data.pos, data.unl)
    assert found.prior == pytest.approx(prior, abs=0.04)
    assert found.low < prior < found.high < found.low + 0.1 + 0.2 * prior


def test_row_order_and_column_units_change_nothing(draw):
    data, rng = draw(), np.random.default_rng(1)
    pos, unl = data.pos.round(1), data.unl.round(1)  # With ties.

    def disguised(X):
        return rng.permutation(X) * [1e-9, -3.0, 1e12] + [0, 1e6, 0]

    assert estimate_prior(disguised(pos), disguised(unl)) == estimate_prior(pos, unl)


def test_sparse_rows_give_the_dense_answer_in_any_order(draw, monkeypatch):
    data = draw(300, 600, gap=6)
    pos, unl = (np.where(np.abs(X) > 1, X, 0) for X in (data.pos, data.unl))
    assert estimate_prior(sp.csr_array(pos), unl) == estimate_prior(pos, unl)
    monkeypatch.setattr("pusolve.learn.prior._DENSE_CELLS", 0)
    found = estimate_prior(sp.csr_matrix(pos), sp.coo_array(unl))
    assert found == estimate_prior(sp.csc_array(pos[::-1] * 7), unl[::-1] * 7)
    assert found.prior == pytest.approx(estimate_prior(pos, unl).prior, abs=0.03)


def test_unlabeled_rows_may_contain_the_positives(draw):
    data = draw(400, 1200, prior=0.2)
    assert estimate_prior(data.pos, data.X).prior == pytest.approx(data.truth.mean(), abs=0.03)


def test_few_distinct_rows():
    # A third of the positives have a value that no negative has.
    pos = np.repeat([0, 1], [400, 200])[:, None]
    unl = np.repeat([0, 1], [1800, 200])[:, None]
    assert estimate_prior(pos, unl).prior == pytest.approx(0.3, abs=0.04)


def test_weights_move_the_prior(draw):
    data = draw(300, 800, prior=0.25, gap=6)
    weight = np.where(data.truth[300:], 3.0, 1.0)
    found = estimate_prior(data.pos, data.unl, unl_weight=weight)
    assert found.prior == pytest.approx(0.5, abs=0.04)


def test_extremes_stay_inside_the_unit_interval(draw):
    data = draw(prior=0, gap=20)
    none = estimate_prior(data.pos, data.unl)
    assert none.low == 0 < none.prior < 0.01
    same = estimate_prior(np.ones((20, 2)), np.ones((50, 2)))
    assert same.prior < same.high == 1


def test_bad_input_is_named(draw):
    data = draw()
    frame = pd.DataFrame(data.unl, columns=list("abc"))
    for pos, unl, message in [
        (data.pos[:1], data.unl, "at least 2"),
        (data.pos[:, :2], data.unl, "columns"),
        (frame[list("bac")], frame, "order differs"),
        (data.pos, np.where(data.unl > 3, np.nan, data.unl), "X_unl holds NaN at row"),
    ]:
        with pytest.raises(InputError, match=message):
            estimate_prior(pos, unl)
    with pytest.raises(InputError, match="random_state"):
        estimate_prior(data.pos, data.unl, random_state="seed")


@pytest.mark.parametrize("contained", [False, True])
def test_repeated_rows_leave_the_prior_alone(draw, contained):
    data, rng = draw(300, 900), np.random.default_rng(0)
    pos, unl = data.pos, data.X if contained else data.unl
    once = estimate_prior(pos, unl)
    thrice = estimate_prior(pos.repeat(3, axis=0), unl.repeat(3, axis=0))
    assert vars(thrice) == pytest.approx(vars(once))
    uneven = estimate_prior(*(X.repeat(rng.integers(1, 5, len(X)), axis=0) for X in (pos, unl)))
    assert uneven.prior == pytest.approx(once.prior, abs=0.04)


def test_a_prior_of_one_percent_is_found_within_half_of_itself(draw):
    data = draw(400, 5000, prior=0.01, gap=3)
    found = estimate_prior(data.pos, data.unl)
    assert 0.01 / 1.5 < found.prior < 0.01 * 1.5
    assert found.low < 0.01 < found.high


def test_overlapping_classes_get_an_interval_that_holds_the_prior_and_a_warning(draw):
    data = draw(400, 2000, prior=0.02, gap=1.2)
    with pytest.warns(PusolveWarning, match="too wide to set a threshold"):
        found = PUClassifier(lam=1).fit(data.X, data.s).prior_estimate_
    assert found.vague and found.low < 0.02 < found.high
