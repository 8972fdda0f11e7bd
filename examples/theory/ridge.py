"""The price of least squares, and what ridge does to a design."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from pusolve import theory

figure, axes = plt.subplots(2, 2, figsize=(9.6, 7), layout="constrained")
(excess, shrinkage), (freedom, condition) = axes

p = 10
law = theory.LinearGaussian(np.ones(p), sigma2=1)
curve = theory.learning_curve(
    LinearRegression(fit_intercept=False), law, [16, 22, 35, 60, 110, 200], n_repeats=150
)
sizes = np.arange(p + 2, 220)
exact = [theory.least_squares_excess(n, p, sigma2=1) for n in sizes]
excess.loglog(sizes, exact, label="σ²p/(n − p − 1)")
excess.loglog(sizes, p / sizes, ":", color="grey", label="σ²p/n")
excess.errorbar(curve.sizes, curve.values, 2 * curve.standard_errors, fmt="k.", label="simulated")
excess.set(title=f"Least squares, p = {p}", xlabel="rows n", ylabel="excess squared risk")
excess.set_xticks([12, 25, 50, 100, 200], ["12", "25", "50", "100", "200"])
excess.minorticks_off()
excess.legend(frameon=False)

X, _ = load_diabetes(return_X_y=True)
X = X / X.std(axis=0)
for df in (9, 5, 2):
    lam = theory.lam_for_degrees_of_freedom(X, df)
    spectrum = theory.ridge_spectrum(X, lam=lam)
    label = f"{df} degrees of freedom"
    print(f"{label}: λ = {lam:.4f}, condition number {spectrum.condition_number:.1f}")
    shrinkage.plot(range(1, 11), spectrum.shrinkage, "o-", label=label)
    freedom.plot(lam, df, "o", zorder=3)
    condition.plot(lam, spectrum.condition_number, "o", zorder=3)
shrinkage.set(title="Ridge on the diabetes data", xlabel="singular direction, largest first")
shrinkage.set(ylabel="share kept, s²/(s² + 2nλ)", ylim=(-0.25, 1.05), yticks=np.arange(6) / 5)
shrinkage.legend(frameon=False, loc="lower left", fontsize="small")

lams = np.geomspace(1e-5, 1e2, 100)
spectra = [theory.ridge_spectrum(X, lam=lam) for lam in lams]
freedom.semilogx(lams, [spectrum.degrees_of_freedom for spectrum in spectra], "k")
freedom.set(xlabel="λ", ylabel="degrees of freedom")
condition.loglog(lams, [spectrum.condition_number for spectrum in spectra], "k")
condition.set(xlabel="λ", ylabel="condition number of XᵀX + 2nλI")

figure.savefig("theory_ridge.png")
