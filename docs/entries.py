"""The lists of the API page, which a git host shows as they are, as entries for mkdocstrings."""

import json
import re
from typing import NamedTuple

_ITEM = re.compile(r"- (`.*`)(?:: (.*))?")
_SHADOWED = {"pusolve.solve": "pusolve.solvers.solve.solve"}  # A module has the same name.


class Entry(NamedTuple):
    path: str
    is_called: bool
    members: list[str]

    def directive(self):
        options = {"merge_init_into_class": self.is_called, "show_attribute_values": False}
        if self.members:
            options |= {"members": self.members, "inherited_members": True}
        return f"::: {_SHADOWED.get(self.path, self.path)}\n    options: {json.dumps(options)}\n"


def read(page):
    """Yield the page's lines, with an ``Entry`` for each name in place of a list's item."""
    module = "pusolve"
    for line in page.splitlines():
        if line.startswith("## "):
            module = line[4:-1] if line.startswith("## `") else "pusolve"
        if item := _ITEM.fullmatch(line):
            for name, call in re.findall(r"`(\w+)(\(\))?`", item[1]):
                yield Entry(f"{module}.{name}", bool(call), re.findall(r"\w+", item[2] or ""))
        else:
            yield line


def expanded(page):
    return "\n".join(each if isinstance(each, str) else each.directive() for each in read(page))
