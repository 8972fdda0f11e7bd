"""Remove the variables that only stand for a function of the others.

A slack lies above some lines, and the objective presses it down onto the largest. A defined
variable is set by an equality. Each removal leaves a step that can be undone after the solve.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from pusolve.losses import Array
from pusolve.programs.reading.affine import Affine, Block
from pusolve.programs.reading.model import Condition, Model, Summand, Use
from pusolve.rows import Indices

_MOST_LINES = 16  # A variable above more lines than this, as in a minimax fit, stays a variable.


@dataclass
class Slack:
    """A variable that is the largest of some lines.

    ``order`` has, for each line and entry, the number of its row among those of ``conditions``.
    ``pressure`` has each such row's multiple of the variable, with its sign turned.
    """

    key: int
    lines: list[Use]
    conditions: list[Condition]
    order: Indices
    pressure: Array

    def restore_value(self, values: dict[int, Array]) -> None:
        values[self.key] = np.max([line.rows.at(values) for line in self.lines], axis=0)

    def restore_duals(self) -> None:
        duals = np.zeros(len(self.pressure))
        for ids, line in zip(self.order, self.lines, strict=False):
            duals[ids] = line.dual / self.pressure[ids]
        ends = list(accumulate(len(each.rows) for each in self.conditions))
        for condition, dual in zip(self.conditions, np.split(duals, ends), strict=False):
            condition.dual = dual


@dataclass
class Definition:
    """A variable that equals ``rows``, by a condition in which it has the given entries."""

    key: int
    rows: Affine
    condition: Condition
    entries: tuple[Indices, Array]
    replaced: list[tuple[Use, Block]]

    def restore_value(self, values: dict[int, Array]) -> None:
        values[self.key] = self.rows.at(values)

    def restore_duals(self) -> None:
        """The Lagrangian's gradient in the variable is zero."""
        gradient = sum((b.pull(use.dual) for use, b in self.replaced), np.zeros(len(self.rows)))
        self.condition.dual = -gradient[self.entries[0]] / self.entries[1]


def remove_slacks(model: Model, variables: dict[int, object]) -> list[Slack | Definition]:
    """Remove from a model what variables it can do without, and return the steps in order."""
    steps: list[Slack | Definition] = []
    for remove in (_substitute, _press):
        for key in sorted(model.sizes, key=lambda key: -model.sizes[key]):
            if len(model.sizes) > 1 and (step := remove(model, key, variables[key])):
                del model.sizes[key]
                steps.append(step)
    return steps


def _substitute(model: Model, key: int, source: object) -> Definition | None:
    uses = [(use, use.rows.blocks[key]) for use in model.uses if key in use.rows.blocks]
    if not any(isinstance(use, Condition) and use.is_equality for use, _ in uses):
        return None
    # Inside a product with a matrix, the definition would be multiplied out.
    entries = [found for _, block in uses if (found := block.entries()) is not None]
    if len(entries) < len(uses) or any(np.count_nonzero(f) > model.sizes[key] for _, f in entries):
        return None
    for (use, _), (ids, factors) in zip(uses, entries, strict=True):
        defines = isinstance(use, Condition) and use.is_equality and len(use.rows.blocks) > 1
        if defines and _covers(ids, factors, model.sizes[key]):
            assert isinstance(use, Condition)
            rows = use.rows.without(key).times(-1 / factors).take(np.argsort(ids))
            model.conditions.remove(use)
            for (other, _), (its_ids, its_factors) in zip(uses, entries, strict=True):
                if other is not use:
                    other.rows = other.rows.without(key) + rows.take(its_ids).times(its_factors)
            replaced = [each for each in uses if each[0] is not use]
            return Definition(key, rows, use, (ids, factors), replaced)
    return None


def _covers(ids: Indices, factors: Array, size: int) -> bool:
    """Whether some rows hold each entry of a variable once."""
    return len(ids) == size and bool(factors.all() and np.bincount(ids, minlength=size).all())


def _press(model: Model, key: int, source: object) -> Slack | None:
    size = model.sizes[key]
    conditions = [each for each in model.conditions if key in each.rows.blocks]
    costs = [s for s in model.summands if any(key in line.rows.blocks for line in s.lines)]
    if not conditions or any(each.is_equality for each in conditions):
        return None
    entries = [found for each in conditions if (found := each.rows.blocks[key].entries())]
    if len(entries) < len(conditions) or (summand := _cost(costs, key, size, source)) is None:
        return None
    ids, factors = map(np.concatenate, zip(*entries, strict=True))
    counts = np.bincount(ids, minlength=size)
    if factors.max() >= 0 or np.ptp(counts) or counts[0] > _MOST_LINES:
        return None
    order = np.argsort(ids, kind="stable").reshape(size, -1).T
    floors = [
        each.rows.without(key).times(-1 / its_factors)
        for each, (_, its_factors) in zip(conditions, entries, strict=True)
    ]
    if all(_covers(*each, size) for each in entries):  # Then no data need be copied.
        lines = [rows.take(np.argsort(e[0])) for rows, e in zip(floors, entries, strict=True)]
    else:
        lines = list(map(Affine.stack(floors).take, order))
    if summand.function is not None:  # An even function is least at zero.
        lines.append(Affine.constant(np.zeros(size)))
    summand.lines = [Use(line) for line in lines]
    for each in costs:
        each.lines[0].rows = each.lines[0].rows.without(key)
    model.conditions = [each for each in model.conditions if key not in each.rows.blocks]
    model.summands = [each for each in model.summands if each.is_linear or each not in costs]
    model.summands.append(summand)
    return Slack(key, summand.lines, conditions, order, -factors)


def _cost(costs: list[Summand], key: int, size: int, source: object) -> Summand | None:
    """Return the summand that a variable's costs come to, if they rise with each of its entries."""
    if len({each.branch for each in costs}) > 1:
        return None
    branch = costs[0].branch if costs else None
    if all(each.is_linear for each in costs):
        pulls = (each.lines[0].rows.blocks[key].pull(each.weight) for each in costs)
        weight = sum(pulls, np.zeros(size))
        return Summand(weight, [], None, source, branch) if weight.min() >= 0 else None
    cost, rows = costs[0], costs[0].lines[0].rows
    if len(costs) > 1 or len(cost.lines) > 1 or cost.weight.min() < 0 or cost.function is None:
        return None
    if len(rows.blocks) > 1 or rows.vector.any() or not cost.function.one_sided():
        return None
    entries = rows.blocks[key].entries()
    if entries is None or not _covers(*entries, size) or not np.all(np.abs(entries[1]) == 1):
        return None
    return Summand(cost.weight[np.argsort(entries[0])], [], cost.function, cost.source, branch)
