"""Where version 1 pickles look for ``QP``."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name == "QP":
        return import_module("pusolve.programs").QP
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
