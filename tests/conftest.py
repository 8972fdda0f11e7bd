import gc
import signal
from collections import defaultdict

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks.datasets import data_folder
from tests.thinning import spare

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# The collector would otherwise walk every loaded library again and again.
gc.set_threshold(50_000, 20, 20)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave the spare cases of each ``thinned`` grid to the slow run."""
    grids = defaultdict(list)
    for item in items:
        if item.get_closest_marker("thinned") and not item.get_closest_marker("slow"):
            grids[item.path, item.originalname].append(item)
    for grid in grids.values():
        for item in spare(grid, *grid[0].get_closest_marker("thinned").args):
            item.add_marker(pytest.mark.slow)
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; tests that need it skip where it is absent."""
    folder = data_folder()
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set PUSOLVE_DATA to their folder")
    return folder


@pytest.fixture
def ctrl_c():
    """Let Ctrl-C raise, which a process that was started in the background ignores."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Test problems are small, and test processes run side by side."""
    with threadpool_limits(1):
        yield
