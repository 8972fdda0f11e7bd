"""Convex learning problems, solved fast and with a proof for every answer."""

import sys

import lazy_loader

from pusolve import moved

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each is loaded on first use, so that importing
# pusolve is quick, and loads neither cvxpy nor scikit-learn.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from pusolve import *` leaves the modules out, since plots needs an extra.
__all__ = [name for name in _names if name not in ("plots", "testing", "theory")]

sys.meta_path.insert(0, moved.OldModules())
