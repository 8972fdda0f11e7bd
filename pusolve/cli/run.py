"""Run a command, and turn however it ends into a message and an exit code."""

import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from pusolve.cli.console import Console
from pusolve.cli.parser import build_parser
from pusolve.cli.terminal import in_flags
from pusolve.errors import NotConvergedError, PusolveError, PusolveWarning

OK, FAILED, BAD_INPUT, BUG, INTERRUPTED, PIPE_CLOSED = 0, 1, 2, 3, 130, 141


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """So that `kill` and `timeout` also remove a half-written scratch file."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _dispatch(argv: list[str], console: Console) -> int:
    parser = build_parser()
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help and --version
        return OK
    if args.command == "demo":
        return import_module("pusolve.cli.demo").run()
    with warnings.catch_warnings(), _termination_as_interrupt():
        warnings.simplefilter("always", PusolveWarning)
        warnings.showwarning = lambda message, *_, **__: console.note(in_flags(message))
        passed = import_module(f"pusolve.cli.commands.{args.command}").run(args, console)
    return OK if passed else FAILED


def run(argv: Sequence[str] | None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file gets UTF-8 whatever the locale; a terminal gets what it can show.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    console = Console(as_json="--json" in argv)
    try:
        code = _dispatch(argv, console)
        sys.stdout.flush()
        return code
    except NotConvergedError as error:
        return console.error(in_flags(error), FAILED)
    except PusolveError as error:
        return console.error(in_flags(error), BAD_INPUT)
    except MemoryError:
        remedy = "Use fewer columns, or a folder of Parquet files, which is streamed."
        return console.error(f"The data does not fit in memory. {remedy}", BAD_INPUT)
    except KeyboardInterrupt:
        return console.error("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        return console.error(str(error), BAD_INPUT)
    except Exception as error:
        traceback.print_exc()
        return console.error(f"This is a bug in pusolve: {error!r}", BUG)
