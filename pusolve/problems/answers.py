"""The shapes in which a user may hand over a model."""

from typing import Any

from scipy import sparse


def split_answer(answer: Any) -> tuple[Any, Any]:
    """Return the coefficients and intercept, unchecked.

    ``answer`` is an object with ``coef`` or ``coef_``, a pair (coef, intercept), or coef alone.
    """
    for suffix in ("", "_"):
        if hasattr(answer, f"coef{suffix}"):
            coef = getattr(answer, f"coef{suffix}")
            intercept = getattr(answer, f"intercept{suffix}", 0.0)
            return coef.toarray() if sparse.issparse(coef) else coef, intercept
    # Two bare numbers are two coefficients, and a 0-d array has a __len__ that raises.
    is_pair = isinstance(answer, tuple | list) and len(answer) == 2
    if is_pair and hasattr(answer[0], "__len__") and getattr(answer[0], "shape", None) != ():
        return answer[0], answer[1]
    return answer, 0.0
