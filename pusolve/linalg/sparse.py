"""Sparse factorisations, as a bordered band or by SuperLU, and what one would cost."""

from contextlib import suppress
from functools import lru_cache
from itertools import permutations
from types import SimpleNamespace
from typing import Any

import numpy as np
import qdldl
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import spilu, splu

from pusolve.linalg.rounding import gamma
from pusolve.losses import Array, PerRow

_LONGEST = 14  # Rows with more entries than this, on average, fill in unless they are a band.
_SLOWNESS = 12  # A sparse operation takes as long as this many in a dense product,
_OVERHEAD = 4000  # and so does each row and column.
_WIDEST_BAND, _WIDEST_BORDER = 24, 1000
_THINNING = 7  # Minimum degree leaves exp(−this/k) of a random graph whose mean degree is k.
_PEELED = 4  # The rounds in which leaves are taken off a graph.
_HUB = 32  # A few rows or columns with more entries than this may be all that joins the others.
_SMALL_PIVOT, _TRIES = 1e-3, 5
_GROWTH = 1e8  # An unknown that the border moves by more than this is no stable pivot.
_SHUNNED = 2.0**-16  # A row scaled by this is no pivot while there is another, and loses no bit.


def scale_rows(X: Any, factors: PerRow) -> Any:
    """Return X with each row multiplied by its factor."""
    if np.all(factors == 1):
        return X
    column = np.broadcast_to(factors, X.shape[0])
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.data *= column.repeat(np.diff(X.indptr))
        X.eliminate_zeros()
        return X
    return column[:, None] * X


def most_entries(order: int) -> float:
    """Return the count past which a row is as good as full."""
    return 30 + 4 * np.sqrt(order)


def _borders(graph: Any) -> list[Any]:
    """Return the nodes to eliminate last: the nearly full ones, or all hubs if those are few."""
    degrees = np.diff(graph.indptr)
    found, most = [degrees > most_entries(len(degrees))], min(_WIDEST_BORDER, len(degrees) / 8)
    for hubs in (degrees > _HUB / share for share in (1, 2, 4)):
        found += [hubs] if found[-1].sum() < hubs.sum() <= most else []
    return found


class _Band:
    """The LU of a symmetric matrix's rows and columns ``ids``, in the order that makes a band."""

    def __init__(self, matrix: Any, ids: Any) -> None:
        inner = matrix[ids][:, ids]
        order = reverse_cuthill_mckee(inner, symmetric_mode=True)
        self.ids, places, entries = ids[order], np.argsort(order), inner.tocoo()
        rows, columns = places[entries.row], places[entries.col]
        self._width = width = int(np.abs(rows - columns).max(initial=0))
        if width > _WIDEST_BAND:
            raise np.linalg.LinAlgError("the band is wide")
        band = np.zeros((3 * width + 1, len(ids)), order="F")
        band[2 * width + rows - columns, columns] = entries.data
        self._band, self._exchanges, failed = lapack.dgbtrf(band, width, width, overwrite_ab=1)
        if failed:
            raise np.linalg.LinAlgError("the band is singular")
        self.pivots = np.abs(self._band[2 * width])

    def solve(self, rhs: Array) -> Array:
        return lapack.dgbtrs(self._band, self._width, self._width, rhs, self._exchanges)[0]


