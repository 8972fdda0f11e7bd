"""Other Tikhonov penalties: ℓ₁ and smoothness through to_cvxpy, the kernel norm by features."""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso

from pusolve import RidgeProblem, solve

rng = np.random.default_rng(0)
figure, (sparse, smooth, kernel) = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
n, p = 50, 60
X = rng.standard_normal((n, p))


def penalised(y, penalty):
    """Minimise (1/2n)‖y − f(X)‖² + penalty(w): ridge's program at λ = 0, plus one term."""
    program = RidgeProblem(X, y, lam=0).to_cvxpy()
    objective = cp.Minimize(program.problem.objective.expr + penalty(program.coef))
    cp.Problem(objective, program.problem.constraints).solve(solver=cp.CLARABEL)
    return program.coef.value


def draw(ax, title, truth, y, coef, style):
    ax.plot(solve(RidgeProblem(X, y, lam=0.05)).coef, style, color="silver", label="ridge")
    ax.plot(coef, style, label="this norm")
    ax.plot(truth, "k_" if style == "." else "k:", label="truth")
    ax.set(title=title, xlabel="feature", ylabel="coefficient")
    ax.margins(y=0.2)
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small", columnspacing=1)


truth = np.zeros(p)
truth[[5, 20, 33, 50]] = 2, -1.5, 1, -2
y = X @ truth + 0.5 * rng.standard_normal(n)
coef = penalised(y, lambda w: 0.1 * cp.norm1(w))
draw(sparse, "ℓ₁ norm", truth, y, coef, ".")
difference = np.abs(coef - Lasso(alpha=0.1, tol=1e-12).fit(X, y).coef_).max()
print(f"l1 penalty: {difference:.0e} from scikit-learn's Lasso")
assert difference < 1e-4

truth = np.sin(np.linspace(0, 3 * np.pi, p))
y = X @ truth + 0.5 * rng.standard_normal(n)
coef = penalised(y, lambda w: cp.sum_squares(cp.diff(w, 2)))
draw(smooth, "smoothness norm", truth, y, coef, "-")

# With φ(x) = K^(−1/2)·k(x), ‖w‖ is the kernel norm of f, so plain ridge on φ is kernel ridge.
x, fine = rng.uniform(-3, 3, (n, 1)), np.linspace(-3, 3, 300)[:, None]
y = np.sinc(x[:, 0]) + 0.1 * rng.standard_normal(n)
features = Nystroem(gamma=1, n_components=n, random_state=0).fit(x)
solution = solve(RidgeProblem(features.transform(x), y, lam=1e-3, fit_intercept=False))
fitted = solution.decision_function(features.transform(fine))
peer = KernelRidge(alpha=2 * n * 1e-3, kernel="rbf", gamma=1).fit(x, y)
difference = np.abs(fitted - peer.predict(fine)).max()
print(f"kernel norm: {difference:.0e} from scikit-learn's KernelRidge")
assert difference < 1e-6
kernel.plot(x, y, ".", color="silver")
kernel.plot(fine, fitted, label="kernel ridge")
kernel.plot(fine, np.sinc(fine), "k:", label="truth")
kernel.set(title="kernel norm", xlabel="x", ylabel="f(x)")
kernel.legend(frameon=False, fontsize="small")

figure.savefig("theory_penalties.png")
