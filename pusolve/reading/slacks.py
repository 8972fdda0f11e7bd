"""Remove the variables that only stand for a function of the others.

A slack lies on one side of some lines, and the objective presses it onto the nearest. A defined
variable is set by an equality, or gains nothing by leaving its only limit on one side.
"""

from dataclasses import replace

import numpy as np

from pusolve.losses import Array
from pusolve.reading.affine import Affine, Values
from pusolve.reading.model import Model, Summand, Use
from pusolve.rows import Indices

_MOST_LINES = 16  # A variable above more lines than this, as in a minimax fit, stays a variable.


def remove_slacks(model: Model) -> None:
    """Remove from a model what variables it can do without."""
    # An unknown above a curve cannot be pressed, but the largest of lines that hold it can.
    curved = [each for each in model.conditions if each.summand]
    tops = {k for c in curved if c.is_limit and len(c.rows) > 1 for k in c.rows.blocks if k < 0}
    lone = {k for c in curved if len(c.rows) == 1 for k in c.rows.blocks if k < 0}
    for each in (each for each in model.summands if each.lines[1:]):
        n_held = [sum(bool(x.rows.blocks.keys() & k) for x in each.lines) for k in (tops, lone)]
        if n_held[0] or (n_held[1] > 1 and len(each.lines[0].rows) == 1):
            each.lines = [model.above(each.lines)]
    before = 0
    while before != (before := len(model.sizes)):
        for remove in (_substitute, _press):
            for key in sorted(model.sizes, key=lambda key: (key > 0, -model.sizes[key])):
                if len(model.sizes) > 1 and remove(model, key):
                    del model.sizes[key]


def cancel_slope(model: Model, key: int, at: Values) -> None:
    """Lower a model's objective, so that its linear terms no longer keep a variable from removal.

    A share of the variable's only other cost becomes its tangent, which cancels them. Under one
    condition alone that loses nothing at the optimum, if the values are there.
    """
    uses = [(s, line) for s in model.summands for line in s.lines if key in line.rows.blocks]
    linear, bent = ([use for use in uses if use[0].is_linear == each] for each in (True, False))
    if len(bent) != 1 or sum(key in each.rows.blocks for each in model.conditions) != 1:
        return
    ((cost, line),), size = bent, model.sizes[key]
    f, entries = cost.function, line.rows.blocks[key].entries()
    if not (_rises(cost) and entries and _covers(*entries, size)) or (f and f.width):
        return
    z = line.rows.at(at)
    value, slope = (f.value(z), f.slope(z)) if f else (z, np.ones(size))
    pulls = (use.rows.blocks[key].pull(each.weight) for each, use in linear)
    pull = sum(pulls, np.zeros(size))[entries[0]]
    share = np.where(pull == 0, 0.0, -pull / entries[1] / slope)
    if np.all((share >= 0) & (share <= cost.weight)):
        tangent = line.rows.without(key).times(slope) + Affine.constant(value - slope * z)
        model.summands.append(Summand(share, [Use(tangent)], None, cost.source))
        cost.weight = cost.weight - share
        for _, use in linear:
            use.rows = use.rows.without(key)


def _rises(cost: Summand) -> bool:
    """Whether a summand is curved, and rises with each of its lines."""
    is_rising = cost.function.fades if cost.function else cost.lines[1:]
    return bool(is_rising and cost.weight.min() >= 0)


def _covers(ids: Indices, factors: Array, size: int) -> bool:
    """Whether some rows hold each entry of a variable once."""
    return len(ids) == size and bool(factors.all() and np.bincount(ids, minlength=size).all())


def _substitute(model: Model, key: int) -> bool:
    size, conditions = model.sizes[key], [c for c in model.conditions if key in c.rows.blocks]
    lines = [line for each in model.costs for line in each.lines if key in line.rows.blocks]
    # A line that a cost rises with is as good as held below a limit.
    rising = {line for each in filter(_rises, model.summands) for line in each.lines}
    is_idle = rising.issuperset(lines) and not any(each.is_equality for each in conditions)
    if not conditions or not (is_idle or any(each.is_equality for each in conditions)):
        return False
    uses: list[Use] = [*conditions, *lines]
    # Inside a product with a matrix, the definition would be multiplied out.
    entries = [found for use in uses if (found := use.rows.blocks[key].entries()) is not None]
    if len(entries) < len(uses):
        return False
    is_repeated = any(np.count_nonzero(factors) > size for _, factors in entries)
    for number, (condition, (ids, factors)) in enumerate(zip(conditions, entries, strict=False)):
        rows, others = condition.rows.without(key), [*zip(uses, entries, strict=True)]
        del others[number]
        if condition.summand or not _covers(ids, factors, size):
            continue
        if is_idle:
            side = np.sign(factors[np.argsort(ids)])
            defines = bool(others) and all(np.all(side[i] * f <= 0) for _, (i, f) in others)
        else:
            # A variable of the user's is not given up for an unknown of ours.
            defines = condition.is_equality and min(rows.blocks, default=0) > 0
        if defines and not (is_repeated and any(b.entries() is None for b in rows.blocks.values())):
            break
    else:
        return False
    rows = rows.times(-1 / factors).take(np.argsort(ids))
    model.conditions.remove(condition)
    for use, (its_ids, its_factors) in others:
        use.rows = use.rows.without(key) + rows.take(its_ids).times(its_factors)

    def restore_duals(values: Values) -> None:
        """The Lagrangian's gradient in the variable is zero."""
        pulls = (np.bincount(i, f * use.dual, size) for use, (i, f) in others)
        condition.dual = -sum(pulls, np.zeros(size))[ids] / factors

    model.undo_values.append(lambda values: values.update({key: rows.at(values)}))
    model.undo_duals.append(restore_duals)
    return True


