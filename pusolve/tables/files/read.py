"""Tell a file's format from its contents and hand it to that format's reader."""

import io
import re
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from pusolve.errors import InputError
from pusolve.tables.files import arrays, contents, delimited, excel, libsvm, parquet
from pusolve.tables.files.contents import as_text, damage_reported, read_bytes, source_name
from pusolve.tables.no_data import sparse_checked
from pusolve.tables.table import ReadOptions, Table, listing

_SIGNATURES = {
    "Parquet": rb"PAR1(.{0,200}\0|.*PAR1\Z)",
    "NumPy": rb"\x93NUMPY",
    "MATLAB": rb"MATLAB.{120}(IM|MI)",
}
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
_BY_ENDING = {".xlsx": "Excel", ".parquet": "Parquet", ".npz": "NumPy", ".npy": "NumPy"}
_OPTIONS_OF = {"sheet": "Excel", "variable": "NumPy MATLAB", "header_row": "text Excel"}
_OPTIONS_OF |= {"footer": "text Excel", "separator": "text", "encoding": "text", "quotes": "text"}


@dataclass(frozen=True)
class File:
    """The contents of a file. They are kept, since a pipe cannot be read a second time."""

    name: str
    kind: str
    data: bytes = field(repr=False)
    variable: str | None = None  # The matrix that this stands for, in a file with several.

    def variables(self) -> arrays.Variables:
        """The arrays of a NumPy or MATLAB file; any other has none."""
        load = {"NumPy": arrays.load_numpy, "MATLAB": arrays.load_matlab}.get(self.kind)
        with damage_reported(self.name, self.kind):
            return load(self.name, self.data) if load else {}

    def table(self, options: ReadOptions) -> Table:
        for option, kinds in _OPTIONS_OF.items():
            if getattr(options, option) is not None and self.kind not in kinds:
                flag = "--" + option.replace("_", "-")
                options.note(f"{flag} has no effect on {self.name}, which is {self.kind}.")
        if self.kind == "text":
            text = as_text(self.name, self.data, options.encoding, options.note).encode()
            if re.match(rb"(?i)\s*(\{|\[[{\n]|<!doc|<html|<\?xml)", text):
                raise _foreign(self.name, "JSON, HTML or XML, not a table")
            if options.separator is None and libsvm.is_libsvm(text):
                return libsvm.read_libsvm(self.name, text, options)
            return delimited.read_delimited(self.name, text, options)
        with damage_reported(self.name, self.kind):
            if self.kind == "Excel":
                return excel.read_excel(self.name, self.data, options)
            if self.kind == "Parquet":
                return parquet.read_parquet(self.name, self.data, options)
            options = replace(options, variable=self.variable or options.variable)
            return arrays.arrays_table(self.name, self.variables(), options)

    def pieces(self, options: ReadOptions) -> list[Table]:
        return [sparse_checked(self.table(options), options)]


Source = File | parquet.Folder


def _foreign(source: str, what: str) -> InputError:
    return InputError(f"{source} is {what}. Save the table as CSV, .xlsx or Parquet.")


def _open_zip(source: str, data: bytes) -> File:
    with damage_reported(source, "a zip archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        contents.check_size(source, sum(m.file_size for m in archive.infolist()), len(data))
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "xl/workbook.xml" in names:
            return File(source, "Excel", data)
        if "content.xml" in names or "xl/workbook.bin" in names:
            raise _foreign(source, "an OpenDocument or binary Excel file")
        if all(name.endswith(".npy") for name in names):
            return File(source, "NumPy", data)
        if len(names) > 1:
            raise InputError(f"{source} holds several files: {listing(names)}. Unpack it first.")
        text = contents.unpacked(source, len(data), lambda: archive.open(names[0]))
        return File(source, "text", text)


def open_file(path: str) -> File:
    """Open a file in any supported format, or standard input for "-"."""
    if Path(path).is_dir():
        raise InputError(
            f"{path} is a folder. Only rank, fit and predict stream a folder of Parquet files; "
            "this needs one file."
        )
    source, data, ending = source_name(path), read_bytes(path), Path(path).suffix.lower()
    if data.startswith(b"PK\x03\x04"):
        return _open_zip(source, data)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return File(source, kind, data)
    if ending == ".mat" and 0 in data[:4]:  # Version 4 has no signature.
        return File(source, "MATLAB", data)
    for signature, what in _FOREIGN.items():
        if data.startswith(signature):
            raise _foreign(source, what)
    if ending == ".mat" and re.match(rb"\s*(# Created by Octave|MATLAB)", data):
        raise InputError(f"{source} is not a binary MATLAB file. Save it with save('-v7', ...).")
    if ending in _BY_ENDING:
        raise InputError(
            f"{source} is not the {_BY_ENDING[ending]} file that its name says. Save it again."
        )
    return File(source, "text", data)


def open_source(path: str) -> Source:
    """Open a file, or a folder of Parquet files."""
    return parquet.Folder(path) if Path(path).is_dir() else open_file(path)
