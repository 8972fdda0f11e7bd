"""No stated bound is false in exact arithmetic. ``benchmarks/soundness.py`` is the long run."""

import math
from dataclasses import replace

import pytest

import pusolve as ps
from benchmarks import soundness
from benchmarks.soundness_cases import FAMILIES, JOINT_FAMILIES, Draw
from pusolve.certificate import gap, search

# Few cases show a missing rounding term, and which ones depends on the BLAS kernel. The last four
# show it under OpenBLAS's Sandybridge, Haswell and SkylakeX alike.
COSTLY = (4, 13, 16, 41, 42, 45, 51, 61)
SEEDS = (*(seed for seed in range(64) if seed not in COSTLY), 165, 239, 300, 364)


@pytest.fixture(scope="module")
def claims():
    return [claim for seed in SEEDS for claim in soundness.run_case(seed)]


def test_no_bound_is_false(claims):
    assert [str(claim) for claim in claims if claim.is_false or claim.status == "crashed"] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", COSTLY)
def test_no_bound_is_false_in_the_costly_cases(seed):
    claims = soundness.run_case(seed)
    test_no_bound_is_false(claims)
    certified = [c for c in claims if c.status in soundness.CERTIFIED and not c.assumptions]
    assert [str(claim) for claim in certified if not claim.ok] == []
    ordinary = [claim for claim in claims if claim.ordinary and claim.source == "auto"]
    assert [str(claim) for claim in ordinary if claim.status not in soundness.CERTIFIED] == []


def test_what_is_certified_without_assumptions_is_confirmed(claims):
    certified = [c for c in claims if c.status in soundness.CERTIFIED and not c.assumptions]
    assert len(certified) > 0.8 * len(SEEDS)
    assert [str(claim) for claim in certified if not claim.ok] == []


def test_ordinary_problems_are_certified(claims):
    ordinary = [claim for claim in claims if claim.ordinary and claim.source == "auto"]
    assert ordinary
    assert [str(claim) for claim in ordinary if claim.status not in soundness.CERTIFIED] == []


def test_no_bound_is_false_after_a_nudge(monkeypatch):
    """Few of these problems need one, so all that can are made to take it."""
    nudged = []

    def opened(trial, best=search._best):
        if trial.attempt().objective < math.inf and trial.frame:
            trial._once(trial._open)
        found = best(trial)
        nudged.append(bool(found.proves(trial.tol) and trial.move and trial.move.nudge))
        return found

    monkeypatch.setattr(search, "_best", opened)
    test_no_bound_is_false([claim for seed in SEEDS for claim in soundness.run_case(seed)])
    assert sum(nudged) >= 10


@pytest.mark.parametrize("seed", [2254, 2493])
def test_columns_of_mixed_units_take_the_last_remedies(seed):
    claims = soundness.run_case(seed)
    test_no_bound_is_false(claims)
    assert claims[0].status == "optimal"


def test_the_cases_are_of_every_kind(claims):
    assert {Draw(seed).family for seed in SEEDS} == {*FAMILIES, *JOINT_FAMILIES}
    assert {claim.source for claim in claims} == {"auto", "named", "path", "outside", "check"}


def first_fault(source=None):
    found = (claim for seed in SEEDS[::-1] for claim in soundness.run_case(seed))
    return next(c for c in found if c.is_false and source in (None, c.source))


@pytest.mark.parametrize(
    ("bound", "evidence"), [("rise", "above lower_bound + gap"), ("fall", "below lower_bound")]
)
def test_a_certificate_that_ignores_rounding_is_caught(monkeypatch, bound, evidence):
    def careless(search, measure=gap.Trial.measure):
        return replace(measure(search), **{bound: 0.0})

    monkeypatch.setattr(gap.Trial, "measure", careless)
    if bound == "fall":  # The last roundings of the bound itself hide a small error.
        monkeypatch.setattr(gap, "gamma", lambda operations: 0.0)
    assert evidence in first_fault().reason


def test_an_understated_excess_is_caught(monkeypatch):
    def lenient(*args, check=ps.check, **options):
        verdict = check(*args, **options)
        return replace(verdict, excess=verdict.excess * 0.999)

    monkeypatch.setattr(ps, "check", lenient)
    assert "below lower_bound" in first_fault("check").reason


def test_the_long_run_fails_on_a_false_bound(monkeypatch, capsys):
    assert soundness.main(["--cases", "2"]) == 0

    def boastful(*args, solve=ps.solve, **options):
        solution = solve(*args, **options)
        return replace(solution, lower_bound=solution.objective + 1)

    monkeypatch.setattr(ps, "solve", boastful)
    assert soundness.main(["--cases", "2"]) == 1
    assert "FAULT seed" in capsys.readouterr().out
