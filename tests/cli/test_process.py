"""How the process ends when its surroundings fail it."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pusolve.cli import run


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("data", ["d.csv", "absent.csv"])
@pytest.mark.slow
def test_json_on_a_full_standard_output(cli, data):
    Path("d.csv").write_text("x,y\n0,1\n1,3\n2,4\n")
    command = [sys.executable, "-m", "pusolve", "fit", data, "--target=y", "--lam=1", "--json"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("pusolve: error:") and done.stderr.count("\n") == 1


@pytest.mark.parametrize("module", ["argparse", "numpy", "pandas"])
def test_ctrl_c_during_an_import(module):
    script = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == {module!r}
                 and signal.raise_signal(signal.SIGINT))
runpy.run_module("pusolve", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script, "fit"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)


def test_an_interrupt_that_a_library_turns_into_another_error(cli, monkeypatch):
    def load(name):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    monkeypatch.setattr(run, "import_module", load)
    assert "Interrupted" in cli("fit", code=130).err


@pytest.mark.slow
def test_rank_loads_neither_scikit_learn_nor_cvxpy(tmp_path):
    (tmp_path / "t.csv").write_text("x,s\n" + "".join(f"{x},{x % 3 // 2}\n" for x in range(30)))
    code = f"""
import sys
from pusolve.cli import main
assert main(["rank", {str(tmp_path / "t.csv")!r}, "--label", "s"]) == 0
assert not {{"sklearn", "cvxpy", "numba"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
