"""Small problems that a solver must get right: planted ones, and ones that break solvers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import LOSSES, Array, Loss
from pusolve.problems import ball, bounds, group_lasso, l1, l2, lq, mean_loss, mean_score, quadratic
from pusolve.public import (
    ClassificationProblem,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
)

Cases = Iterator[tuple[str, Problem]]
Slope = Callable[[Array], Array]

NO_OPTIMUM = "no_optimum"  # The kind of the cases that are unbounded or infeasible.
PLANTED_COEF, PLANTED_INTERCEPT = (1.0, -0.5, 0.25, 0.75), -0.25
_UNITS = np.array([1e-2, 1.0, 30.0, 1e3])
# For each: the slope of ℓ(−f), a slope within each of its kinks, and a loss_scale to try.
_PU_LOSSES: dict[str, tuple[Slope, dict[int, float], float]] = {
    "squared": (lambda f: 2 * (f + 1), {}, 0.25),
    "logistic": (lambda f: 1 / (1 + np.exp(-f)), {}, 0.5),
    "double_hinge": (lambda f: 1.0 * (f > -1) + (f > 1), {-1: 0.4, 1: 1.7}, 0.5),
}


def battery() -> dict[str, Problem]:
    """Return the problems by name, as "kind/loss/case". The data is dense and always the same.

    A named problem with another penalty or a constraint has the kind "penalized" or "constrained".
    """
    cases = {f"ridge/squared/{name}": problem for name, problem in _ridge()}
    for loss, facts in _PU_LOSSES.items():
        cases |= {f"pu/{loss}/{name}": problem for name, problem in _pu(loss, *facts)}
    for loss in ("hinge", "logistic", "squared"):
        positives, unlabeled = _samples(np.random.default_rng(3), 15, 40, 4)
        X, y = np.vstack([positives, unlabeled]), np.repeat([1, -1], [15, 40])
        for name, units in (("plain", 1.0), ("unscaled", _UNITS)):
            cases[f"weighted_pu/{loss}/{name}"] = WeightedPUProblem(
                positives * units, unlabeled * units, prior=0.4, lam=0.05, loss=loss
            )
            cases[f"classification/{loss}/{name}"] = ClassificationProblem(
                X * units, y, lam=0.05, loss=loss
            )
    cases |= dict([*_regressions(), *_classifications()])
    return dict(sorted(cases.items(), key=lambda case: case[0].rpartition("/")[0]))


def as_named(problems: Any) -> Mapping[str, Problem]:
    """Return the user's problems by name, or for None the battery."""
    if problems is None:
        return battery()
    named = {"problem": problems} if isinstance(problems, Problem) else problems
    if not (
        isinstance(named, Mapping)
        and named
        and all(isinstance(k, str) and isinstance(v, Problem) for k, v in named.items())
    ):
        raise InputError(
            "problems must be a problem, or a dict from names to problems with at least one "
            f"entry, got {problems!r:.80}."
        )
    return named


def group(problems: Mapping[str, Problem], only: str | None) -> dict[str, Problem]:
    """Return the problems whose names begin with the parts in ``only``."""
    names = [name for name in problems if only is None or f"{name}/".startswith(f"{only}/")]
    if not names:
        groups = (name.split("/")[:depth] for name in problems for depth in (1, 2))
        raise unknown_choice("group of cases", only, dict.fromkeys(map("/".join, groups)))
    return {name: problems[name] for name in names}


def _table(rng: np.random.Generator, n: int, d: int) -> Array:
    """Correlated columns, off centre, so that no slip hides behind a symmetry."""
    return np.round(rng.standard_normal((n, d)) + 0.7 * rng.standard_normal((n, 1)) + 0.3, 3)


def _samples(rng: np.random.Generator, n_pos: int, n_unl: int, d: int) -> tuple[Array, Array]:
    hidden = np.where(np.arange(n_unl) < 0.4 * n_unl, 0.5, -0.5)[:, None]
    return _table(rng, n_pos, d) + 0.5, _table(rng, n_unl, d) + hidden


