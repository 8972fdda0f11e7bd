"""Say what a simple model is, by the penalty: sparse, smooth, or small in a kernel's norm.

Saves penalties.png.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from pusolve import RidgeProblem, l1, l2, quadratic, solve

rng = np.random.default_rng(0)
figure = Figure(figsize=(11, 3.6), layout="constrained")
sparse, smooth, kernel = figure.subplots(1, 3)
n, d = 50, 60
X = rng.standard_normal((n, d))


def recover(ax, title, truth, style, *, lam, penalty):
    """Estimate 60 coefficients from 50 rows, with this penalty and with ridge's."""
    ridge = RidgeProblem(X, X @ truth + 0.5 * rng.standard_normal(n), lam=0.05)
    plain, suited = solve(ridge).coef, solve(ridge.replace(lam=lam, penalty=penalty)).coef
    errors = np.linalg.norm([suited - truth, plain - truth], axis=1)
    print(f"{title}: the coefficients are off by {errors[0]:.2f}, and ridge's by {errors[1]:.2f}")
    ax.plot(plain, style, color="silver", label="ridge")
    ax.plot(suited, style, label="this norm")
    ax.plot(truth, "k_" if style == "." else "k:", label="truth")
    ax.set(title=title, xlabel="feature", ylabel="coefficient", ymargin=0.2)
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small", columnspacing=1)


spikes = np.zeros(d)
spikes[[5, 20, 33, 50]] = 2, -1.5, 1, -2
recover(sparse, "ℓ₁ norm", spikes, ".", lam=0.1, penalty=l1())

wave, second_differences = np.sin(np.linspace(0, 3 * np.pi, d)), np.diff(np.eye(d), 2, axis=0)
recover(smooth, "second differences", wave, "-", lam=2, penalty=l2(matrix=second_differences))

# For f = Σ wᵢ·k(xᵢ, ·), the features are the kernel matrix K, and the squared norm of f is wᵀKw.
rng = np.random.default_rng(0)
x, fine = rng.uniform(-3, 3, (n, 1)), np.linspace(-3, 3, 300)[:, None]
y, K, lam = np.sinc(x[:, 0]) + 0.1 * rng.standard_normal(n), rbf_kernel(x, gamma=1), 2e-3
solution = solve(RidgeProblem(K, y, lam=lam, penalty=quadratic(K), fit_intercept=False))
fitted = solution.decision_function(rbf_kernel(fine, x, gamma=1))
peer = KernelRidge(alpha=n * lam, kernel="rbf", gamma=1).fit(x, y).predict(fine)
print(f"kernel norm: {np.abs(fitted - peer).max():.0e} from scikit-learn's KernelRidge")
print(f"This K is singular up to rounding, so the proof assumes {solution.assumptions}.")
kernel.plot(x, y, ".", color="silver")
kernel.plot(fine, fitted, label="kernel ridge")
kernel.plot(fine, np.sinc(fine), "k:", label="truth")
kernel.set(title="kernel norm", xlabel="x", ylabel="f(x)")
kernel.legend(frameon=False, fontsize="small")

figure.savefig("penalties.png")
