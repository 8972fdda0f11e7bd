"""Every risk meets every penalty and every constraint, on real tables, against cvxpy by hand."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

import pusolve as ps
from benchmarks.datasets import table
from pusolve.solvers.native.plan import NATIVE
from tests.problems.grid import CONSTRAINTS, PENALTIES, RISKS, Case

# Each pair of a risk and a penalty takes two constraints, in a way that covers all pairs.
GRID = [
    (risk, penalty, CONSTRAINTS[(i + j + shift) % len(CONSTRAINTS)])
    for (i, risk), (j, penalty), shift in product(enumerate(RISKS), enumerate(PENALTIES), (0, 3))
]


def rows(seed):
    X, labels = table(("wine", "breast_cancer")[seed // 2 % 2])
    X, labels = X[:: len(X) // 80, :10], labels[:: len(X) // 80]
    X = X if seed % 3 else (X - X.mean(axis=0)) / X.std(axis=0)
    return X if seed % 5 else sparse.csr_array(X), labels


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(len(GRID)), ids=["-".join(each) for each in GRID])
def test_auto_is_certified_and_agrees_with_cvxpy(seed):
    case = Case(*rows(seed), *GRID[seed], seed)
    solution, program = ps.solve(case.problem, strict=False), case.program
    program.solve("CLARABEL")
    assert solution.solver in NATIVE
    assert solution.status == program.status.removesuffix("_inaccurate")
    if solution.status == "unbounded":
        return
    assert solution.objective == pytest.approx(program.value, rel=2e-6, abs=2e-6)
    case.assign(solution)
    assert program.objective.value == pytest.approx(solution.objective, rel=1e-9, abs=1e-11)
    assert all(np.max(each.violation()) <= 1e-9 for each in program.constraints)