class _Bordered:
    """The LU of a symmetric matrix that is a narrow band but for a few thick rows and columns.

    LAPACK takes the band and a dense Schur complement, many times faster than SuperLU does.
    """

    def __init__(self, matrix: Any) -> None:
        n, thick = matrix.shape[0], _borders(matrix)[0]
        # SuperLU is the quicker where many unknowns of the band would have to join the border.
        most = min(_WIDEST_BORDER, n / 2, 3 * np.count_nonzero(thick) + _WIDEST_BAND)
        for _ in range(_TRIES):
            if np.count_nonzero(thick) > most:
                raise np.linalg.LinAlgError("the border is wide")
            self._band = band = _Band(matrix, np.flatnonzero(~thick))
            self._thick = np.flatnonzero(thick)
            border = matrix[self._thick]
            probe = (np.cos(self._thick**2.0) @ border)[band.ids]
            if not (unstable := ~(np.abs(band.solve(probe)) <= _GROWTH)).any():
                break
            # A run of unknowns that are tied together is held once one of them is in the border.
            # A long chain of higher differences sags between its ends, and is held along the way.
            ends, ids = unstable & (band.pivots < _SMALL_PIVOT), band.ids[unstable]
            ids = ids[:: 1 + len(ids) // _WIDEST_BAND]
            thick[band.ids[ends] if ends.any() else ids] = True
        else:
            raise np.linalg.LinAlgError("the band is unstable")
        if len(self._thick):
            edge, corner = (border := border.toarray()).take(band.ids, 1), border[:, self._thick]
            self._moves = band.solve(edge.T)
            *self._corner, failed = lapack.dgetrf(corner - edge @ self._moves)
            if failed:
                raise np.linalg.LinAlgError("the Newton matrix is singular")

    def solve(self, rhs: Array) -> Array:
        found, thin = np.empty(len(rhs)), self._band.ids
        found[thin] = self._band.solve(rhs[thin])
        if len(self._thick):
            rest = rhs[self._thick] - rhs[thin] @ self._moves
            found[self._thick] = lapack.dgetrs(*self._corner, rest)[0]
            found[thin] -= self._moves @ found[self._thick]
        return found


def _superlu(matrix: Any, order: str, pivoting: float) -> Any:
    options = {"SymmetricMode": order != "COLAMD" or not pivoting}
    try:
        return splu(matrix, order, diag_pivot_thresh=pivoting, options=options)
    except RuntimeError as error:
        raise np.linalg.LinAlgError("the Newton matrix is singular") from error


@lru_cache(maxsize=1)  # The steps of an interior point all have the same pattern.
def _order(rows: bytes, starts: bytes, is_tangled: bool) -> Any:
    """Return the nodes of a compressed pattern in an order of minimum degree, the full ones last.

    No library gives one without a factorisation. SciPy's may drop every entry, but takes quadratic
    time among many hubs. QDLDL's does not, but is slow where the factors are dense.
    """
    indices, indptr = np.frombuffer(rows, np.intc), np.frombuffer(starts, np.intc)
    graph = sparse.csc_array((np.ones(len(indices)), indices, indptr), (len(indptr) - 1,) * 2)
    thin = np.flatnonzero(~(full := _borders(graph)[0]))
    pattern = graph[thin][:, thin] + sparse.diags_array(np.full(len(thin), 1e9))
    if is_tangled:
        return np.r_[thin[qdldl.Solver(pattern).factors()[2]], np.flatnonzero(full)]
    found = spilu(pattern, 1.0, 1, None, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return np.r_[thin[np.argsort(found.perm_c)], np.flatnonzero(full)]


def factor(matrix: Any, pivoting: float = 0.0, *, is_damped: bool = False) -> Any:
    """Factor a symmetric matrix. Without ``pivoting``, the factors are LDLᵀ.

    A saddle that ``is_damped`` on both diagonals pivots only where that fills nothing in.
    """
    with suppress(np.linalg.LinAlgError):
        if pivoting:
            return _Bordered(sparse.csr_array(matrix))
    pivoting *= not is_damped
    full, *hubs = _borders(matrix := sparse.csc_array(matrix))
    # Minimum degree is the better order, but takes quadratic time where a column is nearly full.
    # Pivoting can spoil it, too. The other orders the matrix's square, which many hubs fill.
    is_tangled = any(np.diff(matrix.indptr)[each & ~full].sum() > _WIDEST_BORDER for each in hubs)
    # A pivot in a full row would fill all the later ones, so such rows are made small.
    scale = np.where(full & bool(pivoting), _SHUNNED, 1.0)
    scaled = sparse.csc_array(matrix * scale[:, None]) if scale.min() < 1 else matrix
    if is_tangled or (not pivoting and 0 < np.count_nonzero(full) < len(full) / 2):
        rows, starts = (each.astype(np.intc).tobytes() for each in (matrix.indices, matrix.indptr))
        order = _order(rows, starts, is_tangled)
        found, places = _superlu(scaled[order][:, order], "NATURAL", pivoting), np.argsort(order)
        parts = {"nnz": found.nnz, "perm_c": found.perm_c[places]}
        parts |= {} if pivoting else {"L": found.L, "U": found.U}
        return SimpleNamespace(**parts, solve=lambda b: found.solve((scale * b.T).T[order])[places])
    found = _superlu(scaled, "COLAMD" if pivoting or full.any() else "MMD_AT_PLUS_A", pivoting)
    return found if scaled is matrix else SimpleNamespace(solve=lambda b: found.solve(scale * b))


def factoring_flops(X: Any) -> float:
    """Estimate the work of eliminating the rows and the columns of a sparse X.

    It is that of a band, after a border of few rows and columns is set aside, or that of the dense
    core to which a thin graph of any shape comes down.
    """
    most, counts = most_entries(sum(X.shape)), np.bincount(X.indices)
    is_long = counts[counts <= most].sum() > _LONGEST * X.shape[0]
    is_scattered = np.median(np.abs(np.diff(X.indices[:1000]))) > 1 if is_long else False
    if is_scattered and np.diff(X.indptr).max() <= most:
        return np.inf
    graph = sparse.block_array([[None, X], [X.T, None]], format="csr")
    borders, links = _borders(graph), graph.sign().power(2)
    hubs = borders[0] | (links @ ~borders[0] > _HUB)
    tried = [borders[0], hubs][: 1 + (borders[0].sum() < hubs.sum() <= _WIDEST_BORDER)]
    tangled = min(_core_flops(links, thick, X.shape[0]) for thick in tried)
    tangled = _SLOWNESS * tangled + _OVERHEAD * sum(X.shape)
    # Scattered rows across a chain of differences need be no longer than the chain's own.
    ends = X.indices.take([X.indptr[:-1], X.indptr[1:] - 1], mode="clip")
    is_wide = (np.abs(ends[1] - ends[0]) > _WIDEST_BAND) & (np.diff(X.indptr) > 1)
    if 0 < np.count_nonzero(is_wide) <= min(_WIDEST_BORDER, X.shape[0] / 4):
        borders.append(borders[0] | np.pad(is_wide, (0, X.shape[1])))
    return min(tangled, *(_flops_beside(graph, ~thick) for thick in borders))


def _core_flops(links: Any, thick: Any, n_rows: int) -> float:
    """Estimate the work of eliminating one side of a random bipartite graph, and then the other."""
    is_left, border, found = ~thick, float(thick.sum()), []
    for _ in range(_PEELED):  # Leaves, such as the rows of |x| ≤ t, fill nothing in.
        degrees = links @ is_left * is_left
        is_left = degrees > 1
    for own, others in permutations(np.split(degrees, [n_rows])):
        count = np.count_nonzero(others)
        core = count * np.exp(-_THINNING * count / max(float(own @ (own - 1)), 1.0))
        found.append(float((core + border) ** 3 / 3 + np.sum((own + border) ** 2)))
    return min(found)


def _flops_beside(whole: Any, thin: Any) -> float:
    """Estimate the work of eliminating a graph's thin nodes as a band, and then the others."""
    graph, border = whole if thin.all() else whole[thin][:, thin], np.count_nonzero(~thin)
    degrees, widths = np.diff(graph.indptr), np.zeros(graph.shape[0])
    if graph.nnz:
        places, linked = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True)), degrees > 0
        first = np.minimum.reduceat(places[graph.indices], graph.indptr[:-1][linked])
        widths[linked] = np.maximum(places[linked] - first, 0) / 2  # Minimum degree does better.
    if border:  # A node fills in only what its own piece of the graph touches.
        pieces = connected_components(graph, connection="strong")[1]
        touched = np.bincount(pieces, np.diff(whole.indptr)[thin] - degrees)[pieces]
        # Dissection leaves only the cuts between large regions beside all of that.
        met = 3 * np.sqrt(widths + 1) * touched / np.bincount(pieces)[pieces]
        widths += np.sqrt(touched.clip(0, border) * np.minimum(touched, met).clip(0, border))
    return _SLOWNESS * (float(widths @ widths) + border**3) + _OVERHEAD * len(thin)


