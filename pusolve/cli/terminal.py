"""Make text fit for a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PYTHON_TO_FLAGS = {
    "Raise lam, standardise the features,": "Raise --lam, give --standardize,",
    "pass nonnegative=True": "give --risk nonnegative",
    "solver='auto'": "--solver auto",
    "build the problem with fit_intercept=True": "leave --no-intercept out",
    "fit_intercept=False": "--no-intercept",
}


def printable(text: str) -> str:
    """Spell out the control characters with which text could move, colour or hide output."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def in_flags(message: object) -> str:
    """The library's advice, for someone who has flags and no Python."""
    text = str(message)
    for python, flag in _PYTHON_TO_FLAGS.items():
        text = text.replace(python, flag)
    return text
