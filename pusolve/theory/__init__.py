"""The statistics behind the programs: exact references, and seeded experiments that check them."""

from pusolve.theory.decomposition import BiasVariance, bias_variance
from pusolve.theory.distributions import GaussianClasses, LinearGaussian, NoisyFunction
from pusolve.theory.estimates import Curve, Estimate
from pusolve.theory.plug_in import PlugInExcess, plug_in_bound, plug_in_classify, plug_in_excess
from pusolve.theory.pu import PUConvergence, PURisks, pu_convergence, pu_risks
from pusolve.theory.ridge import (
    RidgeSpectrum,
    lam_for_degrees_of_freedom,
    least_squares_excess,
    ridge_bias_variance,
    ridge_spectrum,
)
from pusolve.theory.risk import (
    ExcessRiskSplit,
    empirical_risk,
    excess_risk,
    learning_curve,
    split_excess_risk,
)
from pusolve.theory.shrinkage import (
    ridge_mean,
    ridge_mean_best_lam,
    ridge_mean_risk,
    sample_mean_risk,
)
from pusolve.theory.stein import james_stein, james_stein_bound, james_stein_risk

__all__ = [
    "BiasVariance",
    "Curve",
    "Estimate",
    "ExcessRiskSplit",
    "GaussianClasses",
    "LinearGaussian",
    "NoisyFunction",
    "PUConvergence",
    "PURisks",
    "PlugInExcess",
    "RidgeSpectrum",
    "bias_variance",
    "empirical_risk",
    "excess_risk",
    "james_stein",
    "james_stein_bound",
    "james_stein_risk",
    "lam_for_degrees_of_freedom",
    "learning_curve",
    "least_squares_excess",
    "plug_in_bound",
    "plug_in_classify",
    "plug_in_excess",
    "pu_convergence",
    "pu_risks",
    "ridge_bias_variance",
    "ridge_mean",
    "ridge_mean_best_lam",
    "ridge_mean_risk",
    "ridge_spectrum",
    "sample_mean_risk",
    "split_excess_risk",
]
