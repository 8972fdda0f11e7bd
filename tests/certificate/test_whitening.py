"""The bounds on the inverse of a Gram matrix, against exact arithmetic."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from pusolve.certificate.measure import Frame, room_gram
from pusolve.certificate.whitening import (
    SparseWhitening,
    SplitWhitening,
    Whitening,
    whiten_sparsely,
)
from pusolve.linalg import sparse as factoring
from pusolve.linalg.low_rank import SparsePivoted, sparse_gram
from pusolve.linalg.rounding import gamma
from pusolve.losses import Wall
from pusolve.rows import Block


def exactly(array):
    return fmpq_mat([[fmpq(*Fraction(x).as_integer_ratio()) for x in row] for row in array])


def whitening(A, room):
    gram = sparse_gram(sparse.csr_array(A), room, 4)
    errors = np.full(A.shape[1], gamma(len(A))), 0.0
    return whiten_sparsely(gram, np.abs(A).max(axis=0), errors, 4)


@given(st.integers(0, 999), st.integers(1, 3), st.integers(0, 3), st.integers(0, 3))
def test_the_exact_move_is_within_the_bounds(seed, order, cuts, decades):
    rng, d = np.random.default_rng(seed), 24
    chain = np.delete(np.diff(np.eye(d), order, axis=0), rng.choice(d - 3, cuts), axis=0)
    A = np.vstack([chain, rng.normal(size=(order + cuts + 1, d))]) * 2.0 ** rng.integers(-3, 4, d)
    room, s = 10 ** rng.uniform(0, decades, len(A)), rng.normal(size=d)
    assert_bounds_hold(whitening(A, room), A, room, s)


@given(st.integers(0, 999), st.floats(0, 8))
def test_full_columns_beside_stiff_slacks_are_split_off(seed, decades):
    rng, n = np.random.default_rng(seed), 30
    A = np.block([[rng.normal(size=(n, 2)), np.eye(n) / 2], [np.zeros((n, 2)), np.eye(n)]])
    room, s = np.repeat([10.0**decades, 1.0], n), rng.normal(size=n + 2)
    gram, errors = sparse_gram(sparse.csr_array(A), room, np.inf), (np.full(n + 2, gamma(n)), 0.0)
    found = whiten_sparsely(gram, np.abs(A).max(axis=0), errors, 3)
    assert_bounds_hold(found, A, room, s)
    assert isinstance(found, SplitWhitening)


def assert_bounds_hold(found, A, room, s):
    rows = exactly(A)
    t = (rows.transpose() * exactly(np.diag(room)) * rows).solve(exactly(s[:, None]))
    energy = found.energy(s, 0 * s)
    assert float((exactly(s[None]) * t)[0, 0]) <= energy**2
    assert max(abs(float(each)) for each in (rows * t).entries()) <= found.reach(energy)
    assert found.solve(s) == pytest.approx([float(each) for each in t.entries()], rel=1e-4)


@given(st.integers(0, 999), st.integers(1, 2))
def test_long_rows_that_miss_a_loose_direction_give_no_bound(seed, order):
    rng = np.random.default_rng(seed)
    long = np.diff(rng.integers(-9, 10, (3, 23)), prepend=0, append=0)  # Each sums to zero.
    A = np.vstack([np.diff(np.eye(24), order, axis=0), long])
    assert whitening(A, 10 ** rng.uniform(0, 3, len(A))) is None


@pytest.mark.parametrize(("n_long", "n_loose"), [(0, 3), (1, 2), (2, 1), (4, 0)])
def test_each_long_row_holds_one_of_the_directions_that_the_short_ones_leave(n_long, n_loose):
    chains = np.delete(np.diff(np.eye(300), axis=0), [99, 199], axis=0)
    A = np.vstack([chains, np.random.default_rng(0).normal(size=(n_long, 300))])
    pivots = SparsePivoted(sparse.csr_array(A))
    assert len(pivots.dropped) == linalg.orth(pivots.null).shape[1] == n_loose
    assert np.abs(A @ pivots.null).max(initial=0) < 1e-8


def test_superlu_meets_no_zero_pivot(monkeypatch):
    """It goes on from one with wrong sizes, of which BLAS complains on the standard output."""
    pivots, splu = [], factoring.splu

    def watched(*args, **options):
        pivots.append(0.0)
        pivots[-1] = abs((found := splu(*args, **options)).U.diagonal()).min()
        return found

    monkeypatch.setattr(factoring, "splu", watched)
    twins = sparse.csr_array(np.kron(np.eye(3), np.ones((2, 2))))
    assert SparseWhitening.of(twins, np.ones(6), (np.full(6, gamma(8)), 0.0), 2) is None
    assert min(pivots) > 0


@given(st.integers(0, 999), st.integers(0, 6))
def test_a_move_stays_within_its_reach_of_each_whole_room(seed, decades):
    rng = np.random.default_rng(seed)
    A, s, whole = rng.normal(size=(12, 3)), rng.normal(size=3), 10 ** rng.uniform(0, decades, 12)
    room, wall = np.minimum(whole, 3.0), SimpleNamespace(shape=Wall(0.0, np.inf))
    gram = room_gram(Frame(np.arange(3)), wall, Block(A, 1.0, -1.0, one=0.0), room, whole)
    found, rows = Whitening.of_gram(gram.matrix, gram.extent.value, gamma(16)), exactly(A)
    moves = exactly(np.diag(room)) * rows
    moves *= (rows.transpose() * moves).solve(exactly(s[:, None]))
    shares = np.abs([float(each) for each in moves.entries()]) / whole
    assert shares.max() <= found.reach(found.energy(s, 0 * s))
    assert gram.extent.value == pytest.approx(np.abs(A.T * room / whole).max(axis=1))
