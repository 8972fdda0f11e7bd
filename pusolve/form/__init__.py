"""The one form that native solvers and the certificate see, and its calculus."""

from pusolve.form.coordinates import Coordinates
from pusolve.form.expansion import Expansion, expand
from pusolve.form.form import Form
from pusolve.form.parts import Label, Mean, Part, Source

__all__ = ["Coordinates", "Expansion", "Form", "Label", "Mean", "Part", "Source", "expand"]
