"""The bytes of a file or of standard input, and their text."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import IO, Any

import chardet

from pusolve.errors import InputError, PusolveError
from pusolve.tables.table import MAX_BYTES, MAX_LINE_BYTES, MAX_ROWS, Note, check_limit, silent

_PACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_BINARY = rb"PK|PAR1|\x93NUMPY|MATLAB"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Past this size a compressed file is measured before it is kept, and may have this ratio at most.
_LARGE, _RATIO = 256 << 20, 100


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
            f"{source} cannot be read as {kind}: it is too large, damaged or cut short "
            f"({type(error).__name__}: {error}). Save or copy it again."
        ) from error


def source_name(path: str) -> str:
    return "standard input" if path == "-" else path


def check_size(source: str, size: int, packed: int) -> None:
    check_limit(source, size, MAX_BYTES, "bytes")
    if size > (most := max(4 * _LARGE, _RATIO * packed)):
        limit = f"{most:,} bytes, the limit for its compressed size"
        raise InputError(f"{source} unpacks to more than {limit}. Store it uncompressed.")


def _blocks(source: str, stream: IO[bytes], packed: int = MAX_BYTES) -> Iterator[bytes]:
    """Read a stream of unknown length, stopping as soon as it passes a limit."""
    size, rows, text = 0, 0, True
    while block := stream.read(MAX_LINE_BYTES + 1):
        text, size = text if size else not re.match(_BINARY, block), size + len(block)
        if text:
            rows += (ends := block.count(b"\n") or block.count(b"\r"))
            check_limit(source, 0 if ends else len(block), MAX_LINE_BYTES, "bytes in one line")
            check_limit(source, rows, MAX_ROWS + 1, "lines")
        check_size(source, size, packed)
        yield block


def unpacked(source: str, size: int, opener: Callable[[], IO[bytes]]) -> bytes:
    """Unpack ``size`` compressed bytes. Contents past a limit never fill the memory."""
    with opener() as stream:
        blocks = _blocks(source, stream, size)
        kept = list(islice(blocks, _LARGE // MAX_LINE_BYTES))
        if not sum(map(len, blocks)):
            return b"".join(kept)
    with opener() as stream:
        return stream.read()


def read_bytes(path: str) -> bytes:
    """The contents of ``path``, or of standard input for "-", decompressed."""
    source = source_name(path)
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' means standard input, but nothing is piped in.")
    try:
        if path == "-":
            data = b"".join(_blocks(source, sys.stdin.buffer))
        else:
            check_limit(source, size := os.path.getsize(path), MAX_BYTES, "bytes")
            with open(path, "rb") as stream:  # A pipe has no size.
                data = stream.read() if size else b"".join(_blocks(source, stream))
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    if packer := next((x for start, x in _PACKERS.items() if re.match(start, data)), None):
        with damage_reported(source, packer.__name__):
            return unpacked(source, len(data), lambda: packer.open(io.BytesIO(data)))
    if not data:
        raise InputError(f"{source} is empty.")
    return data


def as_text(source: str, data: bytes, encoding: str | None = None, note: Note = silent) -> str:
    """Decode a file, and take out what editors and exports add to its text."""
    detect = partial(chardet.detect, max_bytes=len(data), include_encodings=_ENCODINGS)
    used = encoding or detect(data)["encoding"] or "utf-8"
    try:
        text = data.decode(used)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{source} is not {used} text ({error}), nor in a known binary format. "
            "Give its encoding with --encoding."
        ) from None
    if not encoding and not used.lower().startswith("utf") and not text.isascii():
        note(f"{source} is not UTF-8, so it was read as {used}; --encoding changes that.")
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
