"""Factorisations, doubled precision and bounds on rounding error. Nothing here knows a problem."""
