"""The ``pusolve`` command."""

from collections.abc import Sequence

from pusolve.cli.codes import INTERRUPTED


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    try:
        from pusolve.cli.run import run

        return run(argv)
    except KeyboardInterrupt:  # Before there is anything to report it with.
        return INTERRUPTED
