"""LIBSVM (SVMlight) files, through scikit-learn."""

import io
import math
import re
from itertools import islice

import numpy as np
import pandas as pd
from scipy import sparse

from pusolve.errors import InputError
from pusolve.tables.table import MAX_SPARSE_COLUMNS, ReadOptions, Table, quote

LABEL = "label"
_PAIR = re.compile(rb"(qid|\d+):[^:,;]+")


def is_libsvm(data: bytes) -> bool:
    """Whether most of the first rows with features are pairs of an index and a value."""
    # Comments, blank lines and bare labels, which are rows of zeros, tell nothing.
    telling = re.finditer(rb"(?m)^(?![ \t]*[-+.\d]*[ \t]*(#|$))[^#\n]{1,500}", data)
    lines = [found[0].split() for found in islice(telling, 50)]
    # A row to be scored may have no label.
    rows = [tokens[1:] or tokens for tokens in lines]
    good = sum(2 * sum(map(bool, map(_PAIR.fullmatch, row))) > len(row) for row in rows)
    return good > 0 and 2 * good >= len(rows) and bool(re.match(rb"[-+.\d]", b"".join(lines[0])))


def _fault(tokens: list[bytes]) -> str | None:
    previous = -1
    for position, token in enumerate(tokens):
        shown = quote(token.decode())
        index, colon, value = token.rpartition(b":")
        if index == b"qid":
            continue
        try:
            finite = math.isfinite(float(value))
        except ValueError:
            finite = False
        if not position:
            if colon or not finite:
                return f"the label {shown} is not a number"
            continue
        if not index.isdigit():
            return f"{shown} is not of the form index:value"
        if len(index) > 15 or int(index) > MAX_SPARSE_COLUMNS:
            return (
                f"the feature index in {shown} is past the limit of {MAX_SPARSE_COLUMNS:,}. Each "
                "index up to the highest gets a coefficient, so number the features from 1"
            )
        if not finite:
            return f"the value in {shown} is not a finite number"
        if int(index) <= previous:
            return f"{shown} follows index {previous}, but indices must rise along a line"
        previous = int(index)
    return None


def _locate_fault(source: str, data: bytes) -> InputError:
    """scikit-learn's messages give no line."""
    for number, line in enumerate(io.BytesIO(data), 1):
        if fault := _fault(line.partition(b"#")[0].split()):
            return InputError(f"{source}, line {number}: {fault}.")
    return InputError(f"{source} cannot be read as LIBSVM: lines are 'label index:value ...'.")


def read_libsvm(source: str, data: bytes, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    # Rows to be scored may come without labels.
    unlabeled = re.match(rb"(?:\s|#.*)*+\d+:", data) is not None
    if unlabeled:
        data = re.sub(rb"(?m)^[ \t]*(?=\d+:)", b"0 ", data)
    try:
        # Indices stay as written. Guessing the base file by file would shift a test file's
        # columns against the training file's.
        matrix, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError):
        raise _locate_fault(source, data) from None
    finite = np.isfinite(matrix.data).all() and np.isfinite(labels).all()
    if matrix.shape[1] > MAX_SPARSE_COLUMNS + 1 or not finite:
        raise _locate_fault(source, data)
    first = 0 if options.first_index == 0 or 0 in matrix.indices else 1
    if options.first_index == 1 != first:
        raise InputError(f"{source} holds the index 0, so --first-index is not 1.")
    matrix = sparse.csr_array(matrix)[:, first:]
    lines = [n for n, line in enumerate(io.BytesIO(data), 1) if line.lstrip()[:1] not in b"#"]
    if (labels == np.round(labels)).all() and (np.abs(labels) < 2**53).all():
        labels = labels.astype(np.int64)
    frame = pd.DataFrame({} if unlabeled else {LABEL: labels}, index=range(len(labels)))
    given = options.first_index is not None
    return Table(
        source, frame, np.array(lines), sparse=matrix, first_index=first, first_given=given
    )