def _leftmost_disc(matrix: Any, units: Array) -> float:
    """Bound the eigenvalues of a matrix's symmetric part from below, given any positive units."""
    sizes, own = abs(matrix), matrix.diagonal()
    sums = (sizes @ units + units @ sizes) / (2 * units)
    terms = np.diff(matrix.indptr).max() + np.bincount(matrix.indices).max()
    return float((own + np.abs(own) - sums * (1 + gamma(2 * int(terms) + 8))).min())


def _multiplied_out(L: Any, D: Array) -> Any:
    """Return LDLᵀ. The last columns may have filled in, and are then multiplied as dense ones."""
    heights = np.arange(len(D), 0, -1)
    first = int(np.argmax(4 * np.diff(L.indptr) >= heights))
    thin, core = L[:, :first], L[first:, first:].toarray()
    corner = sparse.block_diag([sparse.csr_array((first, first)), (core * D[first:]) @ core.T])
    return (thin @ sparse.diags_array(D[:first])) @ thin.T + corner


def least_eigenvalue(matrix: Any, factors: Any, useless: float = 0.0) -> float:
    """Prove a lower bound on the eigenvalues of a symmetric matrix, given its ``factors``.

    Inverse iteration guesses a shift. For a graph's matrix, Gershgorin's discs in the units of an
    iterate reach that. Otherwise what is left of the matrix is shown to be LDLᵀ with a positive D,
    but for a remainder that is measured. That is not tried for a bound that would be ``useless``.
    """
    order, matrix = matrix.shape[0], sparse.csr_array(matrix)
    vector = 1 + np.cos(np.arange(order) ** 2.0) / 2
    for count in range(6):
        vector = factors.solve(vector / np.linalg.norm(vector))
        if count == 1:
            floor = _leftmost_disc(matrix, np.abs(vector) + 1e-100 * np.abs(vector).max())
    if max(floor, useless) >= (shift := 0.25 / float(np.linalg.norm(vector))):
        return floor
    shifted = sparse.csr_array(matrix - shift * sparse.eye_array(order))
    found = factor(shifted)
    L, D, places = found.L, found.U.diagonal(), np.argsort(found.perm_c)
    if not D.min() > 0:
        return 0.0
    left = abs(shifted[places][:, places] - _multiplied_out(L, D))
    sizes = abs(L) @ (D * abs(L).sum(axis=0)) + abs(shifted).sum(axis=1).max()
    longest = int(np.bincount(L.indices).max())  # The most products in an entry of LDLᵀ.
    error = max(left.sum(axis=0).max(), left.sum(axis=1).max()) + gamma(longest + 8) * sizes.max()
    return shift - 1.01 * float(error)
