"""Threads and forks leave the process as they found it."""

import os
import threading

import cvxpy as cp
import numpy as np
import pytest
from flint import ctx

from pusolve import InputError, Loss, Problem, RidgeProblem, mean_loss, solve, verify
from pusolve.solvers.backends.child import solve_in_child
from pusolve.solvers.table import look_up
from tests.child import run_child


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.slow
def test_a_child_solves_whatever_another_thread_held_at_the_fork():
    run_child("""
    import contextlib, os, signal, sys, threading, time
    from numba.core.compiler_lock import global_compiler_lock
    import pusolve
    from pusolve.linalg import threads
    from pusolve.rows import MemoryRows
    from pusolve.solvers.backends.quiet import quiet

    def work():
        problem = pusolve.RidgeProblem([[0], [1], [3]], [0, 1, 2], lam=0.1, penalty=pusolve.l1())
        return pusolve.solve(problem, "coordinate_descent").status

    def hold(thing, inside):
        with thing:
            inside.set()
            time.sleep(0.1)

    work()
    stdout, computing = sys.stdout, getattr(MemoryRows._summary, "lock", contextlib.nullcontext())
    for thing in threads._lock, computing, global_compiler_lock, quiet():
        other = threading.Thread(target=hold, args=(thing, inside := threading.Event()))
        other.start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(20)
            with global_compiler_lock:
                os._exit(work() != "optimal" or sys.stdout is not stdout)
        assert os.waitpid(child, 0)[1] == 0, thing
        other.join()
    """)


def test_overlapping_proofs_keep_their_precision_and_restore_the_callers(monkeypatch):
    monkeypatch.setattr(ctx, "prec", 61)
    problem = RidgeProblem([[0], [1], [3]], [0, 1, 2], lam=1)
    solution, inside, over, seen = solve(problem), threading.Event(), threading.Event(), []

    def outlast(line):
        inside.set()
        over.wait(20)
        seen.append(ctx.prec)

    other = threading.Thread(target=lambda: verify(problem, solution, progress=outlast))
    verify(problem, solution, progress=lambda _: other.ident or (other.start(), inside.wait(20)))
    over.set()
    other.join()
    assert min(seen) > ctx.prec == 61


@pytest.mark.slow
def test_a_second_process_takes_a_loss_of_lambdas():
    parts = (lambda m: np.exp(-m), lambda m: -np.exp(-m), lambda m: np.exp(-m))
    loss = Loss.smooth(*parts, cvxpy=lambda m: cp.exp(-m))
    problem = Problem(mean_loss(loss, [[0], [1], [3]], [-1, 1, -1]), lam=1)
    found = solve_in_child(lambda: look_up("cvxpy:clarabel").solve(problem), 60, False)
    assert found.coef == pytest.approx(solve(problem).coef, abs=1e-4)
    with pytest.raises(InputError, match="cannot be sent"):
        solve_in_child(threading.Lock().locked, 60, False)
