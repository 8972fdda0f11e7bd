import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import pusolve
from pusolve import LOSSES, theory
from tests.theory.simulation import assert_agrees

LAW = theory.GaussianClasses([[-1, 0], [1, 1]], priors=[0.6, 0.4], sigma2=1.2)
COEF, INTERCEPT = np.array([0.7, 0.2]), -0.3
CONVEX = ["squared", "logistic", "double_hinge"]


@pytest.mark.parametrize("loss", [name for name in LOSSES if LOSSES[name].is_margin])
def test_exact_risks_against_labelled_rows(loss):
    risks = theory.pu_risks(LAW, COEF, INTERCEPT, loss=loss, n_repeats=2)
    X, y = LAW.sample(300_000)
    scores, ell = X @ COEF + INTERCEPT, LOSSES[loss]
    assert_agrees(ell((2 * y - 1) * scores), risks.supervised, standard_error=0.003)
    extra = 0.4 * (ell(scores[y == 1]) + ell(-scores[y == 1]) - 1)
    assert_agrees(extra, risks.superfluous, standard_error=0.004)


@pytest.mark.parametrize("loss", ["logistic", "double_hinge", "ramp"])
@pytest.mark.parametrize("slope", [1e-3, 1, 300])
def test_the_quadrature_holds_at_any_steepness(loss, slope):
    law = theory.GaussianClasses([-1, 1])  # The margin is N(slope, slope²) in both classes.
    kinks = [m / slope - 1 for m in (-30, -1, 0, 1, 30) if abs(m / slope) < 10]
    exact = quad(
        lambda z: LOSSES[loss](slope * (1 + z)) * norm.pdf(z), -13, 13, points=kinks, epsabs=1e-12
    )[0]
    supervised = theory.pu_risks(law, [slope], loss=loss, n_repeats=2).supervised
    assert supervised == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("loss", [name for name in LOSSES if LOSSES[name].is_margin])
def test_the_pu_risk_is_unbiased_and_the_weighted_one_off_by_the_superfluous_term(loss):
    risks = theory.pu_risks(LAW, COEF, INTERCEPT, loss=loss, n_pos=10, n_unl=30, n_repeats=50_000)
    assert_agrees(risks.unbiased, risks.supervised, standard_error=0.003)
    assert_agrees(risks.weighted, risks.supervised + risks.superfluous, standard_error=0.003)
    if LOSSES[loss].symmetric:
        assert risks.superfluous == pytest.approx(0, abs=1e-13)
    else:
        assert risks.superfluous > 50 * risks.weighted.standard_error


@pytest.mark.parametrize(
    ("name", "loss"),
    [("PUProblem", loss) for loss in CONVEX]
    + [("WeightedPUProblem", loss) for loss in ("hinge", "logistic", "squared", "ramp")],
)
def test_the_problems_have_these_expected_objectives(name, loss):
    risks = theory.pu_risks(LAW, COEF, INTERCEPT, loss=loss, n_repeats=2)
    expected = risks.supervised + (name != "PUProblem") * risks.superfluous + COEF @ COEF / 2
    objectives = [
        getattr(pusolve, name)(
            *LAW.sample_pu(300, 600, random_state=seed), prior=0.4, lam=1, loss=loss
        ).objective(COEF, INTERCEPT)
        for seed in range(100)
    ]
    assert_agrees(objectives, expected, standard_error=0.015)


@pytest.mark.parametrize(
    "loss",
    [loss if loss == "squared" else pytest.param(loss, marks=pytest.mark.slow) for loss in CONVEX],
)
def test_errors_fall_at_the_parametric_rate(loss):
    result = theory.pu_convergence(
        LAW, loss=loss, n_pos=[50, 500, 5000], n_unl=[100, 1000, 10_000], n_repeats=150
    )
    for curve in (result.parameter_error, result.objective_error):
        assert curve.slope.value == pytest.approx(-0.5, abs=0.1)
        assert curve.slope.standard_error < 0.03
    assert result.excess_objective.slope.value == pytest.approx(-1, abs=0.2)


def test_a_small_p_holds_the_error_up_however_large_u_is():
    result = theory.pu_convergence(LAW, loss="squared", n_pos=[20, 20], n_unl=[500, 8000])
    before, after = result.parameter_error.values
    assert after > 0.7 * before  # n_U^(−1/2) alone would give 0.25.


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_the_true_minimiser_of_the_squared_loss_solves_the_normal_equations(unit):
    law = theory.GaussianClasses(unit * LAW.means, priors=LAW.priors, sigma2=1.2 * unit**2)
    lam = 0.3 * unit**2
    result = theory.pu_convergence(law, loss="squared", lam=lam, n_pos=[9], n_unl=[9], n_repeats=2)
    rows = np.c_[law.means, [1, 1]]
    moments = rows.T @ (law.priors[:, None] * rows) + np.diag([law.sigma2 + lam / 2] * 2 + [0])
    target = (law.priors * [-1, 1]) @ rows
    theta = np.linalg.solve(moments, target)
    np.testing.assert_allclose([*result.coef, result.intercept], theta, rtol=1e-6)
    assert result.objective == pytest.approx(1 - target @ theta, rel=1e-12)


def test_the_true_minimiser_of_nearly_separable_classes_sits_at_the_kinks():
    law = theory.GaussianClasses([49, 53], priors=[0.9, 0.1], sigma2=1e-14)
    result = theory.pu_convergence(law, lam=1e-3, n_pos=[9], n_unl=[9], n_repeats=2)
    assert [*result.coef, result.intercept] == pytest.approx([0.5, -25.5], rel=1e-5)


@pytest.mark.parametrize("slope", [0.5, 5.0, 15.0])
def test_a_loss_object_with_its_own_kink_and_one_with_its_mass_in_the_tail(slope):
    law = theory.GaussianClasses([[-1.0], [1.0]], sigma2=1.0)
    shifted = pusolve.Loss.piecewise_linear([0, -1], [0, 0.3])
    z = (0.3 - slope) / slope  # The margin is N(slope, slope²).
    expected = {
        shifted: slope * (z * norm.cdf(z) + norm.pdf(z)),
        LOSSES["exponential"]: np.exp(slope**2 / 2 - slope),
    }
    for loss, value in expected.items():
        found = theory.pu_risks(law, [slope], loss=loss, n_repeats=2).supervised
        assert found == pytest.approx(value, rel=1e-9)
