"""The weights and priors that other conventions lead to, and what each suggests."""

from collections.abc import Iterable, Iterator
from math import sqrt

from pusolve.problems import Problem
from pusolve.public import RidgeProblem
from pusolve.public.margins import MarginProblem
from pusolve.public.samples import TwoSampleProblem

Named = dict[float, str]
# A value, its formula and its cause. In the last two, "lam" stands for the weight's own name.
Guesses = Iterator[tuple[float, str, str]]


def _ridge(lam: float) -> Guesses:
    yield 2 * lam, "2·lam", "the squared error is divided by 4n, or the penalty is counted twice"
    yield 4 * lam, "4·lam", "the squared error has a quarter of our weight"
    why = "the penalty is (λ/2)‖w‖², as in SGDRegressor, or the squared error is divided by n"
    yield lam / 2, "lam/2", why
    why = "the penalty is (λ/2)‖w‖² and the squared error is divided by n, not 2n"
    yield lam / 4, "lam/4", f"{why}, as with PyTorch's weight_decay and MSELoss"


def _ridge_sums(lam: float, n: float) -> Guesses:
    why = "lam was used as scikit-learn's alpha, in lm.ridge, or in the textbook (XᵀX + λI)⁻¹Xᵀy"
    yield lam / (2 * n), "lam/(2n)", f"{why}. alpha is 2n·lam"
    yield lam / n, "lam/n", "the squared error is summed, not averaged, or alpha was 2·lam"
    yield lam * n, "n·lam", "the error is divided by n twice"
    yield lam * 2 * n, "2n·lam", "scikit-learn's alpha = 2n·lam was used as λ"
    yield 1 / (2 * n), "1/(2n)", "scikit-learn's default, alpha=1. alpha should be 2n·lam"


def _margin(lam: float) -> Guesses:
    why = "the loss is halved, as the ICML 2015 paper halves the hinge and the double hinge"
    yield 2 * lam, "2·lam", f"the penalty is λ‖w‖², or {why} (loss_scale=0.5)"
    why = "the loss has a quarter of our weight, as the ICML 2015 paper's squared loss has"
    yield 4 * lam, "4·lam", f"{why} (loss_scale=0.25), or it is halved and the penalty is λ‖w‖²"


def _any(lam: float) -> Guesses:
    yield 2 * lam, "2·lam", "the penalty is doubled, or the loss is halved"
    yield 4 * lam, "4·lam", "the loss has a quarter of our weight"
    why = "the penalty or its gradient is halved once too often, or the loss is doubled"
    yield lam / 2, "lam/2", why
    yield lam / 4, "lam/4", "the penalty has a quarter of our weight, or the loss four times"
    yield 0.0, "0", "no penalty at all"


def _any_sums(lam: float, n: float) -> Guesses:
    summed, twice = "the loss is summed, not averaged", "the loss is divided by n twice"
    yield lam / n, "lam/n", f"{summed}, as with scikit-learn's C = 1/lam. C is 1/(n·lam)"
    yield lam / (2 * n), "lam/(2n)", f"{summed}, and the penalty is halved"
    yield 2 * lam / n, "2·lam/n", f"{summed}, and the penalty is doubled"
    yield lam * n, "n·lam", f"{twice}, or scikit-learn's 1/C was used as λ"
    yield lam * 2 * n, "2n·lam", f"{twice}, and the penalty is doubled"
    yield 1 / (n * lam or 1e-300), "1/(n·lam)", "lam was used as scikit-learn's C. C is 1/(n·lam)"
    yield 1 / n, "1/n", "scikit-learn's default, C=1. C should be 1/(n·lam)"


def _counts(problem: Problem) -> list[tuple[float, str]]:
    """Return each number that may have been taken for n."""
    summaries = {k: getattr(rows, "inner", rows).summary() for k, rows in problem.samples.items()}
    pools = {"rows in all" if len(summaries) > 1 else "rows": list(summaries.values())}
    if "U" in summaries:
        pools = {"unlabeled rows": [summaries["U"]], **pools}
    counts = [(float(sum(s.n_rows for s in pool)), name) for name, pool in pools.items()]
    weights = [sum(s.total_weight for s in pool) for pool in pools.values()]
    counts += [(n, f"{name}, by weight") for n, name in zip(weights, pools, strict=True)]
    return [(n, name) for n, name in counts if n]


def _guesses(lam: float, problem: Problem, plain: bool) -> Guesses:
    ridge = plain and isinstance(problem, RidgeProblem)
    if plain and isinstance(problem, MarginProblem):
        yield from _margin(lam)
    yield from _ridge(lam) if ridge else ()
    yield from _any(lam)
    for n, rows in _counts(problem):
        for value, formula, why in (_ridge_sums if ridge else _any_sums)(lam, n):
            yield value, f"{formula}, with n = {n:.10g} {rows}", why
    if not plain and isinstance(problem, RidgeProblem):
        yield 1.0, "1", "the default alpha of scikit-learn's Lasso and ElasticNet"
    if ridge and (variance := problem.samples["X"].summary().y_variance):
        why = "lam was used as glmnet's lambda, which is 2·sd(y)·lam"
        yield lam / (2 * sqrt(variance)), "lam/(2·sd(y))", why


def _distinct(stated: float, found: Iterable[tuple[float, str]]) -> Named:
    named: Named = {}
    for value, why in found:
        if value < 1e299 and all(abs(value - seen) > 1e-12 * seen for seen in (stated, *named)):
            named[value] = why
    return named


def named_lams(lam: float, problem: Problem) -> Named:
    """Return the λs of ``problem`` that a mix-up about ``lam`` gives, the likeliest first."""
    found = _guesses(lam, problem, problem.penalty is None)
    return _distinct(lam, ((value, f"{formula}: {why}") for value, formula, why in found))


def named_weights(weight: float, problem: Problem) -> Named:
    """Do the same for the weight of one penalty among several."""
    found = (
        (value, f"{formula}: {why}") for value, formula, why in _guesses(weight, problem, False)
    )
    return _distinct(weight, ((value, why.replace("lam", "weight")) for value, why in found))


def named_priors(problem: TwoSampleProblem) -> Named:
    """Return the priors that are commonly used by mistake, the likeliest first."""
    prior = problem.prior
    n_pos, n_unl = (rows.summary().total_weight for rows in problem.samples.values())
    share = n_pos / (n_pos + n_unl)
    found = [
        (1 - prior, "1 − prior: the share of negatives"),
        (share, "the labelled share of all rows, n_P/(n_P + n_U)"),
        (n_pos / n_unl, "n_P/n_U: the labelled share, if U is the whole table"),
        (0.5, "even odds"),
        (share + (1 - share) * prior, "the share of positives in P and U together"),
        (prior / 2, "prior/2"),
        (prior * 2, "2·prior"),
    ]
    return _distinct(prior, (each for each in found if each[0] < 1))
