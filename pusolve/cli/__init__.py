"""The ``pusolve`` command."""

import atexit
import gc
from collections.abc import Sequence

from pusolve.cli.codes import INTERRUPTED


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if argv is None:
        # The libraries' objects live to the end. Searching them for cycles took a tenth of a run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        # Once a block this large is freed, glibc reuses smaller ones instead of mapping each anew.
        bytes(31 << 20)
    try:
        from pusolve.cli.run import run

        return run(argv)
    except KeyboardInterrupt:  # Before there is anything to report it with.
        return INTERRUPTED
