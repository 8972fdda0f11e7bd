"""The normal form that native solvers and the certificate share, and its calculus."""

from pusolve.form.normal import Expansion, NormalForm, prepare_rows
from pusolve.form.pointwise import POINTWISE, Kinked, Logistic, Smoothed, Squared

__all__ = [
    "POINTWISE",
    "Expansion",
    "Kinked",
    "Logistic",
    "NormalForm",
    "Smoothed",
    "Squared",
    "prepare_rows",
]
