"""The names in the release's pickles of Dask problems, which only that Dask can open whole."""

import pickle

import pytest

from tests.child import run_child

ASKED_FOR = {
    "dask_inputs": ["Chunks", "_together"],
    "dask_load": ["_floats", "_weights"],
    "dask_rows": ["DaskRows"],
    "dask_survey": ["Found", "Moments"],
    "dask_table": ["Table", "Chunk", "_assemble", "_checked", "_read_matrix", "_read_vector"],
}


@pytest.mark.parametrize("module", ASKED_FOR)
def test_each_name_is_found(module):
    for name in ASKED_FOR[module]:
        found = pickle.loads(f"cpusolve.rows.{module}\n{name}\n.".encode())
        assert found.__module__.startswith("pusolve.rows.dask.")


def test_a_pickle_can_be_the_first_to_import_pusolve():
    run_child(r"import pickle; assert pickle.loads(b'cpusolve.problems.qp\nQP\n.').unpack")
