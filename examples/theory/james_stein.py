"""James–Stein beats the plain mean at every μ, unless one variance is too large."""

import matplotlib.pyplot as plt
import numpy as np

from pusolve import theory

p = 10
axis = np.eye(p)[0]
figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")


def best_ridge(mu):
    lam = theory.ridge_mean_best_lam(mu, sigma2=1)
    return theory.ridge_mean_risk(mu, sigma2=1, lam=lam).risk


risks = {
    "James–Stein": lambda mu: theory.james_stein_risk(mu, sigma2=1),
    "its positive part": lambda mu: theory.james_stein_risk(mu, sigma2=1, positive_part=True),
    "ridge at its best λ": best_ridge,
}
lengths = np.linspace(0, 8, 60)
left.axhline(theory.sample_mean_risk(p, sigma2=1), color="k", label="plain mean")
left.plot(
    lengths, [theory.james_stein_bound(r * axis, sigma2=1) for r in lengths], "C0:", label="bound"
)
for name, risk in risks.items():
    left.plot(lengths, [risk(r * axis) for r in lengths], label=name)

rng = np.random.default_rng(0)
for length in range(0, 9, 2):
    mu = length * axis
    estimates = [theory.james_stein(y, sigma2=1) for y in rng.normal(mu, size=(4000, p))]
    losses = ((estimates - mu) ** 2).sum(axis=1)
    error = losses.std() / np.sqrt(len(losses))
    dots = left.errorbar(length, losses.mean(), 2 * error, fmt="k.")
    exact = theory.james_stein_risk(mu, sigma2=1)
    print(f"|mu| = {length}: exact {exact:.3f}, simulated {losses.mean():.3f} ± {error:.3f}")
dots.set_label("simulated")
left.set(title=f"p = {p}, σ² = 1", xlabel="‖μ‖", ylabel="risk")
left.legend(frameon=False)

# The variances have mean 1, so the gain is guaranteed while the largest is below (p + 2)/4 = 3.
lengths = np.linspace(0, 20, 60)
right.axhline(p, color="k")
for largest in (1, 2, 3, 5, 7):
    sigma2 = np.r_[largest, np.full(p - 1, (p - largest) / (p - 1))]
    values = [theory.james_stein_risk(r * axis, sigma2=sigma2) for r in lengths]
    right.plot(lengths, values, color=plt.cm.viridis(largest / 8), label=f"{largest} × the mean")
right.set(title="Unequal variances", xlabel="‖μ‖, along the noisiest entry", ylabel="risk")
right.legend(frameon=False, title="largest variance", loc="lower right")

figure.savefig("theory_james_stein.png")
