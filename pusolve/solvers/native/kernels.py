"""The inner loops that NumPy cannot express. Importing this module imports Numba.

Each call does a bounded amount of work and returns, so that Ctrl-C and the time limit are seen.
Nothing here is trusted: the certificate judges what comes of it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from pusolve.losses import Array
from pusolve.process import awaited_by_fork

awaited_by_fork(global_compiler_lock)

# Sums may be reordered and fused, which lets them vectorise. Infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}
_CONSTANT = 1e-12  # A column that keeps this share of its curvature once centred is a constant.
_LOST = 1e-15  # What rounding leaves of a large move, as a share of it.
_PRESSING = 0.1  # The share of the last sweep's largest miss from which a row moves.


class _Cache(FunctionCache):
    """Numba's cache on disk, whose troubles cost a compilation and never a solve."""

    def load_overload(self, *request: Any) -> Any:
        return self._tried(super().load_overload, *request)

    def save_overload(self, *entry: Any) -> None:
        self._tried(super().save_overload, *entry)

    def _tried(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except Exception:  # A damaged pickle may raise anything.
            with suppress(OSError):
                self.flush()  # Empties the index, which may now point to damaged or older code.
            return None


def _compiled(function: Callable[..., Any]) -> Any:
    loop = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError, OSError):  # Without a folder to write in, each process compiles.
        loop._cache = _Cache(function)
    return loop


@_compiled
def _proximal(x: float, slope: float, bend: float, lasso: float, low: float, high: float) -> float:
    """Minimise slope·s + bend·s²/2 + lasso·|x + s| over low ≤ x + s ≤ high, and return x + s."""
    free, reach = x - slope / bend, lasso / bend
    return min(max(free - min(max(free, -reach), reach), low), high)


@_compiled
def sweep_gram(
    hessian: Array,
    slope: Array,
    x: Array,
    terms: Array,
    tolerance: Array,
    sweeps: int,
    stretch: float,
) -> bool:
    """Descend on a quadratic model by coordinates. ``x`` and its ``slope`` change in place.

    The rows of ``terms`` are the ℓ₁ weights and the lower and upper bounds. The last coordinate is
    the intercept, which follows every move. Returns whether a sweep found every coordinate's slope
    within its ``tolerance``. Each step is ``stretch`` times the best one, which must be below 2.
    """
    last = len(x) - 1
    lean, done = hessian[last] / hessian[last, last], False
    for _ in range(sweeps):
        done = True
        for j in range(last):
            row = hessian[j]
            bend = max(row[j] - lean[j] * row[last], _CONSTANT * row[j])
            centred = slope[j] - lean[j] * slope[last]
            new = _proximal(x[j], centred, bend / stretch, terms[0, j], terms[1, j], terms[2, j])
            step = new - x[j]
            if step != 0:
                x[j], done = new, done and abs(step) * bend <= tolerance[j]
                for k in range(last + 1):
                    slope[k] += step * row[k]
        if done:
            break
    step = -slope[last] / hessian[last, last]
    x[last] += step
    for k in range(last + 1):
        slope[k] += step * hessian[last, k]
    return done


@_compiled
def _pivot(table: Array, j: int) -> None:
    """Exchange what is known of one coordinate for what is not."""
    inverse, row = 1 / table[j, j], table[j]
    for k in range(len(row)):
        row[k] *= inverse
    for i in range(len(row)):
        line, factor = table[i], table[i, j]
        if i != j:
            for k in range(len(row)):
                line[k] -= factor * row[k]
            line[j] = -factor * inverse
    row[j] = inverse