def _press(model: Model, key: int) -> bool:
    size, conditions = model.sizes[key], [c for c in model.conditions if key in c.rows.blocks]
    if not conditions or any(each.is_equality for each in conditions):
        return False
    costs = [s for s in model.costs if any(key in line.rows.blocks for line in s.lines)]
    entries = [found for each in conditions if (found := each.rows.blocks[key].entries())]
    curved = next((each.summand for each in conditions if each.summand), None)
    if len(entries) < len(conditions) or not set(costs) <= set(model.summands):
        return False
    ids, factors = map(np.concatenate, zip(*entries, strict=True))
    # Times this sign, the variable lies above the lines.
    counts, sign = np.bincount(ids, minlength=size), -np.sign(factors[0])
    most = _MOST_LINES if np.ptp(counts) else max(_MOST_LINES, size)  # A row's classes may be many.
    if (sign * factors).max() >= 0 or not 0 < counts.min() <= counts.max() <= most:
        return False
    cost = _cost(costs, key, size, sign)
    if cost is None or (curved and (counts.max() > 1 or conditions[1:] or cost.function)):
        return False
    ends, pressure = np.cumsum([0, *(len(each.rows) for each in conditions)]), np.abs(factors)
    floors = [
        each.rows.without(key).times(1 / np.abs(its_factors))
        for each, (_, its_factors) in zip(conditions, entries, strict=True)
    ]
    # For the entries that lie above equally many lines: each line's rows, and the line.
    order, first = np.argsort(ids, kind="stable"), np.cumsum(counts) - counts
    pressed: list[tuple[Indices, Indices, Affine, Use]] = []
    model.summands = [each for each in model.summands if each.is_linear or each not in costs]
    for count in np.unique(counts):
        chosen, lines = np.flatnonzero(counts == count), []
        for picks in order[first[chosen] + np.arange(count)[:, None]]:
            lines.append(line := Use(_gathered(floors, ends, picks)))
            pressed.append((chosen, picks, line.rows, line))
        if cost.function is not None:  # An even function is least at zero.
            lines.append(Use(Affine.constant(np.zeros(len(chosen)))))
        model.summands.append(replace(cost, weight=cost.weight[chosen], lines=lines))
    if curved:
        each_row = np.repeat(cost.weight[ids] / pressure, len(curved.weight) // size)
        model.summands.append(replace(curved, weight=curved.weight * each_row, branch=cost.branch))
        curved = replace(curved, lines=[Use(line.rows) for line in curved.lines])
    squared = cost.function and costs[0].lines[0].rows.blocks[key].entries()
    for each in costs:
        each.lines[0].rows = each.lines[0].rows.without(key)
    model.conditions = [each for each in model.conditions if key not in each.rows.blocks]

    def restore_value(values: dict[int, Array]) -> None:
        value = np.full(size, 0.0 if cost.function else -np.inf)
        for chosen, _, rows, _ in pressed:
            value[chosen] = np.maximum(value[chosen], rows.at(values))
        if curved:
            value[ids] += curved.terms(values).reshape(size, -1).sum(axis=1) / pressure
        values[key] = sign * value

    def restore_duals(values: Values) -> None:
        duals = np.zeros(len(ids))
        for _, picks, _, line in pressed:
            duals[picks] = line.dual
        for condition, dual in zip(conditions, np.split(duals / pressure, ends[1:-1]), strict=True):
            condition.dual = dual
        if squared:
            costs[0].lines[0].dual = sign * np.bincount(ids, duals)[squared[0]] * squared[1]

    model.undo_values.append(restore_value)
    model.undo_duals.append(restore_duals)
    return True


def _gathered(parts: list[Affine], ends: Indices, picks: Indices) -> Affine:
    """Return some rows of the parts' stack, and copy no others."""
    owners = np.searchsorted(ends, picks, side="right") - 1
    found = Affine.stack([parts[k].take(picks[owners == k] - ends[k]) for k in np.unique(owners)])
    return found.take(np.argsort(np.argsort(owners, kind="stable")))


def _cost(costs: list[Summand], key: int, size: int, sign: float) -> Summand | None:
    """Return the summand that a variable's costs come to, if they rise with sign·each entry."""
    if len({each.branch for each in costs}) > 1:
        return None
    if all(each.is_linear for each in costs):
        pulls = (each.lines[0].rows.blocks[key].pull(each.weight) for each in costs)
        weight, branch = sign * sum(pulls, np.zeros(size)), costs[0].branch if costs else None
        return Summand(weight, [], None, None, branch) if weight.min() >= 0 else None
    cost, rows = costs[0], costs[0].lines[0].rows
    if len(costs) > 1 or len(cost.lines) > 1 or cost.weight.min() < 0 or cost.function is None:
        return None
    if len(rows.blocks) > 1 or rows.vector.any() or not cost.function.one_sided():
        return None
    entries = rows.blocks[key].entries()
    if entries is None or not _covers(*entries, size) or not np.all(np.abs(entries[1]) == 1):
        return None
    return replace(cost, weight=cost.weight[np.argsort(entries[0])])
