"""The ``pusolve`` command."""

from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    from pusolve.cli.run import run

    return run(argv)
