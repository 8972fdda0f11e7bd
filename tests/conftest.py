import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks.datasets import data_folder

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; tests that need it skip where it is absent."""
    folder = data_folder()
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set PUSOLVE_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Test problems are small, and test processes run side by side."""
    with threadpool_limits(1):
        yield