@_compiled
def exchange(table: Array, free: Any, x: Array, members: Array, terms: Array, found: Array) -> int:
    """Do a ``Tableau``'s step with one exchange at a time, each member starting from the last.

    ``x`` is a feasible point. Each member has five rows: θ, the gradient there, the penalty's
    slopes above and below zero, and a tolerance. The rows of ``terms`` are the bounds, and the root
    of the Hessian's diagonal. Returns how many rows of ``found`` were filled.
    """
    lower, upper, roots, p = terms[0], terms[1], terms[2], len(x)
    way, unknown, rises = np.empty(p), np.empty(p), np.empty(p, np.bool_)
    for m in range(len(members)):
        own = members[m]
        theta, gradient, rising, falling, tolerance = own[0], own[1], own[2], own[3], own[4]
        for j in range(p):
            if free[j] and not (
                lower[j] < x[j] < upper[j] and (x[j] != 0 or rising[j] == falling[j])
            ):
                _pivot(table, j)
                free[j] = False
            rises[j], unknown[j] = x[j] > 0, 0.0
        for j in range(p):
            pull = rising[j] if rises[j] else falling[j]
            known, row = -gradient[j] - pull if free[j] else x[j] - theta[j], table[j]
            if known != 0:
                for k in range(p):
                    unknown[k] += known * row[k]
        # A coordinate that is pressed moves first, and is freed only once nothing stops it. So the
        # table never holds one that depends on the others.
        mover, count = -1, 0
        while True:
            count, push = count + 1, 0.0
            if count > 8 * p + 8 or (mover >= 0 and not table[mover, mover] > 0):
                return m
            if mover >= 0:
                pull = rising[mover] if rises[mover] else falling[mover]
                push = -(gradient[mover] + unknown[mover] + pull) / table[mover, mover]
            stopped, share, stop, row = -1, 1.0, 0.0, table[max(mover, 0)]
            for j in range(p):
                way[j] = (
                    theta[j] + unknown[j] + push * row[j] - x[j] if free[j] else push * (j == mover)
                )
                reached = x[j] + way[j]
                crossed = rising[j] > falling[j] and rises[j] != (reached > 0)
                end = min(max(0.0 if crossed else reached, lower[j]), upper[j])
                if way[j] != 0 and end != reached and (end - x[j]) / way[j] < share:
                    stopped, share, stop = j, (end - x[j]) / way[j], end
            for j in range(p):
                x[j] = stop if j == stopped else min(max(x[j] + share * way[j], lower[j]), upper[j])
                unknown[j] += share * push * row[j]
            j = stopped if stopped >= 0 else mover
            if j >= 0 and (free[j] or stopped < 0):
                _pivot(table, j)
                own_slope = -gradient[j] - (rising[j] if rises[j] else falling[j])
                change = x[j] - theta[j] - unknown[j] if free[j] else 0.0
                unknown[j], free[j] = own_slope if free[j] else x[j] - theta[j], not free[j]
                for k in range(p):
                    unknown[k] += change * table[j, k]
            if stopped >= 0 and stopped != mover:
                continue
            mover, most = -1, 0.0
            for j in range(p):
                slope = gradient[j] + unknown[j]
                up = (-slope - (falling[j] if x[j] < 0 else rising[j])) * (x[j] < upper[j])
                down = (slope + (rising[j] if x[j] > 0 else falling[j])) * (x[j] > lower[j])
                if not free[j] and max(up, down) - tolerance[j] > most * roots[j]:
                    mover, most = j, (max(up, down) - tolerance[j]) / roots[j]
                    rises[j] = x[j] > 0 or (x[j] == 0 and up > down)
            if mover < 0:
                break
        for j in range(p):
            found[m, j] = x[j]
    return len(members)


@_compiled
def _release(Q: Array, R: Array, held: Any, first: int, k: int) -> None:
    """Take one of the rows ``held`` out of their factors RQ by rotations, which leaves k rows."""
    for i in range(first, k):
        held[i] = held[i + 1]
        for c in range(i + 2):
            R[i, c] = R[i + 1, c]
        length = (R[i, i] ** 2 + R[i, i + 1] ** 2) ** 0.5
        cos, sin, R[i, i], a, b = R[i, i] / length, R[i, i + 1] / length, length, Q[i], Q[i + 1]
        for c in range(i + 2, k + 1):
            left, right = R[c, i], R[c, i + 1]
            R[c, i], R[c, i + 1] = cos * left + sin * right, cos * right - sin * left
        for c in range(len(a)):
            a[c], b[c] = cos * a[c] + sin * b[c], cos * b[c] - sin * a[c]


