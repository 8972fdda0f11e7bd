"""What a solve costs, counted from outside: loads of a chunk, chunks alive, bytes in a task."""

import weakref

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

from benchmarks.datasets import gaussian_pu
from pusolve import PUProblem, RidgeProblem, solve, solve_path
from pusolve.rows import Meter, OutOfTimeError
from pusolve.rows.dask.graph import Graph
from tests.rows.dask.data import LOSSES, OPTIONS, Source, labelled_table, named

TARGETS = {"squared": 3, "logistic": 10, "double_hinge": 25}
N, CUTS = 30_000, [1000, 9000, 20_000]


def from_frame(X, s, **options):
    source = Source(named(X, s=s), CUTS)
    frame = source.frame()
    return source, PUProblem.from_labels(frame.drop(columns="s"), frame["s"], **options)


def one_sample(X, s, **options):
    return from_frame(X, s, sampling="one-sample", **options)


def from_array_with_its_labels(X, s, **options):
    source = Source(np.column_stack([X, s]), CUTS)
    table = source.array(known=False)
    return source, PUProblem.from_labels(table[:, :-1], table[:, -1], **options)


def labels_in_memory(X, s, **options):
    source = Source(X, CUTS)
    return source, PUProblem.from_labels(source.array(), s, **options)


def split_by_the_user(X, s, **options):
    source = Source(named(X, s=s), CUTS)
    frame = source.frame()
    P, U = (frame[rows].drop(columns="s") for rows in (frame["s"], ~frame["s"]))
    return source, PUProblem(P, U, **options)


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "build",
    [from_frame, one_sample, from_array_with_its_labels, labels_in_memory, split_by_the_user],
)
def test_pu_passes(build, loss):
    source, problem = build(*labelled_table(N), loss=loss, **OPTIONS)
    repr(problem)
    assert source.passes == 0
    assert solve(problem).passes == source.passes <= TARGETS[loss]


@pytest.mark.parametrize("y", ["column", "memory", "other chunks"])
def test_ridge_passes(y):
    X = labelled_table(N)[0]
    values = X[:, 0] ** 2
    source = Source(named(X, y=values), CUTS)
    frame = source.frame()
    y = {"column": frame["y"], "memory": values, "other chunks": da.from_array(values, 5000)}[y]
    problem = RidgeProblem(frame.drop(columns="y"), y, lam=0.1)
    assert source.passes == 0
    assert solve(problem).passes == source.passes == 3


def test_labels_in_memory_beside_unknown_lengths_cost_one_count_of_the_rows():
    X, s = labelled_table(N)
    source = Source(named(X), CUTS)
    problem = PUProblem.from_labels(source.frame(), s, loss="squared", **OPTIONS)
    assert source.passes == 1
    assert solve(problem).passes == source.passes - 1 == 3


def test_a_second_look_at_misaligned_labels_is_counted():
    X, s = labelled_table(N)
    source, labels = Source(X, CUTS), Source(s, [5, 6, 7]).array(known=False)
    problem = PUProblem.from_labels(source.array(known=False), labels, loss="squared", **OPTIONS)
    assert solve(problem).passes == source.passes == 4


def test_validation_and_the_gram_matrix_are_paid_for_once():
    source, problem = from_frame(*labelled_table(N), loss="squared", **OPTIONS)
    assert [each.passes for each in solve_path(problem, [1, 0.1, 0.01])] == [2, 0, 0]
    assert solve(problem.replace(prior=0.3)).passes == 2
    assert source.passes == 4


def test_line_searches_are_counted_and_lazy_results_cost_one_pass_each():
    P, U = gaussian_pu(3000, 4)
    source = Source(U, [1000])
    solution = solve(PUProblem(P, source.array(), prior=0.8, lam=1e-4, loss="logistic"))
    scores = solution.decision_function(source.array(known=False))
    assert source.passes == solution.passes
    solution.dual.compute(), scores.compute()
    assert source.passes == solution.passes + 2


def test_a_projection_is_read_without_the_data():
    U = gaussian_pu(3000, 4)[1]
    source, meter = Source(U, [1000]), Meter()
    rows = RidgeProblem(source.array(), U[:, 0], lam=1).lowered(meter).form(1).parts[0].rows
    line = rows.project([np.ones(5), np.arange(5.0)])
    total = line.reduce(lambda block: block.X.sum(axis=0))
    np.testing.assert_allclose(total, [U.sum() + 3000, (U @ np.arange(4) + 4).sum()])
    assert source.passes == meter.passes == 2
    meter.deadline = 0
    with pytest.raises(OutOfTimeError):
        rows.reduce(len)


def test_time_limit_returns_a_true_bound():
    source, problem = from_frame(*labelled_table(N), **OPTIONS)
    stopped = solve(problem, time_limit=1e-6, strict=False)
    assert (stopped.status, stopped.claimed) == ("inaccurate", "time_limit")
    assert stopped.passes == source.passes
    assert stopped.lower_bound <= solve(problem).objective <= stopped.objective


@pytest.mark.parametrize("loss", LOSSES)
def test_few_chunks_are_alive_at_once(loss):
    X, s = labelled_table(N)
    values, alive, counts = np.column_stack([X, s]), weakref.WeakValueDictionary(), []

    def load(chunk):
        alive[len(counts)] = copy = chunk.copy()
        counts.append(len(alive))
        return copy

    table = da.from_array(values, chunks=(1000, -1)).map_blocks(load, meta=values[:0])
    with dask.config.set(scheduler="sync"):
        solve(PUProblem.from_labels(table[:, :-1], table[:, -1], loss=loss, **OPTIONS))
    assert len(counts) > 90 and max(counts) <= 2


@pytest.mark.parametrize("loss", LOSSES)
def test_functions_travel_without_the_data(loss, monkeypatch):
    sizes, calls = [], Graph.calls

    def measured(graph, function, arguments):
        sizes.append(len(cloudpickle.dumps(function)))
        return calls(graph, function, arguments)

    monkeypatch.setattr(Graph, "calls", measured)
    P, U = gaussian_pu(N, 4)
    solve_path(PUProblem(P, da.from_array(U, chunks=9000), loss=loss, **OPTIONS), [0.1, 1e-3])
    assert sizes and max(sizes) < U.nbytes / 20


def test_a_large_function_is_one_task_that_all_chunks_share():
    U = gaussian_pu(N, 4)[1]
    rows = PUProblem(U, da.from_array(U, chunks=1000), **OPTIONS).samples["U"]
    values = np.arange(float(N))
    lazy = rows.per_row(lambda block: values[block.start : block.start + len(block)])
    np.testing.assert_array_equal(lazy.compute(), values)
    layer = lazy.dask.layers[lazy.name]
    assert sum(len(cloudpickle.dumps(task)) for task in layer.values()) < 2 * values.nbytes
    assert rows.reduce(lambda block: values[block.start]) == values[::1000].sum()


def test_the_read_of_a_chunk_and_all_work_on_it_are_one_task():
    """A cluster can move a chunk to another worker only between two tasks."""
    results = []
    problem = from_frame(*labelled_table(N), loss="squared", **OPTIONS)[1]
    with Callback(posttask=lambda key, result, *_: results.append(len(cloudpickle.dumps(result)))):
        solve(problem)
    assert len(results) >= 9 and max(results) < 5000
