"""Each test has a process of its own, since the suite's own limit would hide what happens."""

import pytest

from tests.child import run_child

OVERLAP = """
    def overlap():
        # The first thread in leaves first. Return what each sees while it holds its claim.
        first_in, second_in, first_out = (threading.Event() for _ in range(3))

        def first():
            with threads.claimed():
                first_in.set()
                second_in.wait()
                inside = limits()
            first_out.set()
            return inside

        def second():
            first_in.wait()
            with threads.claimed():
                inside = limits()
                second_in.set()
                first_out.wait()
            return inside

        with ThreadPoolExecutor(2) as pool:
            seen = [run.result() for run in [pool.submit(first), pool.submit(second)]]
            return seen, pool.submit(limits).result()
"""
START = """
    import threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, threadpoolctl
    from pusolve.linalg import threads
    from pusolve.rows import MemoryRows
"""


@pytest.mark.slow
def test_a_limit_for_each_thread_reaches_workers_and_overlapping_solves():
    # OpenMP's limit is per thread, as MKL's is, so it stands in for such a BLAS.
    test = """
    import sklearn.utils._openmp_helpers
    threadpoolctl.OpenMPController.user_api = "blas"
    threadpoolctl.OpenBLASController.user_api = "other"
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    limits = lambda: {library.get_num_threads() for library in libraries}

    rows = MemoryRows(np.broadcast_to(1.0, (2**19, 4)))
    seen = rows.reduce(lambda block: [(threading.get_ident(), limits())], gram=True)
    assert all(thread != threading.get_ident() and inside == {1} for thread, inside in seen), seen
    assert overlap() == ([{1}, {1}], {3})
    with threads.claimed() as workers:
        with threads.released(10_000):
            assert limits() == {3}
        assert (workers, limits()) == (3, {1})
    assert limits() == {3}
    """
    run_child(START + OVERLAP + test, OMP_NUM_THREADS="3")


def test_a_limit_for_the_process_is_restored_and_left_to_any_thread():
    test = """
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    limits = lambda: {library.get_num_threads() for library in libraries}
    before = limits()

    def limited():
        with threadpoolctl.threadpool_limits(1):
            return limits()

    assert overlap()[1] == limits() == before
    with threads.claimed():
        assert limits() <= {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() <= {1}
    assert limits() == before
    """
    run_child(START + OVERLAP + test, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
