from types import SimpleNamespace

import numpy as np
import pytest


def _draw(n_pos=100, n_unl=400, *, prior=0.4, d=3, gap=4.0, seed=0):
    """Draw from two unit Gaussians whose means are ``gap`` apart along the first axis."""
    rng = np.random.default_rng(seed)
    s = np.repeat([1, 0], [n_pos, n_unl])
    truth = np.arange(n_pos + n_unl) < n_pos + round(prior * n_unl)
    X = rng.standard_normal((len(s), d))
    X[:, 0] += np.where(truth, gap / 2, -gap / 2)
    return SimpleNamespace(X=X, s=s, truth=truth, pos=X[:n_pos], unl=X[n_pos:], prior=prior)


@pytest.fixture(scope="session")
def draw():
    return _draw
