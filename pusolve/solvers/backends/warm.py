"""Starting points. OSQP and SCS gain little from a primal one without its multipliers."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from pusolve.losses import Array

_TIGHT = 1e-6  # The scaled variables are of order one.


def multipliers(A: Any, gradient: Array, room: Array) -> Array:
    """Return the y that best solves gradient + Aᵀy = 0, and is zero wherever a row has room.

    At an optimal start these are its multipliers, those of the rows on a kink included.
    """
    y, tight = np.zeros(len(room)), np.flatnonzero(room <= _TIGHT)
    y[tight] = lsmr(A.tocsr()[tight].T, -gradient, atol=1e-13, btol=1e-13, maxiter=500)[0]
    return y


def canonical_start(data: dict) -> tuple[Array, Array, Array]:
    """Return x, y and s for cvxpy's Ax + s = b, from the values of the variables that have one."""
    program, conic = data["param_prob"], "c" in data
    A = data["A"] if conic else sparse.vstack([data["A"], data["F"]], format="csc")
    b = data["b"] if conic else np.append(data["b"], data["G"])
    equal, linear = data["dims"].zero, data["dims"].zero + data["dims"].nonneg
    x = np.full(A.shape[1], np.nan)
    for variable in program.variables:
        if variable.value is not None:
            first = program.var_id_to_col[variable.id]
            x[first : first + variable.size] = variable.value
    # cvxpy's own variables stand for the arguments of squares, so the equalities define them.
    unknown, x = np.isnan(x), np.nan_to_num(x)
    if equal and unknown.any():
        x[unknown] = lsmr(A[:equal][:, unknown], (b - A @ x)[:equal], atol=1e-13, btol=1e-13)[0]
    s, y = b - A @ x, np.zeros(len(b))
    if linear == len(b):
        y = multipliers(A, data["c" if conic else "q"] + (data["P"] @ x if "P" in data else 0), s)
        y[equal:] = np.maximum(y[equal:], 0)
    return x, y, s


def move_origin(data: dict, variable: Any) -> Array:
    """Count a variable of cvxpy's QP from its value, or from a random point. Return that origin.

    HiGHS starts with its free variables at zero. At w = 0 all rows reach a kink together, and its
    active-set method stalls on the ties.
    """
    origin = variable.value
    if origin is None or not origin.any():
        origin = np.random.default_rng(0).normal(size=variable.size) / np.sqrt(variable.size)
    x, first = np.zeros(len(data["q"])), data["param_prob"].var_id_to_col[variable.id]
    x[first : first + variable.size] = origin
    data["q"] = data["q"] + data["P"] @ x
    data["b"], data["G"] = data["b"] - data["A"] @ x, data["G"] - data["F"] @ x
    return origin
