"""The one rule by which a closed form is held against a simulation."""

import numpy as np

from pusolve.theory import Estimate


def assert_agrees(simulated, exact, *, standard_error):
    """The simulation is at least as precise as stated, and within four of its standard errors."""
    if not isinstance(simulated, Estimate):
        draws = np.asarray(simulated, dtype=float)
        simulated = Estimate(draws.mean(), draws.std(ddof=1) / np.sqrt(len(draws)))
    assert simulated.standard_error <= standard_error
    assert abs(simulated.value - exact) <= 4 * simulated.standard_error + 1e-12
