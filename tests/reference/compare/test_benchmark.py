import json
import math

import numpy as np
import pytest

from pusolve import Answer, InputError, RidgeProblem, benchmark, plots, solve
from pusolve.reference.compare.suite import suite

X, Y = np.arange(4.0)[:, None], [1, 3, 5, 7]
PROBLEMS = {f"lam={lam}": RidgeProblem(X, Y, lam=lam) for lam in (1, 2)}


def scripted(*seconds, wrong_at=None):
    """A solver that reports these times in turn, and is right but for one value of lam."""
    clock = iter(seconds)

    def solver(problem):
        w = 0.0 if problem.lam == wrong_at else 2.5 / (1.25 + 2 * problem.lam)
        return Answer([w], 4 - 1.5 * w, seconds=next(clock), iterations=5)

    return solver


def declines(problem):
    raise NotImplementedError


@pytest.fixture(scope="module")
def result():
    solvers = {
        "liar": scripted(*[0.5] * 8, wrong_at=2),
        "<steady>": scripted(9, 1, 2, 8, 9, 0.09, 0.09, 0.09),
        "never": declines,
    }
    return benchmark(PROBLEMS, solvers, time_limit=10)


def test_the_summary_is_worked_out_from_the_median_times(result):
    steady, liar, never = result.summary
    assert steady == ("<steady>", 1, 0, 0, 0, 0, pytest.approx(math.sqrt(2.01 * 0.1) - 0.01))
    assert liar == ("liar", 0.5, 0, 1, 0, 1, pytest.approx(math.sqrt(0.51 * 10.01) - 0.01))
    assert never == ("never", 0, 2, 0, 0, 0, pytest.approx(10))
    assert str(result).splitlines()[2].split()[:6] == ["liar", "50%", "0", "1", "0", "1"]
    assert "&lt;steady&gt;" in result._repr_html_()
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["runs"]) == 14


def test_the_frame_has_each_timed_run_and_no_warm_up(result):
    frame = result.to_frame().set_index(["solver", "problem", "repeat"]).sort_index()
    assert frame.loc["<steady>", "lam=1"].solver_seconds.tolist() == [1, 2, 8]
    assert frame.loc["liar"].false_claim.tolist() == [False] * 3 + [True] * 3
    assert frame.loc["never"].excess.isna().all() and frame.iterations.sum() == 60


def test_the_profile_steps_at_the_ratios_to_the_fastest(result):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = plots.plot_profile(result)
    curves = [line.get_xydata().tolist() for line in ax.lines]
    assert curves == [[[1, 0.5], [4, 1], [8, 1]], [[1, 0.5], [8, 0.5]], [[1, 0], [8, 0]]]
    assert [text.get_text() for text in ax.get_legend().texts] == ["<steady>", "liar", "never"]
    assert plots.plot_profile(benchmark(PROBLEMS, [declines], time_limit=None)).has_data()
    pyplot.close("all")
    with pytest.raises(InputError, match="result of benchmark"):
        plots.plot_profile(PROBLEMS)


def test_solvers_take_turns_and_one_that_used_up_its_time_is_not_repeated(capfd):
    lines = []
    solvers = {"a": "auto", "b": "osqp", "late": scripted(9, 9)}
    benchmark([PROBLEMS["lam=1"]], solvers, time_limit=5, progress=lines.append)
    order = [line.split(": ")[1].split(",")[0] for line in lines]
    assert order == ["a", "b", "late", "b", "late", "a", "a", "b", "b", "a"]
    assert lines[0] == "problem 1 (1 of 1): a, warm-up" and capfd.readouterr() == ("", "")


def test_one_bad_run_costs_the_problem():
    answers = iter([Answer([0.0]), Answer([1.0], 2.5), Answer(None, claimed="crashed")])
    problem = RidgeProblem.from_alpha(X, Y, alpha=5)
    (standing,) = benchmark(problem, lambda _: next(answers), repeats=2).summary
    assert (standing.certified, standing.failed, standing.false_claims) == (0, 1, 0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"problems": []}, "problems is empty"),
        ({"problems": [*PROBLEMS.values(), X]}, "pusolve problem"),
        ({"solvers": {}}, "solvers is empty"),
        ({"solvers": ["auto", "osqpp"]}, "Did you mean"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 1.5}, "repeats"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_input_is_refused_before_any_solver_runs(changes, words):
    lines = []
    with pytest.raises(InputError, match=words):
        benchmark(**{"problems": PROBLEMS, "solvers": ["auto"]} | changes, progress=lines.append)
    assert not lines


def test_every_problem_of_the_suite_is_what_its_name_says():
    for name, problem in suite().items():
        expected = name.split("/")[-1] if name.startswith("no_optimum") else "optimal"
        assert solve(problem, strict=False).status == expected, name
