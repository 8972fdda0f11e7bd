import re
import warnings

from pusolve.cli.commands import demo
from pusolve.solvers.table import external_names


def test_the_demo_shows_a_path_the_backends_and_a_bug_on_one_screen(capfd):
    with warnings.catch_warnings(action="error"):
        assert demo.run(None, None)
    out, err = capfd.readouterr()
    lines = out.splitlines()
    assert not err and out.isascii() and len(lines) < 24 and max(map(len, lines)) < 80
    path, solvers, bug, _ = out.split("\n\n")

    _, features, errors = zip(*(row.split()[:3] for row in path.splitlines()[2:-1]), strict=True)
    assert (features[0], features[-1]) == ("0", "10")
    assert re.search(rf"{min(errors, key=float)}  the best\n", path)

    heading, *rows = (line.split() for line in solvers.splitlines()[1:-1])
    assert {name.removeprefix("cvxpy:") for name in external_names()} < set(heading)
    assert [row[0] for row in rows] == ["squared", "logistic", "double_hinge"]
    assert all(float(row[heading.index("clarabel")]) > 0 for row in rows)
    assert rows[1][heading.index("osqp")] == "-"

    assert bug.endswith("2*lam.")


def test_the_demo_fails_if_the_native_answer_is_not_proved(monkeypatch, capfd):
    compare = demo.compare
    monkeypatch.setattr(demo, "compare", lambda p, *_, **__: compare(p, ["auto"], time_limit=1e-9))
    assert not demo.run(None, None)
    assert "unproven" in capfd.readouterr().out
