"""The API reference lists exactly the public names, and only members that exist."""

import runpy
from pathlib import Path
from pkgutil import resolve_name

import pusolve

DOCS = Path(__file__).parents[2] / "docs"
LINES = runpy.run_path(str(DOCS / "entries.py"))["read"]((DOCS / "api.md").read_text("utf-8"))
ENTRIES = [(each.path, each.members) for each in LINES if not isinstance(each, str)]


def test_every_public_name_appears_once():
    modules = pusolve, pusolve.testing, pusolve.plots, pusolve.theory
    public = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    listed = [(path.split(".")[-1], resolve_name(path)) for path, _ in ENTRIES]
    assert sorted(listed) == sorted(public)


def test_every_listed_member_exists_and_is_described():
    # The site would leave out any other in silence.
    members = [f"{name}.{each}" for name, names in ENTRIES for each in names]
    assert "pusolve.Problem.objective" in members
    assert [name for name in members if not resolve_name(name).__doc__] == []
