"""A program written against the release keeps working."""

import inspect
import json
import re
from functools import reduce

import pytest

import pusolve
from tests.released.stored import EXPECTED, FILES, each


@each("api")
def test_a_name_takes_the_same_arguments(name, old):
    target = reduce(getattr, name.split("."), pusolve)
    if old is None:  # The name has no signature.
        return
    new = inspect.signature(target).parameters
    for place, (argument, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            continue
        assert argument in new
        if kind != "KEYWORD_ONLY":
            assert list(new)[place] == argument
            assert new[argument].kind.name != "KEYWORD_ONLY"
        if default not in (None, "..."):
            assert repr(new[argument].default) == default
    for argument in new.keys() - {row[0] for row in old}:
        added = new[argument]
        assert added.default is not added.empty or added.kind.name.startswith("VAR_")


@each("flags")
def test_a_command_takes_the_same_flags(name, old, command):
    assert set(old) <= set(re.findall(r"--[\w-]+", command(name, "--help")))


@each("fits")
def test_the_same_flags_pose_the_same_problem(name, old, command, tmp_path):
    command("fit", *old["flags"].split(), "-o", tmp_path / "new.json")
    new = json.loads((tmp_path / "new.json").read_text())
    assert new["format_version"] == 3
    if new["basis"]["type"] == "gaussian":  # Its centres are drawn, and are no part of the flags.
        assert new["certificate"]["status"] == "optimal"
        return
    assert new["certificate"]["objective"] == pytest.approx(old["objective"], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "solver"), [(name, each) for name, old in EXPECTED["solvers"].items() for each in old]
)
def test_a_solver_takes_the_same_test_vectors(name, solver):
    if solver == "cvxpy:ecos":
        pytest.importorskip("ecos")
    problem = {v.name: v.problem for v in pusolve.read_vectors(FILES / "vectors.json")}[name]
    found = pusolve.solve(problem, solver, tol=1e-6).objective
    assert found == pytest.approx(EXPECTED["exports"][f"{name}.npz"], abs=1e-5)
