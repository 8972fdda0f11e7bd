"""A real cluster of two worker processes, on loopback."""

import logging
import os
import signal

import dask.dataframe as dd
import numpy as np
import pytest

from pusolve import InputError, PUProblem, solve
from tests.rows.dask.data import OPTIONS, assert_same_optimum, labelled_table, named

distributed = pytest.importorskip("distributed")


@pytest.fixture
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def pu_problem(frame, **options):
    return PUProblem.from_labels(frame.drop(columns="s"), frame["s"], **OPTIONS | options)


def tasks_run(dask_worker):
    return dask_worker.state.executed_count


@pytest.mark.slow
def test_a_cluster_certifies_and_survives_the_loss_of_a_worker(client, tmp_path):
    """One test, because starting the workers takes longer than all that they then do."""
    X, s = labelled_table(30_000)
    dd.from_pandas(named(X, s=s), 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    for loss in ("squared", "double_hinge"):
        expected = solve(PUProblem.from_labels(X, s, loss=loss, **OPTIONS))
        before = client.run(tasks_run)
        found = solve(pu_problem(frame, loss=loss))
        assert all(count > before[worker] for worker, count in client.run(tasks_run).items())
        assert_same_optimum(found, expected)
    assert found.dual.mean().compute() == pytest.approx(2 * OPTIONS["prior"])
    with pytest.raises(InputError, match="NaN at row 0"):
        solve(pu_problem(frame.assign(x0=np.nan)))

    # Each of these two partitions is made from shuffled pieces that sit on both workers.
    shuffled = frame.shuffle("x0", npartitions=4).repartition(npartitions=2)
    assert_same_optimum(solve(pu_problem(shuffled)), expected)

    # The doomed worker holds chunks, and scores such as a line search keeps.
    held = frame.persist()
    distributed.wait(held)
    problem = pu_problem(held)
    line = pu_problem(held).samples["U"].project([np.ones(5)])
    assert line.reduce(lambda block: block.X.sum()) == pytest.approx(X[~s].sum() + 30_000)
    doomed = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
    pid, lines = client.run(os.getpid)[doomed], []

    def stop_worker(line):
        if not lines:
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        lines.append(line)

    found = solve(problem, progress=stop_worker)
    assert int(lines[0].rpartition("pass ")[2]) < found.passes
    assert doomed not in client.nthreads()
    assert_same_optimum(found, expected)
    assert line.reduce(lambda block: block.X.sum()) == pytest.approx(X[~s].sum() + 30_000)
