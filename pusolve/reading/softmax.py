"""Measure the scores of a log_sum_exp from its label's.

A likelihood is typed as log_sum_exp(z) less one entry of z. Where classes are separated the two
cancel along a ray, but only up to the rounding of 1/n. As log(1 + Σ exp(z − that entry)) it is one
loss, which fades along that ray, and so has a proof.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from pusolve.losses import Array
from pusolve.reading.affine import ROUNDING, Affine, Values
from pusolve.reading.model import Model, Use
from pusolve.rows import Indices


def rebased(scores: Affine, width: int, bases: Indices) -> tuple[Affine, Affine]:
    """Return one entry of each run of scores, and how far the others lie above that one."""
    base, others = scores.take(bases).pruned(), np.delete(np.arange(len(scores)), bases)
    return base, scores.take(others) + -base.take(np.arange(len(bases)).repeat(width - 1))


def absorb_labels(model: Model) -> None:
    """Base each run on the entry that the linear terms subtract, if that leaves none of them."""
    runs = [
        each for each in model.scores if each.loss in model.summands and each.loss.branch is None
    ]
    keys = {key for each in runs for key in each.rows.blocks}
    own = [each.base for each in runs]
    linear = [s for s in model.summands if s.is_linear and s.branch is None and s not in own]
    given = [_on(keys, each.lines[0].rows).times(-each.weight) for each in linear]
    # A penalty seldom leaves a ray, and rows that differ by label are slower to multiply.
    is_penalised = sum(not each.is_linear for each in model.summands) > len(runs)
    if (is_penalised and not model.is_literal) or not any(each.blocks for each in given):
        return
    rng = np.random.default_rng(0)
    probe = {key: rng.uniform(1, 2, model.sizes[key]) for key in keys}
    scores = [_on(keys, e.rows).times(e.loss.weight.repeat(e.width)) for e in runs]
    widths = np.concatenate([np.full(len(each.loss.weight), each.width) for each in runs])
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
            return
    for each, mark in zip(runs, marks, strict=True):
        base, above = rebased(each.rows, each.width, np.flatnonzero(mark))
        each.base.lines, each.loss.lines = [Use(base)], [Use(above)]
    for summand in own + linear:
        rows = summand.lines[0].rows
        rest = {key: block for key, block in rows.blocks.items() if key not in keys}
        summand.lines = [Use(replace(rows, blocks=rest))]


def _on(keys: set[int], rows: Affine) -> Affine:
    """Return the part of some rows that is linear in these variables."""
    blocks = {key: block for key, block in rows.blocks.items() if key in keys}
    return Affine(blocks, rows.scale, np.zeros(len(rows)))


def _labels(scores: list[Affine], given: list[Affine], widths: Indices, probe: Values) -> Array:
    """Mark one score in each run, so that the given rows are marked. The other runs' is zero.

    A row may stand in several runs, as in a Cox model's risk sets, so this is a matching.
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
