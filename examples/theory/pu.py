"""The PU risk is unbiased, the weighted convex losses are not, and errors fall as 1/√n."""

import matplotlib.pyplot as plt
import numpy as np

from pusolve import theory

classes = theory.GaussianClasses([[-1, 0], [1, 1]], priors=[0.6, 0.4])
figure, axes = plt.subplots(2, 2, figsize=(9.6, 7), layout="constrained")
bias, *rates = axes.ravel()

intercepts = np.linspace(-2, 2, 17)
risks = [theory.pu_risks(classes, [1, 0.5], b, loss="hinge", n_repeats=200) for b in intercepts]
bias.plot(intercepts, [r.supervised for r in risks], "C4", label="supervised risk")
bias.plot(intercepts, [r.unbiased.value for r in risks], "C4o", label="mean PU risk")
bias.plot(
    intercepts, [r.supervised + r.superfluous for r in risks], "C3", label="+ superfluous term"
)
bias.plot(intercepts, [r.weighted.value for r in risks], "C3s", label="mean weighted risk")
bias.set(title="Hinge loss: lines exact, dots simulated", xlabel="intercept", ylabel="risk", ylim=0)
bias.legend(frameon=False, loc="upper left")

errors = {
    "parameter_error": "‖θ − θ*‖ of the fit",
    "objective_error": "|sample optimum − true optimum|",
    "excess_objective": "True objective of the fit − true optimum",
}
for loss in ("squared", "logistic", "double_hinge"):
    result = theory.pu_convergence(classes, loss=loss)
    for ax, (name, title) in zip(rates, errors.items(), strict=True):
        curve = getattr(result, name)
        print(f"{loss:13} {name:17} slope {curve.slope:.2f}")
        label = f"{loss.replace('_', ' ')}: slope {curve.slope:.2f}".replace("-", "−")
        ax.errorbar(curve.sizes, curve.values, curve.standard_errors, marker="o", label=label)
        ax.set(title=title, xscale="log", yscale="log", xlabel=r"$(n_P^{-1/2} + n_U^{-1/2})^{-2}$")
        ax.legend(frameon=False, fontsize="small")

figure.savefig("theory_pu.png")