def _ridge() -> Cases:
    rng = np.random.default_rng(1)
    X, w, lam = _table(rng, 30, 4), np.array(PLANTED_COEF), 0.1
    # Residuals r with mean 0 and mean(r·x) = 2λw make the gradient vanish at the planted model.
    design = np.column_stack([X, np.ones(30)]).T / 30
    noise = rng.standard_normal(30)
    noise += np.linalg.lstsq(design, np.append(2 * lam * w, 0) - design @ noise, rcond=None)[0]
    y = X @ w + PLANTED_INTERCEPT + noise
    yield "planted", RidgeProblem(X, y, lam=lam)
    yield "no_intercept", RidgeProblem(X, y + 2, lam=lam, fit_intercept=False)
    yield "weights", RidgeProblem(X, y, lam=lam, sample_weight=rng.integers(0, 5, 30))
    yield "least_squares", RidgeProblem(X, y, lam=0)
    yield "unscaled", RidgeProblem(X * _UNITS, y, lam=1e-3)
    yield "far_from_zero", RidgeProblem(X + 1e6, y, lam=lam)
    yield "tiny_units", RidgeProblem(X * 1e-6, y * 1e-6, lam=lam * 1e-12)
    yield "large_targets", RidgeProblem(X, (y + 50) * 1e4, lam=lam)
    yield "collinear", RidgeProblem(np.column_stack([X, 2 * X[:, 0]]), y, lam=1e-9)
    yield "constant_column", RidgeProblem(np.column_stack([X, np.full(30, 3.0)]), y, lam=lam)
    yield "wide", RidgeProblem(_table(rng, 8, 20), y[:8], lam=0.01)


def _planted_pu(
    rng: np.random.Generator, loss: str, slope: Slope, kinks: dict[int, float]
) -> PUProblem:
    """Choose the model and its dual first, and then the prior and positives that fit them."""
    w, b, lam = np.array(PLANTED_COEF), PLANTED_INTERCEPT, 0.1
    positives, unlabeled = _samples(rng, 12, 40, 4)
    k = len(kinks)  # Put a row on each kink, where a solver is most likely to stall.
    unlabeled[:k, 0] += (np.array([*kinks]) - unlabeled[:k] @ w - b) / w[0]
    slopes = np.append([*kinks.values()], slope(unlabeled @ w + b)[k:])
    pull = slopes.mean()
    positives += (slopes @ unlabeled / 40 + lam * w) / pull - positives.mean(axis=0)
    prior = pull / -float(LOSSES[loss].composite(1.0))
    return PUProblem(positives, unlabeled, prior=prior, lam=lam, loss=loss)


def _pu(loss: str, slope: Slope, kinks: dict[int, float], scale: float) -> Cases:
    rng = np.random.default_rng(2)
    yield "planted", _planted_pu(rng, loss, slope, kinks)
    P, U = _samples(rng, 12, 40, 4)

    def pose(positives: Array = P, unlabeled: Array = U, **options: Any) -> PUProblem:
        return PUProblem(positives, unlabeled, prior=0.4, lam=0.05, loss=loss).replace(**options)

    yield "no_intercept", pose(fit_intercept=False)
    yield "weights", pose(pos_weight=rng.integers(1, 4, 12), unl_weight=rng.integers(0, 5, 40))
    yield "loss_scale", pose(loss_scale=scale)
    yield "rare_positives", pose(prior=0.02, lam=0.01)
    yield "unscaled", pose(P * _UNITS, U * _UNITS)
    yield "far_from_zero", pose(P + 1e4, U + 1e4)
    yield "negative_risk", pose(prior=0.8, lam=1e-4)
    yield "one_positive", pose(P[:1])
    yield "duplicate_rows", pose(P, np.vstack([U[::2], U[::2], P[:4]]))
    yield "collinear", pose(*(np.column_stack([X, 2 * X[:, 0], np.ones(len(X))]) for X in (P, U)))
    yield "wide", pose(*_samples(rng, 4, 10, 20))
    yield "nonnegative", pose(prior=0.8, lam=0.01, nonnegative=True)


