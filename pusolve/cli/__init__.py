"""The ``pusolve`` command."""

import gc
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    from pusolve.cli.run import run

    if argv is not None:
        return run(argv)
    # The process is ours. Searching the imported libraries for garbage, while they load and
    # again at exit, would take as long as solving a million rows.
    gc.set_threshold(100_000)
    code = run(None)
    gc.freeze()
    return code
