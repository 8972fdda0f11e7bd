"""Tell a file's format from its contents and hand it to that format's reader."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pusolve.cli.files.delimited import read_delimited
from pusolve.cli.files.source import MappedText, as_text, map_text, read_bytes, source_name
from pusolve.cli.files.table import MAX_BYTES, ReadOptions, Table, check_limit, listing
from pusolve.errors import InputError, PusolveError

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an Excel 97-2003 or password-protected workbook",
    b"\x89HDF": "an HDF5 file",
    b"%PDF": "a PDF",
    b"SQLite format": "an SQLite database",
    b"ARROW1": "an Arrow (Feather) file",
    b"RDX": "an R workspace",
    b"X\n\0\0": "an R data file",
    b"\x80\x04\x95": "a pickle, and loading one can run code",
    b"\x80\x05\x95": "a pickle, and loading one can run code",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}
_MARKUP = (b"{", b"[{", b"[\n", b"<!doc", b"<html", b"<?xml")
_BY_ENDING = {".xlsx": "Excel", ".parquet": "Parquet", ".npz": "NumPy", ".npy": "NumPy"}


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


def _foreign(source: str, what: str) -> InputError:
    return InputError(f"{source} is {what}. Save the table as CSV, .xlsx or Parquet.")


def _open_zip(source: str, data: bytes) -> tuple[str, bytes]:
    with damage_reported(source, "a zip archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_limit(source, sum(m.file_size for m in archive.infolist()), MAX_BYTES, "bytes")
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "xl/workbook.xml" in names:
            return "Excel", data
        if "content.xml" in names or "xl/workbook.bin" in names:
            raise _foreign(source, "an OpenDocument or binary Excel file")
        if all(name.endswith(".npy") for name in names):
            return "NumPy", data
        if len(names) > 1:
            raise InputError(f"{source} holds several files: {listing(names)}. Unpack it first.")
        return "text", archive.read(names[0])


def open_file(path: str) -> tuple[str, Any]:
    """The format of a file, and its contents as bytes or as mapped text."""
    if (mapped := map_text(path)) is not None:
        return "text", mapped
    source, data = source_name(path), read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return _open_zip(source, data)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:200]):
        return "Parquet", data
    if data.startswith(b"\x93NUMPY"):
        return "NumPy", data
    # Version 4 has no signature.
    if data[126:128] in (b"IM", b"MI") and data.startswith(b"MATLAB"):
        return "MATLAB", data
    if path.lower().endswith(".mat") and 0 in data[:4]:
        return "MATLAB", data
    for magic, what in _FOREIGN.items():
        if data.startswith(magic):
            raise _foreign(source, what)
    if data[:200].lstrip().startswith((b"# Created by Octave", b"MATLAB")) and path.endswith("mat"):
        raise InputError(f"{source} is not a binary MATLAB file. Save it with save('-v7', ...).")
    for ending, kind in _BY_ENDING.items():
        if path.lower().endswith(ending):
            raise InputError(f"{source} is not the {kind} file that its name says. Save it again.")
    return "text", data


def load_variables(source: str, kind: str, data: bytes) -> dict:
    from pusolve.cli.files import arrays

    if kind not in ("NumPy", "MATLAB"):
        return {}
    with damage_reported(source, kind):
        return (arrays.load_numpy if kind == "NumPy" else arrays.load_matlab)(source, data)


def parse_table(source: str, kind: str, data: Any, options: ReadOptions) -> Table:
    from pusolve.cli.files import arrays, excel, frames, libsvm

    for flag, value, kinds in [
        ("--sheet", options.sheet, ["Excel"]),
        ("--variable", options.variable, ["NumPy", "MATLAB"]),
        ("--separator", options.separator, ["text"]),
        ("--encoding", options.encoding, ["text"]),
        ("--header-row", options.header_row, ["text", "Excel"]),
    ]:
        if value is not None and kind not in kinds:
            options.note(f"{flag} has no effect on {source}, which is {kind}.")
    if kind == "text":
        as_it_is = isinstance(data, MappedText) and options.encoding is None
        text = data if as_it_is else as_text(source, data[:], options)
        if text[:200].lstrip().lower().startswith(_MARKUP):
            raise _foreign(source, "JSON, HTML or XML, not a table")
        if options.separator is None and libsvm.is_libsvm(text[:50_000]):
            return libsvm.read_libsvm(
                source, as_text(source, data[:], options) if as_it_is else text
            )
        return read_delimited(source, text, options)
    with damage_reported(source, kind):
        if kind == "Excel":
            return excel.read_excel(source, data, options)
        if kind == "Parquet":
            return frames.read_parquet(source, data, options)
        return arrays.arrays_table(source, load_variables(source, kind, data), options)


def read_table(path: str, options: ReadOptions) -> Table:
    """Read a file in any supported format, or standard input for "-"."""
    return parse_table(source_name(path), *open_file(path), options)
