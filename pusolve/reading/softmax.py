"""Choose what the scores of a log_sum_exp or a maximum are measured from."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow
from scipy.special import logsumexp

from pusolve.losses import Array
from pusolve.reading.affine import ROUNDING, Affine, Values
from pusolve.reading.functions import Exp, Length
from pusolve.reading.model import Model, Scores, Summand, Use
from pusolve.reading.shifts import pin_shifts
from pusolve.rows import Indices

_COUPLED = 10  # A log_sum_exp of more rows is solved sooner as a sum of exponentials.


def rebased(scores: Affine, width: int, bases: Indices) -> tuple[Affine, Affine]:
    """Return one entry of each run of scores, and how far the others lie above that one."""
    base, others = scores.take(bases).pruned(), np.delete(np.arange(len(scores)), bases)
    return base, scores.take(others) + -base.take(np.arange(len(bases)).repeat(width - 1))


def choose_bases(model: Model) -> None:
    """Restate each log_sum_exp of the objective where its first base may leave it without proof."""
    own = {each for each in model.summands if each.branch is None and np.all(each.weight >= 0)}
    runs = [each for each in model.scores if each.loss in own]
    n_rows, n_runs = sum(len(e.rows) for e in runs), sum(len(e.loss.weight) for e in runs)
    # Tall, penalised data is seldom separated, and rows that differ by label are slow to multiply.
    # But a dual must be shrunk into a 2-norm's ball, which a linear term would not allow.
    functions = [each.function for each in model.summands if not each.is_linear]
    may_stay = len(functions) > len(runs) and n_rows > 2 * sum(model.sizes.values())
    may_stay = may_stay and not any(isinstance(each, Length) for each in functions)
    # Added unknowns bring constraints, which the interior point takes only beside exponentials.
    if n_rows > (2 if model.n_added else _COUPLED) * n_runs**2 and not model.is_literal:
        for each in runs:
            _uncouple(model, each)
    elif runs and (model.is_literal or not may_stay):
        given = [(each.rows, each.loss.weight) for each in runs]
        labels = _absorbed(model, given, [each.base for each in runs])
        for each, bases in zip(runs, labels, strict=False):
            base, above = rebased(each.rows, each.width, bases)
            each.base.lines = [Use(replace(base, blocks={}))]
            each.loss.lines = [Use(above)]


def rebase_maxima(model: Model) -> None:
    """Take the labels' scores into each row's largest, as a multiclass hinge has them."""
    held = {key for s in model.summands if s.is_linear for key in s.lines[0].rows.blocks}
    held -= {key for key in held if model.sizes[key] == 1}  # A level is no class's coefficient.
    maxima = []
    for each in model.summands:
        if each.lines[1:] and not each.function and each.branch is None:
            rows = [line.rows.pruned() for line in each.lines]
            first = next((line for line in rows if held & line.blocks.keys()), None)
            if first and any(line.multiple_of(first) is None for line in rows):
                order = np.arange(len(rows) * len(first)).reshape(len(rows), -1).T.ravel()
                maxima.append((each, Affine.stack(rows).take(order)))
    if not maxima:
        return
    _pin_maxima(model, maxima)
    given = [(rows, each.weight) for each, rows in maxima]
    for maximum, own in zip(maxima, _absorbed(model, given, []), strict=False):
        _rebase_maximum(model, *maximum, own)


def _pin_maxima(model: Model, maxima: list[tuple[Summand, Affine]]) -> None:
    """Pin the shifts of all lines at once, as if each maximum were a log_sum_exp."""
    own = dict(maxima)
    summands, scores = [each for each in model.summands if each not in own], []
    for each, rows in maxima:
        base, above = rebased(rows, width := len(each.lines), np.arange(0, len(rows), width))
        both = replace(each, lines=[Use(base)]), replace(each, lines=[Use(above)], function=Exp())
        summands += both
        scores.append(Scores(rows, width, *both))
    pin_shifts(replace(model, summands=summands, scores=scores))  # It shares the conditions.


def _rebase_maximum(model: Model, summand: Summand, rows: Affine, own: Indices) -> None:
    """Subtract each run's own row from all of them, and make that constant the first line."""
    lines, base = summand.lines, -_on(set(rows.blocks), rows.take(own))
    places = np.vstack([own, np.delete(np.arange(len(rows)), own).reshape(len(own), -1).T])
    summand.lines = moved = [Use((rows.take(ids) + base).pruned()) for ids in places]

    def undo(values: Values) -> None:
        duals = np.zeros(len(rows))
        duals[places] = [line.dual for line in moved]
        for line, dual in zip(lines, duals.reshape(len(own), -1).T, strict=True):
            line.dual = dual

    model.undo_duals.append(undo)


