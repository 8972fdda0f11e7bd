"""``Path``: the solutions at many values of λ, as arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, overload

import numpy as np

from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.solvers.solution import Solution


class Path(Stored, Sequence[Solution]):
    """The solutions of one problem at many values of λ, in the order in which those were given.

    It is a sequence of ``Solution``. The dual of one is computed when it is asked for.

    Attributes
    ----------
    lams, intercepts, objectives, gaps : arrays of shape (n_lams,)
    coefs : array of shape (n_lams, n_features)
        With several outputs it has the shape (n_lams, n_outputs, n_features).
    statuses : array of str
    """

    lams: Array
    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    statuses: Any

    # Each array, and the field of a solution that it holds.
    COLUMNS: ClassVar[dict[str, str]] = {
        "coefs": "coef",
        "intercepts": "intercept",
        "objectives": "objective",
        "gaps": "gap",
        "statuses": "status",
    }

    def __init__(self, lams: Array, member: Callable[[int], Solution], **columns: Any) -> None:
        self._member, self._known = member, dict[int, Solution]()
        for name, values in {"lams": lams, **columns}.items():
            setattr(self, name, np.asarray(values))
            getattr(self, name).flags.writeable = False

    @classmethod
    def of(cls, lams: Array, solutions: Sequence[Solution]) -> "Path":
        """Return the path of some solutions."""
        columns = {key: [getattr(s, name) for s in solutions] for key, name in cls.COLUMNS.items()}
        return cls(lams, solutions.__getitem__, **columns)

    def __len__(self) -> int:
        return len(self.lams)

    @overload
    def __getitem__(self, index: int) -> Solution: ...

    @overload
    def __getitem__(self, index: slice) -> "Path": ...

    def __getitem__(self, index: int | slice) -> "Solution | Path":
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            columns = {name: getattr(self, name)[index] for name in self.COLUMNS}
            return Path(self.lams[index], lambda k: self[chosen[k]], **columns)
        if chosen not in self._known:
            self._known[chosen] = self._member(chosen)
        return self._known[chosen]

    def __iter__(self) -> Iterator[Solution]:
        return map(self.__getitem__, range(len(self)))

    def without_duals(self) -> "Path":
        """Return a copy that has no duals, and so keeps none of the data alive."""
        return Path.of(self.lams, [each.with_dual(None) for each in self])

    def __getstate__(self) -> dict[str, Any]:
        return {"lams": self.lams, "solutions": list(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Path.of(state["lams"], state["solutions"])))

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.statuses, return_counts=True), strict=True)
        statuses = ", ".join(f"{count} {status}" for status, count in counts)
        return f"Path({len(self)} values of lam: {statuses})"
