"""Ctrl-C, standard output and memory limits belong to the whole process."""

import sys

import pytest

from pusolve.solvers.backends.quiet import quiet
from tests.child import run_child


@pytest.mark.skipif(sys.platform == "win32", reason="the backends replace no handler there")
@pytest.mark.slow
def test_ctrl_c_works_after_backends_ran_in_two_threads():
    run_child("""
    import signal, time
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, pusolve

    signal.signal(signal.SIGINT, signal.default_int_handler)
    U = np.random.default_rng(0).normal(size=(400, 10))
    problem = pusolve.PUProblem(U[:50] + 1, U, prior=0.1, lam=1)
    for name in {"osqp", "cvxpy:ecos", "cvxpy:scs"}.intersection(pusolve.solvers_for(problem)):
        solve = lambda lam: pusolve.solve(problem.replace(lam=lam), name, strict=False)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(solve, np.logspace(0, -1, 8)))
        try:
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.05)
        except KeyboardInterrupt:
            continue
        raise AssertionError(f"Ctrl-C is ignored after {name}")
    """)


def test_a_thread_stays_muted_until_it_leaves_the_outer_block(capsys):
    with quiet():
        with quiet():
            print("inner")
        print("outer")
    print("after")
    assert capsys.readouterr().out == "after\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.slow
def test_the_memory_guard_sees_a_limit_on_the_address_space():
    run_child(
        """
    import mmap, resource
    import numpy as np, psutil, pytest, scipy.sparse as sp, pusolve
    from pusolve.solvers.memory_limit import too_large

    tall = sp.eye_array(6000, 5000, format="csr")
    problem = pusolve.RidgeProblem(tall, np.arange(6000), lam=1)
    for kind, use in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
        before = resource.getrlimit(kind)
        assert too_large(3e8) is None
        used = getattr(psutil.Process().memory_info(), use)
        resource.setrlimit(kind, (used + (2 << 30), before[1]))
        assert too_large(3e8) is None
        with pytest.raises(pusolve.InputError, match="GB.*ulimit"):
            pusolve.solve(problem, "closed_form")
        with mmap.mmap(-1, 3 << 29, mmap.MAP_PRIVATE):  # What is in use already counts.
            assert "ulimit" in too_large(3e8)
        resource.setrlimit(kind, before)
    """,
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
    )