def _uncouple(model: Model, scores: Scores) -> None:
    """Write it as the least t − 1 + Σ exp(z − t).

    A dual has only as much room as its base has probability, which in a long run is next to none.
    """
    rows, width, base, loss = scores
    level = model.variable(n := len(loss.weight))
    level = level.with_offset(logsumexp(rows.offset.reshape(n, width), axis=1))
    base.lines = [Use(level.with_offset(level.offset - 1))]
    loss.lines = [Use(rows + -level.take(np.arange(n).repeat(width)))]
    loss.weight, loss.function = loss.weight.repeat(width), Exp()


def _absorbed(model: Model, runs: list[tuple[Affine, Array]], own: list[Summand]) -> list[Indices]:
    """Return the entry of each weighted run that the linear terms subtract, and remove those terms.

    If some of them would be left, nothing is returned or removed. Where classes are separated the
    two cancel along a ray, but only up to the rounding of 1/n. As one loss they fade along it.
    """
    keys = {key for rows, _ in runs for key in rows.blocks}
    linear = [s for s in model.summands if s.is_linear and s.branch is None and s not in own]
    given = [_on(keys, each.lines[0].rows).times(-each.weight) for each in linear]
    if not any(each.blocks for each in given):
        return []
    rng = np.random.default_rng(0)
    probe = {key: rng.uniform(1, 2, model.sizes[key]) for key in keys}
    scores = [_on(keys, rows).times(w.repeat(len(rows) // len(w))) for rows, w in runs]
    widths = np.concatenate([np.full(len(w), len(rows) // len(w)) for rows, w in runs])
    chosen = _labels(scores, given, widths, probe)
    marks = np.split(chosen, np.cumsum([*map(len, scores)])[:-1])
    terms: list[tuple[Affine, Any]] = [
        *zip(scores, marks, strict=True),
        *((each, -1.0) for each in given),
    ]
    for key in keys:
        blocks = [(rows.blocks[key], sign) for rows, sign in terms if key in rows.blocks]
        slope = sum(block.pull(sign) for block, sign in blocks)
        size = sum(abs(block.matrix).T @ abs(block.scale * sign) for block, sign in blocks)
        if np.any(np.abs(slope) > ROUNDING * np.sqrt(len(widths)) * size):
            return []
    for line in (each.lines[0] for each in linear):
        rest = {key: block for key, block in line.rows.blocks.items() if key not in keys}
        line.rows = replace(line.rows, blocks=rest)
    return [*map(np.flatnonzero, marks)]


def _on(keys: set[int], rows: Affine) -> Affine:
    """Return the part of some rows that is linear in these variables."""
    blocks = {key: block for key, block in rows.blocks.items() if key in keys}
    return Affine(blocks, rows.scale, np.zeros(len(rows)))


def _labels(scores: list[Affine], given: list[Affine], widths: Indices, probe: Values) -> Array:
    """Mark one score in each run, so that each of the given rows is marked once.

    A run that gets none of them has its zero score marked. A row may stand in several runs, as in
    a Cox model's risk sets, so this is a matching.
    """
    values = np.concatenate([rows.at(probe) for rows in scores + given])
    blur = ROUNDING * np.concatenate([rows.reach(probe) for rows in scores + given])
    order, kinds = np.argsort(np.abs(values)), np.zeros(len(values), np.intp)
    kinds[order[1:]] = np.cumsum(np.diff(np.abs(values[order])) > 8 * blur[order[1:]])
    kinds = 2 * kinds + (values < 0)
    n, n_runs, n_kinds = widths.sum(), len(widths), 2 * len(values)
    counts = np.bincount(kinds[n:], values[n:] != 0, n_kinds)
    supply = np.maximum(counts - counts[np.arange(n_kinds) ^ 1], 0)  # Opposite rows cancel.
    kinds, runs = kinds[:n], np.arange(n_runs).repeat(widths)
    # One unit flows from the source through a kind of row and a run to the sink.
    source, sink, usable = n_runs + n_kinds, n_runs + n_kinds + 1, supply[kinds] > 0
    tails = np.r_[np.full(n_kinds, source), n_runs + kinds[usable], :n_runs]
    heads = np.r_[n_runs:source, runs[usable], np.full(n_runs, sink)]
    room = np.r_[supply, np.ones(len(tails) - n_kinds)].astype(np.int32)
    graph: Any = sparse.csr_array((room, (tails.astype("i4"), heads.astype("i4"))), (sink + 1,) * 2)
    flow = -maximum_flow(graph, source, sink).flow[runs, n_runs + kinds]
    best = np.lexsort((values[:n] == 0, flow, runs))[np.cumsum(widths) - 1]
    return np.bincount(best, minlength=n).astype(np.float64)
