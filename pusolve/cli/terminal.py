"""Keep text from a user's file from acting on a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the control characters with which text could move, colour or hide output."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
