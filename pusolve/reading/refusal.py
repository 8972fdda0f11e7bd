"""The error for a program that is no pusolve problem, in the words that its author typed."""

import textwrap
from typing import Any

import cvxpy as cp
from cvxpy.constraints import Equality, Inequality

from pusolve.errors import InputError

_SHOWN = 4  # A constant with more entries is shown by its shape, and a longer list is cut.
_FOR_WHOLE_NUMBERS = ("GUROBI", "MOSEK", "CPLEX", "COPT", "XPRESS", "SCIP")
_OPERATORS = {
    "AddExpression": " + ",
    "MulExpression": " @ ",
    "multiply": " * ",
    "DivExpression": " / ",
    Equality.__name__: " == ",
    Inequality.__name__: " <= ",
}
# By the name of cvxpy's class, where the function that makes it has another.
_TYPED = {"Pnorm": "norm", "QuadForm": "quad_form", "GeoMean": "geo_mean", "diag_vec": "diag"}
_SHORT = {
    ("quad_over_lin", 1): "sum_squares",
    ("maximum", 0): "pos",
    ("power", 2): "square",
    ("power", 0.5): "sqrt",
    ("power", -1): "inv_pos",
}
_UNTYPED = ("Promote", "broadcast_to", "reshape", "conj")  # What cvxpy adds on its own.


def advice(program: cp.Problem) -> str:
    """Return how to solve a program with a solver of cvxpy's."""
    if not program.is_dcp():
        return "It breaks cvxpy's rules of convexity (DCP) too, so CLARABEL would refuse it as well"
    if not program.is_mixed_integer():
        return "Use program.solve(solver='CLARABEL')"
    able = ("HIGHS",) * program.is_lp() + _FOR_WHOLE_NUMBERS
    if name := next((name for name in able if name in cp.installed_solvers()), None):
        return f"Use program.solve(solver={name!r})"
    return "Install SCIP with `pip install pyscipopt`, and use program.solve(solver='SCIP')"


def refusal(program: cp.Problem, cause: str) -> InputError:
    """Return the error that gives the cause, and a solver of cvxpy's that takes the program."""
    return InputError(f"pusolve cannot read this program. {cause.rstrip('.')}. {advice(program)}.")


def show(part: Any) -> str:
    """Return an expression or a constraint on one line, without its data."""
    return textwrap.shorten(_text(part), 300, placeholder=" ...")


def _text(part: Any, is_operand: bool = False) -> str:
    kind = type(part).__name__.removesuffix("Approx").removesuffix("Atom")
    if isinstance(part, cp.Constant):
        shape = " × ".join(f"{length:,}" for length in part.shape)
        return f"<{shape}>" if part.size > _SHOWN else part.name()
    if not part.args:
        return part.name()
    if kind in _UNTYPED or kind.endswith("_wrap"):
        return _text(part.args[0], is_operand)
    if kind == "NegExpression":
        return f"-{_text(part.args[0], True)}"
    if kind in ("index", "special_index", "transpose"):
        stand_in = cp.Variable(part.args[0].shape, name=_text(part.args[0], True))
        return textwrap.shorten(str(part.copy([stand_in])), 60, placeholder=" ...]")
    is_product = kind.endswith(("multiply", "MulExpression", "DivExpression"))
    args = [_text(arg, is_product) for arg in part.args[:_SHOWN]] + ["..."] * bool(
        part.args[_SHOWN:]
    )
    if kind in _OPERATORS:
        text = _OPERATORS[kind].join(args).replace("+ -", "- ")
        return f"({text})" if is_operand and not is_product else text
    name = _TYPED.get(kind, kind.lower() if hasattr(cp, kind.lower()) else kind)
    if kind in ("Pnorm", "Power"):
        args.append(f"{float(part.original_p if kind == 'Pnorm' else part.p.value):g}")
    if kind == "Huber":
        args.append(_text(part.M))
    for (long, last), short in _SHORT.items():
        if name == long and [each.removesuffix(".0") for each in args[1:]] == [str(last)]:
            name, args = short, args[:1]
    if getattr(part, "axis", None) is not None and part.size > 1:
        args.append(f"axis={part.axis}")
    return f"{name}({', '.join(args)})"
