"""The values of λ and of the prior that other conventions lead to, and what each suggests."""

from pusolve.problems import Problem, RidgeProblem
from pusolve.problems.samples import TwoSampleProblem
from pusolve.reference.family import samples_of

Named = dict[float, str]

_RIDGE = {
    2.0: "2·lam: the squared error is divided by 4n, or the penalty is counted twice",
    4.0: "4·lam: the squared error has a quarter of our weight",
    0.5: "lam/2: the penalty is (λ/2)‖w‖², as in glmnet, or the squared error is divided by n",
    0.25: "lam/4: the penalty is (λ/2)‖w‖² and the squared error is divided by n, not 2n",
}
_MARGIN = {
    2.0: "2·lam: the penalty is λ‖w‖², or the loss is halved, as the ICML 2015 paper halves the "
    "hinge and the double hinge (loss_scale=0.5)",
    4.0: "4·lam: the loss has a quarter of our weight, as the ICML 2015 paper's squared loss has "
    "(loss_scale=0.25), or it is halved and the penalty is λ‖w‖²",
    0.5: "lam/2: the penalty or its gradient is halved once too often, or the loss is doubled",
    0.25: "lam/4: the penalty has a quarter of our weight, or the loss four times",
}


def named_lams(problem: Problem, other: Problem) -> Named:
    """Return the λs of ``other`` that a mix-up about ``problem`` gives, the likeliest first."""
    lam, ridge = problem.lam, isinstance(problem, RidgeProblem)
    found = [(factor * lam, why) for factor, why in (_RIDGE if ridge else _MARGIN).items()]
    for n, rows in _counts(other):
        where = f", with n = {n:.10g} {rows}"
        for value, formula, why in (_ridge_sums if ridge else _margin_sums)(lam, n):
            found.append((value, f"{formula}{where}: {why}"))
    found = [(value, why) for value, why in found if 0 < value < 1e300]
    if ridge:
        found.append((0.0, "no penalty at all: plain least squares"))
    named: Named = {}
    for value, why in found:
        if all(abs(value - seen) > 1e-12 * seen for seen in (lam, *named)) and value != lam:
            named[value] = why
    return named


def _counts(problem: Problem) -> list[tuple[float, str]]:
    """Return each number that may have been taken for n."""
    summaries = [rows.summary() for rows in samples_of(problem)]
    pools = {"rows": summaries}
    if len(summaries) > 1:
        pools = {"unlabeled rows": summaries[1:], "rows in all": summaries}
    counts = [(float(sum(s.n_rows for s in pool)), name) for name, pool in pools.items()]
    weights = [sum(s.total_weight for s in pool) for pool in pools.values()]
    return counts + [(n, f"{name}, by weight") for n, name in zip(weights, pools, strict=True)]


def _ridge_sums(lam: float, n: float) -> list[tuple[float, str, str]]:
    return [
        (
            lam / (2 * n),
            "lam/(2n)",
            "lam was used as scikit-learn's alpha, or in the textbook (XᵀX + λI)⁻¹Xᵀy. "
            "alpha is 2n·lam",
        ),
        (lam / n, "lam/n", "the squared error is summed, not averaged, or alpha was 2·lam"),
        (lam * n, "n·lam", "the error is divided by n twice"),
        (lam * 2 * n, "2n·lam", "scikit-learn's alpha = 2n·lam was used as λ"),
        (1 / (2 * n), "1/(2n)", "scikit-learn's default, alpha=1. alpha should be 2n·lam"),
    ]


def _margin_sums(lam: float, n: float) -> list[tuple[float, str, str]]:
    return [
        (
            lam / n,
            "lam/n",
            "the loss is summed, not averaged, as with scikit-learn's C = 1/lam. C is 1/(n·lam)",
        ),
        (lam / (2 * n), "lam/(2n)", "the loss is summed, not averaged, and the penalty is halved"),
        (2 * lam / n, "2·lam/n", "the loss is summed, not averaged, and the penalty is λ‖w‖²"),
        (lam * n, "n·lam", "the loss is divided by n twice, or scikit-learn's 1/C was used as λ"),
        (lam * 2 * n, "2n·lam", "the loss is divided by n twice, and the penalty is λ‖w‖²"),
        (1 / (n * lam), "1/(n·lam)", "lam was used as scikit-learn's C. C is 1/(n·lam)"),
        (1 / n, "1/n", "scikit-learn's default, C=1. C should be 1/(n·lam)"),
    ]


def named_priors(problem: TwoSampleProblem) -> Named:
    """Return the priors that are commonly used by mistake, the likeliest first."""
    prior = problem.prior
    n_pos = problem._positives.summary().total_weight
    n_unl = problem._rows.summary().total_weight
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
    return {value: why for value, why in reversed(found) if 0 < value < 1 and value != prior}
