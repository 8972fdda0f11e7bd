"""The shapes in which a user may hand over a model."""

from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.options import as_number
from pusolve.rows import as_vector
from pusolve.rows.inputs import as_numbers, densified


def split_answer(answer: Any) -> tuple[Any, Any]:
    """Return the coefficients and intercept, unchecked.

    ``answer`` is an object with ``coef`` or ``coef_``, a linear layer of PyTorch, a pair
    (coef, intercept), or coef alone.
    """
    if hasattr(answer, "state_dict") and hasattr(answer, "weight"):
        return answer.weight, 0.0 if answer.bias is None else answer.bias
    for suffix in ("", "_"):
        if hasattr(answer, f"coef{suffix}"):
            coef = getattr(answer, f"coef{suffix}")
            intercept = getattr(answer, f"intercept{suffix}", 0.0)
            return densified(coef), intercept
    # Two bare numbers are two coefficients, and a 0-d array has a __len__ that raises.
    is_pair = isinstance(answer, tuple | list) and len(answer) == 2
    if is_pair and hasattr(answer[0], "__len__") and getattr(answer[0], "shape", None) != ():
        return answer[0], answer[1]
    return answer, 0.0


def untracked(values: Any) -> Any:
    """Return as a list a tensor, which ``asarray`` cannot read on a GPU or with its gradients."""
    return values.tolist() if hasattr(type(values), "detach") else values


def read_model(
    coef: Any, intercept: Any, n_features: int, fit_intercept: bool
) -> tuple[Array, float]:
    """Validate a user's answer; scikit-learn's shapes (1, d) and (1,) are taken too."""
    coef = as_numbers(untracked(coef), "coef")
    intercept = as_numbers(untracked(intercept), "intercept")
    if coef.ndim == 2 and len(coef) == 1:
        coef = coef[0]
    if intercept.shape == (1,):
        intercept = intercept[0]
    w = as_vector(coef, "coef", n_features, "feature")
    b = as_number(intercept, "intercept")
    if not np.isfinite(b):
        raise InputError(f"intercept must be finite, got {b}.")
    if b and not fit_intercept:
        raise InputError(
            f"intercept is {b:g}, but this problem fixes it at 0. Leave it out, or build the "
            "problem with fit_intercept=True."
        )
    return w, b