@_compiled
def exchange_rows(
    rows: tuple[Array, Any, Any],
    facts: Array,
    ids: Any,
    terms: Array,
    order: Any,
    count: int,
    scale: Array,
    u: Array,
    x: Array,
    tol: float,
    work: float,
) -> float:
    """Ascend on the slopes u of kinks in z = A[ids]·x + offset. x moves by −scale²·A[ids]ᵀu.

    One slope moves at a time, and those of the rows that are held on their kinks follow it, as in
    the method of Goldfarb and Idnani. Times ``scale``, those rows are RQ, with Q orthogonal.

    ``rows`` has no columns if it is dense. ``facts`` holds each row's −y, and one more entry and
    its column. ``terms`` holds the offsets, the ends of u, and what makes the misses alike. The
    first ``count`` in ``order`` are in play, and others join them when those are right. Returns
    what is left of ``work``.
    """
    (values, columns, starts), d, low, high, k = rows, len(x), terms[1], terms[2], np.intp(0)
    Q, R, way, follow = np.zeros((d, d)), np.zeros((d + 1, d)), np.zeros(d), np.zeros(d)
    held, is_held, most = np.zeros(d, np.intp), np.zeros(len(u), np.bool_), np.inf
    for c in range(d):
        Q[c, c] = 1.0
    while work > 0:
        # A sweep leaves the rows that miss by far less than the last one's did.
        least, most, is_review = max(_PRESSING * most, tol), 0.0, most <= tol
        for place in range(count * is_review, len(u) if is_review else count):
            j = order[place]
            first, sign, last = starts[ids[j]], facts[0, ids[j]], np.intp(facts[2, ids[j]])
            length = np.intp(starts[ids[j] + 1] - first)
            while not is_held[j] and work > 0:
                z, work = facts[1, ids[j]] * x[last], work - 4 * length - 40
                for c in range(length * (len(columns) == 0)):
                    z += values[first + np.uint64(c)] * x[c]
                for c in range(length * (len(columns) > 0)):
                    z += values[first + np.uint64(c)] * x[columns[first + np.uint64(c)]]
                z = sign * z + terms[0, j]
                end, miss = high[j] if z > 0 else low[j], abs(z) * terms[3, j]
                if u[j] == end or miss <= tol:
                    break
                most, tol = max(most, miss), max(tol, _LOST * miss)
                if is_review:
                    order[place], order[count], count = order[count], j, count + 1
                if is_review or (miss <= least and not low[j] < u[j] < high[j]):
                    break
                for c in range(d):
                    way[c] = sign * facts[1, ids[j]] * scale[c] * (c == last)
                for c in range(length):
                    i = np.intp(columns[first + np.uint64(c)]) if len(columns) else c
                    way[i] += sign * values[first + np.uint64(c)] * scale[i]
                whole, bend, work = 0.0, 0.0, work - 8 * d * (d + 10)
                for i in range(d):
                    share = 0.0
                    for c in range(d):
                        share += Q[i, c] * way[c]
                    R[k, i] = follow[i] = share
                    whole, bend = whole + share**2, bend + share**2 * (i >= k)
                bend *= bend > (100 * _LOST) ** 2 * whole
                arrives = abs(z) < abs(end - u[j]) * bend
                step, stopped = z / bend if arrives else end - u[j], -1
                for i in range(k - 1, -1, -1):
                    share = follow[i] = follow[i] / R[i, i]
                    for c in range(i):
                        follow[c] -= share * R[i, c]
                    room = u[held[i]] - (low[held[i]] if share * z > 0 else high[held[i]])
                    if abs(room) < abs(share * step):
                        step, stopped = np.copysign(room / share, z), i
                if not abs(step) < np.inf:
                    return 0.0
                u[j] = u[j] + step if arrives or stopped >= 0 else end
                for i in range(k):
                    u[held[i]] -= step * follow[i]
                for c in range(d):
                    way[c] = 0.0
                for i in range(k, d * (bend > 0)):
                    share = follow[i]
                    for c in range(d):
                        way[c] += share * Q[i, c]
                for c in range(d):
                    x[c] -= step * scale[c] * way[c]
                if stopped >= 0:
                    i, k = held[stopped], k - 1
                    u[i], is_held[i] = low[i] if follow[stopped] * z > 0 else high[i], False
                    _release(Q, R, held, stopped, k)
                elif arrives:  # A reflection turns the next row of Q that way.
                    R[k, k] = root = -np.copysign(bend**0.5, follow[k])
                    follow[k] -= root
                    for c in range(d):
                        way[c] = (way[c] / root - Q[k, c]) / follow[k]
                    for i in range(k, d):
                        share = follow[i]
                        for c in range(d):
                            Q[i, c] += share * way[c]
                    held[k], is_held[j], k = j, True, k + 1
        if is_review and not most:
            break
    return work


@_compiled
def add_half_gram(rows: tuple[Array, Any, Any], curvature: Array, out: Array) -> None:
    """Add a matrix that, with its transpose, makes Σ curvature·xxᵀ over sparse rows."""
    values, columns, starts = rows
    for i in range(len(curvature)):
        if curvature[i] > 0:
            for k in range(starts[i], starts[i + 1]):
                line, factor = out[columns[k]], curvature[i] * values[k]
                line[columns[k]] += factor * values[k] / 2
                for other in range(starts[i], k):
                    line[columns[np.uint64(other)]] += factor * values[np.uint64(other)]


@_compiled
def weigh_columns(values: Array, rows: Any, starts: Any, curvature: Array, out: Array) -> None:
    """Put each column's Σ curvature·x² in the first row of ``out``, and Σ curvature·x in the next.

    The columns are compressed. ``rows`` is None if they are full.
    """
    for j in range(len(starts) - 1):
        column, squares, total = values[starts[j] : starts[j + 1]], 0.0, 0.0
        for k in range(len(column)):
            i = np.uint64(k) if rows is None else rows[starts[j] + np.uint64(k)]
            weighted = column[k] * curvature[i]
            squares, total = squares + weighted * column[k], total + weighted
        out[0, j], out[1, j] = squares, total


