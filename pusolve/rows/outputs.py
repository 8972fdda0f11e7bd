"""Rows for several outputs, as rows of one long vector that holds every output's coefficients.

Each is a mixture of one observation's K scores. They are multiplied through the observations, and
written out as a sparse matrix only for the rare work that needs the entries.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows.base import Meter, Reading, Rows, Summary
from pusolve.rows.block import Block, Indices, pick
from pusolve.rows.memory import MemoryRows

T = TypeVar("T")

_SPARSE_PRODUCT = 20  # With under one entry in so many, a sparse product beats a dense one.


def _combined(pulls: Array, block: Block) -> Array:
    return block.combine(pulls[:, block.start : block.start + len(block)])


def _squares(block: Block) -> Array:
    return block.column_squares(np.ones(len(block)))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The matrix S·(I ⊗ A) on some ``columns``, where A is the rows of ``inner`` with their ones.

    Column k·n + i of S is output k of observation i. What is not defined here is asked of the
    sparse matrix.
    """

    inner: Block
    mixture: Any
    columns: Indices
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.mixture.shape[0], len(self.columns)

    @property
    def _grid(self) -> tuple[int, int]:
        return self.mixture.shape[1] // len(self.inner), self.inner.n_features + 1

    @property
    def nnz(self) -> int:
        filled = (self.inner.n_entries / len(self.inner) + 1) / np.prod(self._grid)
        return int(self.mixture.nnz * filled * len(self.columns)) + 1

    @property
    def T(self) -> "Mixtures":
        return replace(self, transposed=True)

    def __matmul__(self, values: Array) -> Array:
        many, (K, width) = values if values.ndim == 2 else values[:, None], self._grid
        if self.transposed:
            pulls = np.ascontiguousarray((self._unmixing @ many).T).reshape(-1, len(self.inner))
            found = (
                self._pieces.reduce(partial(_combined, pulls), parallel=False)
                .reshape(-1, K * width)[:, self.columns]
                .T
            )
        else:
            thetas = np.zeros((many.shape[1], K * width))
            thetas[:, self.columns] = many.T
            scores = self.inner.scores(thetas.reshape(-1, width))
            found = self.mixture @ scores.reshape(len(thetas), -1).T
        return found if values.ndim == 2 else found[:, 0]

    @cached_property
    def _unmixing(self) -> Any:
        return self.mixture.T  # SciPy validates the matrix on every transposition.

    @cached_property
    def _pieces(self) -> MemoryRows:
        """The observations in blocks, which keep each chain of additions short."""
        return MemoryRows.of(self.inner)

    def __rmatmul__(self, mixture: Any) -> "Mixtures":
        return replace(self, mixture=sparse.csr_array(mixture @ self.mixture))

    def __abs__(self) -> "Mixtures":
        return Mixtures(self.inner.magnitudes(), abs(self.mixture), self.columns)

    def __getitem__(self, index: Any) -> "Mixtures":
        if not isinstance(index, tuple):
            return replace(self, mixture=self.mixture[index])
        outputs, own = np.divmod(self.columns[index[1]], self._grid[1])
        used = np.union1d(own, [self.inner.n_features])
        columns = outputs * len(used) + used.searchsorted(own)
        return Mixtures(self.inner.columns(used[:-1]), self.mixture, columns)

    def sandwich(self, middle: Any) -> Array:
        """Return MᵀHM for this matrix M, given an H that joins no two observations."""
        if _SPARSE_PRODUCT * self.inner.n_entries < len(self.inner) * self.inner.n_features:
            return (self._written.T @ (middle @ self._written)).toarray()
        (K, width), n, S = self._grid, len(self.inner), self.mixture
        joint, total = sparse.csr_array(S.T @ (middle @ S)), np.zeros((len(self.columns),) * 2)
        outputs, own = np.divmod(self.columns, width)
        places = {k: np.flatnonzero(outputs == k) for k in np.unique(outputs)}
        for rows, piece in self.inner.pieces():
            A = np.ascontiguousarray(piece.design().T)
            sides = {
                k: A if np.array_equal(own[j], range(width)) else A[own[j]]
                for k, j in places.items()
            }
            for k, mine in places.items():
                entries = joint[k * n + rows.start : k * n + rows.start + len(piece)].tocoo()
                weights = np.zeros((K, len(piece)))
                weights[entries.col // n, entries.row] = entries.data
                for other in (each for each in places if each >= k and weights[each].any()):
                    part = (sides[k] * weights[other]) @ sides[other].T
                    total[np.ix_(mine, places[other])] += part / (1 + (other == k))
        return total + total.T

    def column_squares(self, diagonal: Array) -> Array:
        weights = (self.mixture.power(2).T @ diagonal.T).T.reshape(-1, len(self.inner))
        return self._squared.combine(weights).reshape(*diagonal.shape[:-1], -1)[..., self.columns]

    @cached_property
    def _squared(self) -> Block:
        return replace(self.inner, X=self.inner.X * self.inner.X)

    def tocsr(self) -> Any:
        return self._written

    @cached_property
    def _written(self) -> Any:
        wide = sparse.kron(sparse.eye_array(self._grid[0]), self.inner.with_ones().sparse(), "csr")
        return sparse.csr_array(self.mixture @ wide[:, self.columns])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._written, name)


