"""``--l1``, ``--lower`` and ``--upper``: the penalty and the bounds of a stated problem."""

from argparse import Namespace
from typing import Any

import numpy as np

import pusolve
from pusolve.cli.flags import EVERY
from pusolve.errors import InputError
from pusolve.learn.saved.transform import Transform
from pusolve.tables.encoding import Encoder
from pusolve.tables.table import listing, quote


def penalty_settings(args: Namespace) -> dict[str, Any]:
    """The flags that were given, as a model stores them."""
    given = {"l1": args.l1, "lower": dict(args.lower), "upper": dict(args.upper)}
    return {name: value for name, value in given.items() if value}


def _end(bounds: dict[str, float], encoder: Encoder, flag: str, absent: float) -> np.ndarray:
    end = np.full(encoder.width, bounds.get(EVERY, absent))
    for name in (name for name in bounds if name != EVERY):
        found = encoder.positions_of(name)
        if not found:
            names = listing(encoder.feature_names or (), 30) or "x1, x2... by their indices"
            raise InputError(f"{flag} names {quote(name)}, which is no feature. They are {names}.")
        end[found] = bounds[name]
    return end


def ends(settings: dict[str, Any], encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each coefficient."""
    lower = _end(settings.get("lower", {}), encoder, "--lower", -np.inf)
    upper = _end(settings.get("upper", {}), encoder, "--upper", np.inf)
    for j in np.flatnonzero(lower > upper)[:1]:
        raise InputError(
            f"No coefficient of {quote(encoder.name_of(j))} is at least {lower[j]:g} (--lower) and "
            f"at most {upper[j]:g} (--upper). Widen one of them."
        )
    return lower, upper


def penalty_options(
    settings: dict[str, Any], encoder: Encoder, transform: Transform, *, ridge: bool
) -> dict[str, Any]:
    """The ``penalty`` and ``constraints`` that a problem takes for these settings."""
    options: dict[str, Any] = {}
    if share := settings.get("l1"):
        # The rest goes to the problem's own penalty, which is ‖w‖² for ridge and ½‖w‖² otherwise.
        rest = (1 - share) * (2 if ridge else 1)
        options["penalty"] = share * pusolve.l1() + rest * pusolve.l2() if rest else pusolve.l1()
    if settings.keys() & {"lower", "upper"}:
        # The bounds are in the columns' own units, as the saved coefficients are.
        scale = 1.0 if transform.scale is None else transform.scale
        options["constraints"] = [pusolve.bounds(*(x * scale for x in ends(settings, encoder)))]
    return options
