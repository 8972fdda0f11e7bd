"""The bytes of a file or of standard input, unpacked and decoded."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import re
import sys
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from pusolve.cli.files.table import MAX_BYTES, MAX_LINE_BYTES, ReadOptions, check_limit, quote
from pusolve.errors import InputError

_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ\0": lzma}
_BINARY = (b"PK", b"PAR1", b"\x93NUMPY", b"MATLAB")
# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_MAPPED_BYTES = 8 << 20


class MappedText(mmap.mmap):
    """A large UTF-8 file that needs no repair, so that pandas can read it in place on all cores."""

    path: str


def map_text(path: str) -> MappedText | None:
    """Map the file, if it is large and ``as_text`` would at most drop its mark and its CRs."""
    try:
        if not Path(path).is_file() or not _MAPPED_BYTES <= Path(path).stat().st_size <= MAX_BYTES:
            return None
        with open(path, "rb") as stream:
            data = MappedText(stream.fileno(), 0, access=mmap.ACCESS_READ)
        start = data[:4096].removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb'```|"?sep=', start, re.IGNORECASE) or re.search(rb"\0|\r[^\n]", start):
            return None
        # As signed bytes, NUL and everything outside ASCII are at most 0.
        if np.frombuffer(data, np.int8).min() <= 0:
            blocks = (data[i : i + (1 << 20)] for i in range(0, len(data), 1 << 20))
            if any("\0" in text for text in codecs.iterdecode(blocks, "utf-8")):
                return None
    except (OSError, UnicodeError):
        return None
    data.path = path
    return None if data[-1:] == b"\x1a" else data


def source_name(path: str) -> str:
    return "standard input" if path == "-" else path


def drain(source: str, stream: IO[bytes]) -> bytes:
    """Read a stream of unknown length, stopping as soon as it passes a limit."""
    buffer = io.BytesIO()
    while block := stream.read(MAX_LINE_BYTES):
        endless = len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block
        if endless and not buffer.tell() and not block.startswith(_BINARY):
            check_limit(source, MAX_LINE_BYTES + 1, MAX_LINE_BYTES, "bytes in one line")
        buffer.write(block)
        check_limit(source, buffer.tell(), MAX_BYTES, "bytes")
    return buffer.getvalue()


def read_bytes(path: str) -> bytes:
    """The contents of ``path``, or of standard input for "-", decompressed."""
    source = source_name(path)
    try:
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("'-' means standard input, but nothing is piped in.")
            data = drain(source, sys.stdin.buffer)
        elif Path(path).is_file():
            check_limit(source, Path(path).stat().st_size, MAX_BYTES, "bytes")
            data = Path(path).read_bytes()
        else:
            with open(path, "rb") as stream:
                data = drain(source, stream)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    for magic, packer in _PACKERS.items():
        if data.startswith(magic) or (packer is bz2 and data[4:10] == b"1AY&SY"):
            try:
                with packer.open(io.BytesIO(data)) as stream:
                    data = drain(source, stream)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{source} is damaged or cut short: {error}.") from None
            break
    if not data:
        raise InputError(f"{source} is empty.")
    return data


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero byte beside each digit and separator.
    even, odd, half = data[0:2000:2].count(0), data[1:2000:2].count(0), min(len(data), 2000) / 2
    if max(even, odd) > 0.6 * half and min(even, odd) < 0.05 * half:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode(source: str, data: bytes, options: ReadOptions) -> bytes:
    encoding = options.encoding or _wide_encoding(data)
    if encoding is None and data.isascii():
        return data
    try:
        return data.decode(encoding or "utf-8").encode()
    except LookupError:
        raise InputError(f"Unknown --encoding {quote(encoding)}. Try utf-8 or cp1252.") from None
    except UnicodeError:
        if encoding is not None:
            raise InputError(
                f"{source} is not valid {encoding}. Give its encoding with --encoding."
            ) from None
    try:
        text = data.decode("cp1252")
    except UnicodeError:
        raise InputError(
            f"{source} is neither UTF-8 nor Windows-1252 text, nor in a known binary format. "
            "If it is text, give its encoding with --encoding."
        ) from None
    options.note(f"{source} is not UTF-8, so it was read as Windows-1252; --encoding changes that.")
    return text.encode()


def as_text(source: str, data: bytes, options: ReadOptions) -> bytes:
    """Text in any encoding and with any line ends, as UTF-8 with line feeds."""
    data = _decode(source, data, options).removeprefix(codecs.BOM_UTF8)
    start = data[:4096]
    if len(start.translate(None, bytes([*range(1, 9), *range(14, 26)]))) < 0.98 * len(start):
        raise InputError(f"{source} is not text, and not in a known binary format.")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        # Fixed-width exports pad with NUL, and pandas would end the cell there.
        data = data.replace(b"\0", b"")
    # Text copied from a README keeps its fence. Blank lines keep the line numbers right.
    if start.lstrip().startswith(b"```"):
        data = b"\n".join(b"" if x.startswith(b"```") else x for x in data.split(b"\n"))
    # DOS ends a file with Ctrl-Z.
    data = data.removesuffix(b"\x1a")
    if not data or data.isspace():
        raise InputError(f"{source} is empty.")
    return data
