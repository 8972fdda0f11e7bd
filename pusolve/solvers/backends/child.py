"""Run a backend in another process, which can be stopped in the middle of a factorisation."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cloudpickle

from pusolve.errors import InputError
from pusolve.solvers.external import Answer

_GRACE = 3.0  # Seconds to start Python and import cvxpy, and to hand the last iterate back.


def solve_in_child(solve: Callable[[], Answer], time_limit: float, verbose: bool) -> Answer:
    """Return the answer, or stop the solve soon after the limit. Ctrl-C stops it too."""
    allowed = 1.1 * time_limit + _GRACE
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder, "answer")
        try:
            request = cloudpickle.dumps((reply, solve))  # A user's loss may be made of lambdas.
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                "To keep a time limit on a problem this large, the backend runs in a second "
                f"process, but the loss cannot be sent there: {error}. Build the loss from plain "
                "functions, or use a native solver or no time_limit."
            ) from error
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                input=request,
                stdout=None if verbose else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                timeout=allowed,
            )
        except subprocess.TimeoutExpired:
            note = f"It had no iterate by the time limit, and was stopped after {allowed:.3g} s."
            return Answer(None, claimed="time_limit", note=note)
        if done.returncode:
            last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            note = f"Its process ended with code {done.returncode}. {last}".strip()
            return Answer(None, claimed="solver_error", note=note)
        return pickle.loads(reply.read_bytes())


def serve() -> None:
    """Answer the request on standard input."""
    reply, solve = pickle.load(sys.stdin.buffer)
    reply.write_bytes(pickle.dumps(solve()))
