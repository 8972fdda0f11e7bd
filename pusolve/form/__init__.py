"""The one form that native solvers and the certificate see, and its calculus."""

from pusolve.form.coordinates import Coordinates
from pusolve.form.expansion import Expansion, expand
from pusolve.form.family import Family, Moments, Weights
from pusolve.form.form import Form
from pusolve.form.parts import Label, Mean, Part, Source

__all__ = [
    "Coordinates",
    "Expansion",
    "Family",
    "Form",
    "Label",
    "Mean",
    "Moments",
    "Part",
    "Source",
    "Weights",
    "expand",
]
