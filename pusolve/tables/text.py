"""Make a user's text safe to show or to write."""

import re

# Characters with which text could move, colour or hide output, and those that XML cannot hold.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out the control characters."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
