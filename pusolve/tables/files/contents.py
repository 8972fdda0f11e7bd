"""The bytes of a file or of standard input, and their text."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import IO, Any

from bs4 import UnicodeDammit

from pusolve.errors import InputError, PusolveError
from pusolve.tables.table import MAX_BYTES, MAX_LINE_BYTES, Note, check_limit, quote, silent

_PACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_BINARY = rb"PK|PAR1|\x93NUMPY|MATLAB"


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}. Install it: pip install 'pusolve[{extra}]'")


@contextmanager
def damage_reported(source: str, kind: str) -> Iterator[None]:
    """The libraries meet a damaged file with nearly any exception."""
    try:
        yield
    except (PusolveError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{source} cannot be read as {kind}: it is damaged or cut short "
            f"({type(error).__name__}: {error}). Save or copy it again."
        ) from error


def source_name(path: str) -> str:
    return "standard input" if path == "-" else path


def _drain(source: str, stream: IO[bytes]) -> bytes:
    """Read a stream of unknown length, stopping as soon as it passes a limit."""
    buffer = io.BytesIO()
    while block := stream.read(MAX_LINE_BYTES + 1):
        if not buffer.tell() and not re.match(_BINARY, block) and not re.search(rb"[\r\n]", block):
            check_limit(source, len(block), MAX_LINE_BYTES, "bytes in one line")
        buffer.write(block)
        check_limit(source, buffer.tell(), MAX_BYTES, "bytes")
    return buffer.getvalue()


def read_bytes(path: str) -> bytes:
    """The contents of ``path``, or of standard input for "-", decompressed."""
    source = source_name(path)
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' means standard input, but nothing is piped in.")
    try:
        if path == "-":
            data = _drain(source, sys.stdin.buffer)
        else:
            check_limit(source, size := os.path.getsize(path), MAX_BYTES, "bytes")
            with open(path, "rb") as stream:  # A pipe has no size.
                data = stream.read() if size else _drain(source, stream)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    for signature, packer in _PACKERS.items():
        if re.match(signature, data):
            with damage_reported(source, packer.__name__), packer.open(io.BytesIO(data)) as stream:
                data = _drain(source, stream)
    if not data:
        raise InputError(f"{source} is empty.")
    return data


def as_text(source: str, data: bytes, encoding: str | None = None, note: Note = silent) -> str:
    """Decode a file, and take out what editors and exports add to its text."""
    if encoding is None:
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
        text, used = decoded.unicode_markup or "", str(decoded.original_encoding)
        if decoded.contains_replacement_characters:
            raise InputError(
                f"{source} is neither Unicode nor Windows-1252 text, nor in a known binary format. "
                "If it is text, give its encoding with --encoding."
            )
        if not used.startswith("utf"):
            note(f"{source} is not UTF-8, so it was read as {used}; --encoding changes that.")
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{source} cannot be read with --encoding {quote(encoding)}: {error}."
            ) from None
    if len(re.findall("[\x01-\x08\x0e-\x19]", text[:4096])) > 0.02 * len(text[:4096]):
        raise InputError(f"{source} is not text, and not in a known binary format.")
    # Files that were joined have a byte-order mark each. Fixed-width exports pad with NUL, and
    # DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r"\s*```", text):
        # Text copied from a README keeps its fence. Blank lines keep the line numbers right.
        text = re.sub(r"(?m)^```.*", "", text)
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    return text
