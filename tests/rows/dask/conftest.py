import pytest

pytest.importorskip("dask.dataframe")
