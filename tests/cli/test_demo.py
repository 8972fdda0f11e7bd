import re
import warnings

from pusolve.cli.commands import demo
from pusolve.solvers.table import external_names


def test_the_demo_solves_four_problems_beside_every_backend(capfd):
    with warnings.catch_warnings(action="error"):
        assert demo.run(None, None)
    out, err = capfd.readouterr()
    assert not err and out.isascii() and max(map(len, out.splitlines())) <= 100
    sections = out.split("\n== ")[1:]
    for section, title in zip(sections, ("Ridge", "squared", "logistic", "hinge"), strict=True):
        assert title in section.splitlines()[0]
        assert set(external_names()) <= {line.split(" ")[0] for line in section.splitlines()}
        assert re.search(r"cvxpy:clarabel +\w+ +optimal", section)
    accuracies = [float(each) for each in re.findall(r"gets ([\d.]+)% of the hidden", out)]
    assert len(accuracies) == 3 and min(accuracies) > 90


def test_the_demo_fails_if_the_native_answer_is_not_proved(monkeypatch):
    compare = demo.compare
    monkeypatch.setattr(demo, "compare", lambda p, **_: compare(p, ["auto"], time_limit=1e-9))
    assert not demo.run(None, None)