@_compiled
def sweep_columns(
    values: Array,
    rows: Any,
    starts: Any,
    curvature: Array,
    change: Array,
    model: Array,
    x: Array,
    terms: Array,
    tolerance: Array,
    stretch: float,
) -> bool:
    """Make one such sweep over such columns, for a model whose Hessian is never formed.

    ``change`` holds each row's curvature times the change in its score, the intercept's apart. The
    rows of ``model`` are the model's centre, its gradient there, the ridge, the Hessian's diagonal
    and the Hessian's last row.
    """
    centre, gradient, ridge, diagonal, cross = model[0], model[1], model[2], model[3], model[4]
    last, done = len(x) - 1, True
    for j in range(last):
        moved = x[last] - centre[last]
        slope = gradient[j] + ridge[j] * (x[j] - centre[j]) + cross[j] * moved
        column, first = values[starts[j] : starts[j + 1]], np.uint64(starts[j])
        for k in range(len(column)):
            i = np.uint64(k) if rows is None else rows[first + np.uint64(k)]
            slope += column[k] * change[i]
        lean = cross[j] / diagonal[last]
        bend = max(diagonal[j] - lean * cross[j], _CONSTANT * diagonal[j])
        new = _proximal(x[j], slope, bend / stretch, terms[0, j], terms[1, j], terms[2, j])
        step = new - x[j]
        if step != 0:
            x[j], done = new, done and abs(step) * bend <= tolerance[j]
            x[last] -= lean * step
            for k in range(len(column)):
                i = np.uint64(k) if rows is None else rows[first + np.uint64(k)]
                change[i] += step * column[k] * curvature[i]
    return done


@_compiled
def sweep_rows(
    rows: tuple[Array, Any, Any],
    facts: Array,
    pieces: Array,
    order: Any,
    seed: int,
    w: Array,
    intercept: Array,
    far: float,
    stretch: float,
) -> tuple[int, float, float]:
    """Ascend on the dual of a piecewise linear loss, once over the rows in ``order``, shuffled.

    The ridge is 1. Each row of ``facts`` holds a row's slope v, which changes in place, then −y,
    its offset, its weight, and its squared length, which is negative until it is known. Each row
    of ``pieces`` holds a kink and the slopes before and after it. ``intercept`` holds b and the
    inverse of its ridge. Each step is ``stretch`` times the best one.

    A row is set aside if its slope is right and it lies over ``far`` from every kink. Returns how
    many rows are left at the front of ``order``, their slack before their steps, and the largest
    change that a step asked of a score.
    """
    values, columns, starts = rows
    state = np.uint64(seed)
    for place in range(len(order) - 1, 0, -1):  # Knuth's generator leaves Numba's own untouched.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    kept, slack, largest = 0, 0.0, 0.0
    for place in range(len(order)):
        i = order[place]
        v, sign, weight = facts[i, 0], facts[i, 1], facts[i, 3]
        score = 0.0
        for k in range(starts[i], starts[i + 1]):
            score += values[k] * w[columns[k]]
        z = sign * (score + intercept[0] + facts[i, 2])
        nearest, miss, worst = np.inf, 0.0, 0.0
        for p in range(len(pieces)):
            past, low, high = z - pieces[p, 0], pieces[p, 1], pieces[p, 2]
            wrong = past * ((high if past > 0 else low) - min(max(v, low), high))
            nearest, miss = min(nearest, abs(past)), miss + wrong
            worst = max(worst, abs(past) if wrong > 0 else 0.0)
        if miss > 0 or nearest <= far:
            order[place], order[kept] = order[kept], i
            kept += 1
        if not miss > 0:
            continue
        slack, largest = slack + weight * miss, max(largest, worst)
        if facts[i, 4] < 0:
            length = 0.0
            for k in range(starts[i], starts[i + 1]):
                length += values[k] * values[k]
            facts[i, 4] = length
        # One step across all kinks: each piece takes its part of the move.
        bend, new = weight * (facts[i, 4] + intercept[1]) / stretch + 1e-300, pieces[0, 1]
        for p in range(len(pieces)):
            low, high = pieces[p, 1], pieces[p, 2]
            free = v + (z - pieces[p, 0]) / bend
            if free > low:
                new = min(free, high)
        facts[i, 0], step = new, weight * sign * (v - new)
        intercept[0] += step * intercept[1]
        for k in range(starts[i], starts[i + 1]):
            w[columns[k]] += step * values[k]
    return kept, slack, largest
