import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from pusolve import LOSSES, InputError, PUProblem, pu_metrics, pu_risk

scores = st.lists(st.integers(-12, 12).map(lambda k: k / 4), min_size=1, max_size=20)


@pytest.mark.parametrize("loss", [name for name in LOSSES if LOSSES[name].is_margin])
@given(pos=scores, neg=scores)
def test_risk_is_the_supervised_risk_when_p_is_the_hidden_positives(loss, pos, neg):
    truth = np.mean(LOSSES[loss](pos + [-f for f in neg]))
    prior = len(pos) / len(pos + neg)
    assert pu_risk(pos, pos + neg, prior=prior, loss=loss) == pytest.approx(truth, abs=1e-12)


@given(pos=scores, neg=scores, threshold=st.sampled_from([-1.0, 0.0, 0.5]))
def test_metrics_are_the_supervised_ones_when_p_is_the_hidden_positives(pos, neg, threshold):
    f, y = np.array(pos + neg), np.arange(len(pos + neg)) < len(pos)
    found = pu_metrics(pos, f, prior=y.mean(), threshold=threshold)
    called = f > threshold
    assert found.error == pytest.approx(np.mean(called != y))
    assert found.recall == pytest.approx(recall_score(y, called))
    assert found.f1 == pytest.approx(f1_score(y, called))
    assert found.auc == pytest.approx(roc_auc_score(y, f))
    precision = precision_score(y, called, zero_division=np.nan)
    assert found.precision == pytest.approx(precision, nan_ok=True)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_risk_is_the_problems_objective_without_its_penalty(draw, nonnegative):
    data, w = draw(), np.array([2.0, 0.1, 0.0])
    options = {"prior": 0.7, "loss": "logistic", "nonnegative": nonnegative}
    objective = PUProblem(data.pos, data.unl, lam=1.0, **options).objective(w)
    risk = pu_risk(data.pos @ w, data.unl @ w, **options)
    assert risk == pytest.approx(objective - w @ w / 2)
    assert (risk >= 0) == nonnegative


@pytest.mark.parametrize("estimate", [pu_risk, lambda *a, **k: pu_metrics(*a, **k).auc])
def test_weights_count_as_repeats(estimate):
    pos, unl = [1, -1, 2], [0.5, -2, 1, -3]
    weighted = estimate(pos, unl, prior=0.2, pos_weight=[2, 1, 0], unl_weight=[1, 3, 1, 2])
    assert weighted == pytest.approx(estimate([1, 1, -1], np.repeat(unl, [1, 3, 1, 2]), prior=0.2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pos_scores": []}, "empty"),
        ({"pos_scores": 1.0}, "array of scores"),
        ({"unl_scores": [0, np.nan]}, "NaN at position 1"),
        ({"unl_scores": np.ones((3, 2))}, "shape"),
        ({"prior": 1}, "between 0 and 1"),
        ({"loss": "hige"}, "hinge"),
        ({"loss": "exponential", "pos_scores": [1e4]}, "overflows"),
        ({"unl_weight": [-1]}, "negative"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        pu_risk(**{"pos_scores": [1], "unl_scores": [1], "prior": 0.5} | changes)


def test_risk_does_not_load_scikit_learn():
    code = "import sys; from pusolve import pu_risk; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
