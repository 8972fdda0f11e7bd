"""The API reference lists exactly the public names, and only members that exist."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pusolve

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
ENTRIES = re.findall(r"^::: (\S+)\n(?: +options:\n +members: \[(.*)\])?", PAGE, re.MULTILINE)


def test_every_public_name_appears_once():
    modules = pusolve, pusolve.testing, pusolve.plots, pusolve.theory
    public = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    listed = [(path.split(".")[-1], resolve_name(path)) for path, _ in ENTRIES]
    assert sorted(listed) == sorted(public)


def test_every_listed_member_exists_and_is_described():
    # The site would leave out any other in silence.
    members = [f"{name}.{each}" for name, names in ENTRIES for each in re.findall(r"\w+", names)]
    assert "pusolve.Problem.objective" in members
    assert [name for name in members if not resolve_name(name).__doc__] == []
