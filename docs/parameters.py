"""A Griffe extension that keeps parameters together where a docstring lists them on one line.

Griffe would repeat the entry for each, and give them all the type and default of the first.
"""

import re
from itertools import groupby

import griffe


class Together(griffe.Extension):
    def on_object(self, *, obj, **_):
        for section in obj.docstring.parsed if obj.docstring else ():
            if section.kind is griffe.DocstringSectionKind.parameters:
                section.value = list(_regrouped(section.value, obj.docstring.value))


def _regrouped(parameters, text):
    lines = re.findall(r"^(\w+(?:, \w+)+)( :.*)?$", text, re.MULTILINE)
    line_of = {name: line for line in lines for name in line[0].split(", ")}
    for (names, typed), group in groupby(parameters, lambda p: line_of.get(p.name, (p.name, True))):
        first = next(group)
        first.name, first.value = names, None  # The signature shows the defaults.
        first.annotation = first.annotation if typed else None
        yield first
