"""The files that release 0.1.0 (commit 0bffd9e) wrote, from synthetic data. Never regenerate them.

``expected.json`` holds that release's signatures, flags and results, and ``pickled.json`` what its
pickled objects held.
"""

import json
import pickle
from pathlib import Path

import pytest

FILES = Path(__file__).with_name("files")
EXPECTED = {
    **json.loads((FILES / "expected.json").read_text()),
    **json.loads((FILES / "pickled.json").read_text()),
}


def each(group):
    """Run a test for every ``name`` of a group, with what the release gave for it as ``old``."""
    return pytest.mark.parametrize(("name", "old"), EXPECTED[group].items(), ids=EXPECTED[group])


def unpickled(name):
    return pickle.loads((FILES / f"{name}.pickle").read_bytes())
