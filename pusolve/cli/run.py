"""Run a command, and turn however it ends into a message and an exit code."""

import io
import os
import signal
import sys
import threading
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from pusolve.cli.codes import BAD_INPUT, BUG, FAILED, INTERRUPTED, OK, PIPE_CLOSED
from pusolve.cli.console import Console
from pusolve.cli.parser import build_parser
from pusolve.errors import (
    NegativeRiskWarning,
    NoSolutionError,
    NotConvergedError,
    PusolveError,
    PusolveWarning,
)


@contextmanager
def _interruptible() -> Iterator[None]:
    """End with KeyboardInterrupt after Ctrl-C or `kill`, which removes a half-written file."""
    signals: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    main = threading.current_thread() is threading.main_thread()
    heeded = [x for x in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(x) != signal.SIG_IGN]
    previous = {number: signal.signal(number, interrupt) for number in heeded if main}
    try:
        yield
    except Exception:
        # A library that is interrupted while it loads raises ImportError, or anything else.
        if signals:
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _in_flags(warning: Warning | str, args: Namespace) -> str:
    """A warning of the library's, with advice for someone who has these flags and no Python."""
    if not isinstance(warning, NegativeRiskWarning):
        return str(warning)
    scaled = args.standardize or getattr(args, "basis", None) in ("gaussian", "auto")
    advice = ["Raise --lam", *["give --standardize"] * (not scaled)]
    advice += ["give --risk nonnegative"] * (args.risk != "nonnegative")
    return (
        "The PU risk is negative at the optimum. No true risk is, so the model is overfitting. "
        f"{', '.join(advice)}, or check that the prior is not too high."
    )


def _dispatch(argv: list[str], console: Console) -> int:
    parser = build_parser()
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help and --version
        return OK
    with warnings.catch_warnings(), _interruptible():
        warnings.simplefilter("always", PusolveWarning)
        warnings.showwarning = lambda message, *_, **__: console.note(_in_flags(message, args))
        passed = import_module(f"pusolve.cli.commands.{args.command}").run(args, console)
    return OK if passed else FAILED


def _failure(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted.", INTERRUPTED
    if isinstance(error, MemoryError):
        remedy = "Use fewer columns, or a folder of Parquet files, which is streamed."
        return f"The data does not fit in memory. {remedy}", BAD_INPUT
    if isinstance(error, NoSolutionError) and error.solution.status == "unbounded":
        return (
            "The problem has no solution: its objective is proven to fall without end, since an l1 "
            "penalty alone is too weak at this lam. Raise --lam, give --l1 below 1, such as 0.95, "
            "or bound the coefficients with --lower and --upper."
        ), BAD_INPUT
    if isinstance(error, NoSolutionError) and error.solution.status == "unattained":
        return f"{error} On the command line, give --lam above 0.", BAD_INPUT
    if isinstance(error, PusolveError | OSError):
        return str(error), FAILED if isinstance(error, NotConvergedError) else BAD_INPUT
    traceback.print_exception(error)
    return f"This is a bug in pusolve: {error!r}", BUG


def run(argv: Sequence[str] | None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file gets UTF-8 whatever the locale; a terminal gets what it can show.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    console, code = Console(as_json="--json" in argv), PIPE_CLOSED
    try:
        try:
            passed = _dispatch(argv, console)
            sys.stdout.flush()
            return passed
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            raise
        except (Exception, KeyboardInterrupt) as error:
            text, code = _failure(error)
            console.error(text, code)
            sys.stdout.flush()
    except OSError:
        # Standard output is closed or full. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code
