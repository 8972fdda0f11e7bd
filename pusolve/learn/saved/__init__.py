"""Saved models: what one is, its JSON form, and how an estimator becomes one."""