@dataclass(frozen=True, eq=False)
class Outputs:
    """How observations become rows. An observation's offset is its row number in these tables.

    With ``targets``, it has a row for each output. Without, its label is its class, and it has a
    row for each other class: that one's score less its own.
    """

    count: int
    targets: Array | None = None
    offsets: Array | None = None

    @property
    def per_observation(self) -> int:
        return self.count - (self.targets is None)

    @property
    def n_observations(self) -> int:
        return next((len(table) for table in (self.targets, self.offsets) if table is not None), 0)

    def rows(self, columns: Indices, block: Block) -> Block:
        n, size, ids = len(block), self.per_observation, np.asarray(block.offset, np.intp)
        each, outputs = np.arange(n).repeat(size), np.tile(np.arange(size), n)
        y: Any = -1.0 if self.targets is None else self.targets[ids].ravel()
        places, signs = [outputs * n + each], [1.0]
        if self.targets is None:
            own = np.broadcast_to(block.y, n).astype(np.intp)[each]
            places, signs = [(outputs + (outputs >= own)) * n + each, own * n + each], [1.0, -1.0]
        entries = np.tile(signs, len(each)), np.column_stack(places).ravel()
        starts = len(signs) * np.arange(len(each) + 1)
        S = sparse.csr_array((*entries, starts), (len(each), self.count * n))
        offset = 0.0 if self.offsets is None else S @ self.offsets[ids].T.ravel()
        X = Mixtures(Block(block.X, 1.0, -1.0), S, columns)
        return Block(X, pick(block.weight, each), y, block.start * size, offset, 0.0)


def _read(block: Block, reading: Reading | None) -> Block:
    if reading is None:
        return block
    return replace(MemoryRows.of(block).view(reading, Meter()).whole(), start=block.start)


def _visit(expand: Any, reading: Reading | None, visit: Callable[[Block], T], block: Block) -> T:
    return visit(_read(expand(block), reading))


def _projected(thetas: Array, block: Block) -> list[Block]:
    return [replace(block, X=block.scores(thetas).T, one=1.0)]


@dataclass(eq=False)
class OutputRows(Rows):
    """The rows that some observations become. ``kept`` picks from their K × (d + 1) columns."""

    inner: Rows
    outputs: Outputs
    kept: Indices
    reading: Reading | None = None
    meter: Meter = field(default_factory=Meter)
    shared: dict[str, Block] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.in_memory, self.storage = self.inner.in_memory, self.inner.storage
        self.n_features, self._expand = len(self.kept), partial(self.outputs.rows, self.kept)

    def __getattr__(self, name: str) -> Any:
        if name == "n_rows":  # Dask data knows its own only once it has been validated.
            return self.inner.n_rows * self.outputs.per_observation
        if name not in ("X", "y", "weight", "offset"):
            raise AttributeError(name)
        if self.in_memory:
            return getattr(self.whole(), name)
        tables = {"y": self.outputs.targets, "offset": self.outputs.offsets}
        return tables[name] if tables.get(name) is not None else {"y": -1.0, "offset": 0.0}[name]

    @property
    def n_entries(self) -> int:
        return self.inner.n_entries * self.outputs.count

    @property
    def intercepts(self) -> Indices:
        """The columns that are some output's intercept."""
        return np.flatnonzero((self.kept + 1) % (self.inner.n_features + 1) == 0)

    def validate(self, meter: Meter) -> None:
        self.inner.validate(meter)

    def summary(self) -> Summary:
        return self._describe()

    def _describe(self) -> Summary:
        return self._summary

    @cached_property
    def _summary(self) -> Summary:
        found, size, targets = (
            self.inner.summary(),
            self.outputs.per_observation,
            self.outputs.targets,
        )
        y = np.array([-1.0]) if targets is None else targets
        if targets is None:
            squares = replace(self, reading=None, meter=Meter()).reduce(_squares)
        else:
            squares = np.tile(np.append(found.squares, found.n_rows), size)[self.kept]
        chain = found.n_rows if self.in_memory else found.longest_sum
        labels = float(y.mean()), float(y.var()), float(y.min()), float(y.max())
        sizes = found.n_rows * size, found.total_weight * size, found.largest_weight
        longest = 2 * found.longest_row + 2, (chain + 1) * size, found.longest_sum + size + 64
        return Summary(*sizes, *labels, False, 0 * squares, 0 * squares, squares, *longest)

    def reduce(self, function: Callable[[Block], T], *, gram: bool = False) -> T:
        if not self.in_memory:
            visit = partial(_visit, self._expand, self.reading, function)
            return self.inner.view(Reading(), self.meter).reduce(visit, gram=gram)
        self.meter.passes += 1
        self.meter.check()
        return function(self.whole())

    def whole(self) -> Block:
        return self._whole

    @cached_property
    def _whole(self) -> Block:
        if not self.shared:
            self.shared["block"] = self._expand(self.inner.whole())
        return _read(self.shared["block"], self.reading)

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        return np.concatenate(self.reduce(lambda block: [function(block)]))

    def view(self, reading: Reading, meter: Meter) -> "OutputRows":
        return replace(self, reading=reading, meter=meter)

    def project(self, thetas: Sequence[Array]) -> MemoryRows:
        block = Block.stack(self.reduce(partial(_projected, np.array(thetas))))
        return MemoryRows.of(block, undivided=True)

    def take(self, ids: Indices) -> Block:
        size = self.outputs.per_observation
        wanted, places = np.unique(ids // size, return_inverse=True)
        block = _read(self._expand(self.inner.take(wanted)), self.reading)
        return block.take(places * size + ids % size)

    def sample(self, size: int) -> Block:
        count = max(size // self.outputs.per_observation, 1)
        return _read(self._expand(self.inner.sample(count)), self.reading)

    def narrowed(self, columns: Indices) -> "OutputRows":
        return replace(self, kept=self.kept[columns], shared={})

    def matches(self, other: Rows) -> bool:
        return other is self

    def masked(self, mask: Any) -> Rows:
        raise NotImplementedError  # Folds are made of the observations.