def _regressions() -> Cases:
    rng = np.random.default_rng(4)
    X, steps, total = _table(rng, 30, 4), np.diff(np.eye(4), axis=0), np.ones((1, 4))
    y = np.round(X @ PLANTED_COEF + PLANTED_INTERCEPT + 0.5 * rng.standard_normal(30), 3)
    kernel = np.exp(-(np.subtract.outer(np.arange(4), np.arange(4)) ** 2) / 2)
    for name, penalty in {
        "lasso": l1(),
        "weighted_lasso": l1([0, 1, 2, 4]),
        "elastic_net": 0.5 * l1() + 0.5 * l2(),
        "fused": l1(matrix=steps),
        "tikhonov": l2(matrix=steps),
        "kernel_norm": quadratic(kernel),
        "bridge": lq(1.5),
    }.items():
        yield f"penalized/ridge/{name}", RidgeProblem(X, y, lam=0.2, penalty=penalty)
    for name, constraints in {
        "nonnegative": [bounds(lower=0)],
        "box": [bounds([None, -0.1, 0, 0], [0.5, None, 0.1, 2])],
        "monotone": [bounds(lower=0, matrix=steps)],
        "simplex": [bounds(lower=0), bounds(1, 1, matrix=total)],
    }.items():
        yield f"constrained/ridge/{name}", RidgeProblem(X, y, lam=0.01, constraints=constraints)
    clash = [bounds(upper=0), bounds(lower=1, matrix=total)]
    yield f"{NO_OPTIMUM}/ridge/infeasible", RidgeProblem(X, y, lam=0.01, constraints=clash)
    weight, exposure = rng.integers(0, 5, 30), np.round(rng.uniform(-1, 1, 30), 3)
    counts = rng.poisson(np.exp(X @ PLANTED_COEF / 3 + exposure))
    for name, risk in {
        "absolute/plain": mean_loss("absolute", X, y),
        "huber/weights": mean_loss(Loss.huber(0.5), X, y, sample_weight=weight),
        "quantile/plain": mean_loss(Loss.quantile(0.8), X, y),
        "poisson/offset": mean_loss("poisson", X, counts, offset=exposure),
    }.items():
        yield f"general/{name}", Problem(risk, lam=0.05)
        yield f"general/{name}_lasso", Problem(risk, lam=0.05, penalty=l1())
    for name, risk in {
        "glm/binomial": mean_loss("binomial", X, counts / (counts + 2), sample_weight=counts + 2),
        "glm/gamma": mean_loss("gamma", X, counts + 0.5),
        "glm/tweedie": mean_loss(Loss.tweedie(1.5), X, 0.7 * counts, offset=exposure),
        "outputs/multinomial": mean_loss("multinomial", X, np.minimum(counts, 2)),
        "outputs/squared": mean_loss("squared", X, np.column_stack([y, counts])),
    }.items():
        yield f"{name}/plain", Problem(risk, lam=0.05)
        yield f"{name}/groups", Problem(risk, lam=0.05, penalty=group_lasso([0, 1, 1, 2]))
    yield (
        "groups/ridge/weights",
        RidgeProblem(X, y, lam=0.2, penalty=group_lasso([0, 1, 1, 0], [1, 4])),
    )
    for norm in (1, 2):
        yield f"ball/ridge/l{norm}", RidgeProblem(X, y, lam=0.01, constraints=[ball(0.8, norm)])


def _classifications() -> Cases:
    rng = np.random.default_rng(5)
    (P, U), N = _samples(rng, 12, 40, 4), _table(rng, 10, 4) - 0.5
    for loss in ("squared", "logistic", "double_hinge", "modified_huber"):
        problem = PUProblem(P, U, prior=0.4, lam=0.1, loss=loss, penalty=l1())
        yield f"penalized/pu/{loss}", problem
        yield f"constrained/pu/{loss}", problem.replace(penalty=None, constraints=[bounds(lower=0)])
    yield f"{NO_OPTIMUM}/pu/unbounded", PUProblem(P, U, prior=0.8, lam=0.001, penalty=l1())
    X, y = np.vstack([P, U]), np.repeat([1, -1], [12, 40])
    for loss in ("squared_hinge", "exponential"):
        yield f"classification/{loss}/plain", ClassificationProblem(X, y, lam=0.05, loss=loss)
    lines = Loss.piecewise_linear([0, -0.5, -2], [0, 1, 1])
    yield "classification/piecewise_linear/plain", ClassificationProblem(X, y, lam=0.05, loss=lines)
    positive, negative = mean_loss("logistic", P, +1), mean_loss("logistic", N, -1)
    pu = 0.4 * (positive - mean_loss("logistic", P, -1)) + mean_loss("logistic", U, -1)
    yield (
        "general/logistic/pnu",
        Problem((pu + 2 * (0.4 * positive + 0.6 * negative)) / 3, lam=0.05),
    )
    maxent = mean_loss("poisson", U, 0) - mean_score(P)
    yield "general/poisson/maxent", Problem(maxent, lam=0.1, penalty=l1())
