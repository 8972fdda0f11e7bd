import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPTS = sorted(path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.rglob("*.py"))
SIMULATIONS = [s for s in SCRIPTS if s.startswith("theory/") and s != "theory/plug_in.py"]


@pytest.mark.filterwarnings("ignore:.* values of lam have no solution")
@pytest.mark.parametrize(
    "script", [pytest.param(s, marks=pytest.mark.slow) if s in SIMULATIONS else s for s in SCRIPTS]
)
def test_an_example_runs_and_prints(script, folder, capsys):
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_index_lists_every_example():
    index = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\]\((\S+\.py)\)", index)) == SCRIPTS
