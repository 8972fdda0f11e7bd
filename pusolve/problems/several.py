"""The mean of a loss with several outputs: several targets, or several classes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pusolve.errors import InputError
from pusolve.losses import Argument, Array, LogSumExp, Loss, get_loss
from pusolve.problems.risks import (
    MeanLoss,
    MeanScore,
    load_labelled,
    reloaded,
    sample_state,
    show_mean,
    show_sample,
)
from pusolve.problems.terms import Notation, Term
from pusolve.rows import Block, Indices, MemoryRows, Rows, is_dask
from pusolve.rows.inputs import LARGEST, as_numbers
from pusolve.rows.outputs import OutputRows, Outputs


def _class_weights(count: int, block: Block) -> Array:
    weight = block.weight + np.zeros(len(block))
    labels = np.broadcast_to(block.y, len(block)).astype(np.intp)
    return np.asarray(np.bincount(labels, weight, count))


def _totals(loss: Loss, outputs: Outputs, thetas: Array, block: Block) -> tuple[Array, float]:
    weight, ids = block.weight + np.zeros(len(block)), np.asarray(block.offset, np.intp)
    offsets, totals = 0.0 if outputs.offsets is None else outputs.offsets[ids].T, []
    for theta in thetas:
        f = block.scores(theta) + offsets
        if outputs.targets is None:
            values = logsumexp(f - f[np.asarray(block.y, np.intp), np.arange(len(block))], axis=0)
        else:
            values = loss.at(f.ravel(), outputs.targets[ids].T.ravel()).reshape(f.shape).sum(axis=0)
        totals.append(np.where(weight > 0, values, 0.0) @ weight)
    return np.array(totals), weight.sum()


@dataclass(frozen=True, eq=False, repr=False)
class FlatLoss(MeanLoss):
    """An ``OutputLoss`` on the rows of the long vector. ``usual`` is its mean before any fit."""

    usual: float = 0.0

    @classmethod
    def of_runs(cls, X: Any, offset: Any, weight: Any, size: int) -> Self:
        """See ``log_sum_exp``."""
        loss = replace(get_loss("multinomial"), shape=LogSumExp(size))
        rows = MemoryRows(X, weight, -1.0, offset, undivided=True)
        return cls(loss, rows, usual=np.log(size + 1) / size)

    def __getstate__(self) -> dict[str, Any]:
        rows, shape = self.rows, self.loss.shape
        if not (isinstance(rows, MemoryRows) and isinstance(shape, LogSumExp)):
            raise TypeError("This term is derived from several outputs. Pickle their problem.")
        return {"X": rows.X, "offset": rows.offset, "weight": rows.weight, "size": shape.size}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.of_runs(**state)))

    @property
    def is_margin(self) -> bool:
        return False

    def check_labels(self) -> None:
        pass


@dataclass(frozen=True, eq=False, repr=False)
class OutputLoss(MeanLoss):
    """The mean of a loss on K scores a row. The rows' offsets are their numbers in ``outputs``."""

    outputs: Outputs = None  # type: ignore[assignment]
    classes: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | vars(self.outputs) | {"classes": self.classes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        outputs = Outputs(state["count"], state["targets"], state["offsets"])
        vars(self).update(outputs=outputs, classes=state["classes"])

    @property
    def is_margin(self) -> bool:
        return False

    @property
    def has_classes(self) -> bool:
        return bool(self.classes)

    def class_name(self, label: float) -> str:
        return repr(self.classes[int(label)])

    def shares(self) -> Array:
        """Return each class's share of the weight."""
        totals = self.rows.reduce(partial(_class_weights, len(self.classes)))
        return totals / totals.sum()

    def values(self, coefs: Array, intercepts: Array) -> Array:
        thetas = np.concatenate([coefs, intercepts[..., None]], axis=-1)
        totals, mass = self.rows.reduce(partial(_totals, self.loss, self.outputs, thetas))
        return totals / mass

    @property
    def _ids(self) -> Any:
        whole = not self.rows.in_memory or self.rows.n_rows == self.outputs.n_observations
        return slice(None) if whole else np.asarray(self.rows.offset, np.intp)

    def slopes(self, flat: Array) -> Array:
        """Return the slope in each score, given those of the rows that each observation becomes."""
        if not self.classes:
            return flat
        own = np.concatenate(self.rows.reduce(lambda block: [block.y + np.zeros(len(block))]))
        is_own, found = (
            np.arange(len(self.classes)) == own[:, None],
            np.zeros((len(own), len(self.classes))),
        )
        found[~is_own], found[is_own] = flat.ravel(), -flat.sum(axis=1)
        return found

    def tables(self) -> tuple[Any, Any]:
        """Return the targets and the offsets of these rows."""
        ids, targets, offsets = self._ids, self.outputs.targets, self.outputs.offsets
        return None if targets is None else targets[ids], None if offsets is None else offsets[ids]

    def single(self, k: int) -> MeanLoss:
        """Return the mean for one of several targets."""
        ids, targets, offsets = self._ids, self.outputs.targets, self.outputs.offsets
        assert targets is not None
        own = {"y": targets[ids, k].copy(), "offset": 0.0 if offsets is None else offsets[ids, k]}
        if isinstance(self.rows, MemoryRows):
            rows: Rows = self.rows.retargeted(**own)
        else:
            rows = reloaded(sample_state(self.rows) | own)
        return MeanLoss(self.loss, rows, self.names, self.regression)

    def flat(self, kept: Indices, usual: float) -> FlatLoss:
        loss = self.loss
        if self.classes:
            loss = replace(loss, shape=LogSumExp(len(self.classes) - 1))
        return FlatLoss(loss, OutputRows(self.rows, self.outputs, kept), usual=usual)

    def formula(self, notation: Notation) -> str:
        f = "f" if self.outputs.offsets is None else "(f + o)"
        if not self.classes:
            one = MeanLoss(self.loss, self.rows, regression=not self.single(0).is_margin)
            body = (
                one.formula(notation).replace("(f + o)", f).replace("f + o,", f.strip("()") + ",")
            )
            return notation.pick("Σₖ ", r"\sum_k ") + body
        body = notation.pick(f"log Σₖ exp {f}ₖ − {f}_y", rf"\log \sum_k \exp {f}_k - {f}_y")
        return f"{show_mean(self.rows, notation)} [{body}]"

    def __repr__(self) -> str:
        kind = "classes" if self.classes else "targets"
        shown = f"{show_sample(self.rows)}, <{self.outputs.count:,} {kind}>"
        return f"mean_loss({self.loss.name!r}, {shown})"


def _table(values: Any, name: str) -> Array:
    found = np.array(as_numbers(np.asarray(values), name), np.float64)
    if found.size and not -LARGEST <= found.min() <= found.max() <= LARGEST:
        row = np.argwhere(~(np.abs(np.atleast_1d(found)) <= LARGEST))[0, 0]
        raise InputError(f"{name} holds a value in row {row} that is missing, or too large.")
    found.flags.writeable = False
    return found


def _classes(y: Any) -> tuple[tuple[Any, ...], Array]:
    given = np.asarray(y)
    if given.ndim != 1:
        raise InputError(f"y has the shape {given.shape}, but needs one class label for each row.")
    try:
        classes, codes = np.unique(given, return_inverse=True)
        if any(label is None or label != label for label in classes):
            raise TypeError
    except TypeError:
        raise InputError(
            "y holds a missing label, or both numbers and text. Give each row a label of one kind."
        ) from None
    if len(classes) < 2 or len(classes) > max(len(given) // 2, 20):
        raise InputError(
            f"y holds {len(classes):,} distinct labels in {len(given):,} rows, but needs two "
            "classes or more, that rows share. For real targets, use the squared loss."
        )
    return tuple(classes.tolist()), codes.astype(np.float64)


def _output_loss(loss: Loss, X: Any, y: Any, sample_weight: Any, offset: Any) -> OutputLoss:
    classes, targets = (), None
    if loss.argument is Argument.CLASS:
        classes, codes = _classes(y)
    else:
        targets = _table(y, "y")
        codes = np.zeros(len(targets))
    shape = len(codes), len(classes) if targets is None else targets.shape[1]
    offsets = None if offset is None else _table(offset, "offset")
    if offsets is not None and offsets.shape != shape:
        if offsets.shape not in ((), shape[:1], (shape[0], 1), (1, shape[1])):
            raise InputError(
                f"offset has the shape {offsets.shape}, but needs {shape}, or one for each row."
            )
        offsets = np.broadcast_to(offsets[:, None] if offsets.ndim == 1 else offsets, shape)
    rows, names = load_labelled(X, codes, sample_weight, np.arange(float(len(codes))))
    if targets is not None:
        MeanLoss(loss, MemoryRows(targets[:, :1], y=targets.ravel())).check_labels()
    return OutputLoss(
        loss, rows, names, outputs=Outputs(shape[1], targets, offsets), classes=classes
    )


def log_sum_exp(rows: Any, offset: Any, weight: Any, size: int) -> Term:
    """Return the weighted mean of log(1 + Σ exp z) over each ``size`` entries of rows·w + offset.

    ``weight`` has an entry for each row, the same throughout a run. Programs that are read from
    cvxpy have this in place of classes, and no intercept.
    """
    return size * Term.of(FlatLoss.of_runs(rows, offset, weight, size))


def count_outputs(atoms: list[Any]) -> int | None:
    """Return the number of outputs that all terms agree on, or None for one plain output."""
    data = [atom for atom in atoms if isinstance(atom, MeanLoss | MeanScore)]
    kinds = {(a.outputs.count, a.classes) if isinstance(a, OutputLoss) else None for a in data}
    if (
        len({kind and kind[0] for kind in kinds}) > 1
        or len({k[1] for k in kinds if k and k[1]}) > 1
    ):
        raise InputError(
            f"The terms {', '.join(map(repr, data))} differ in their outputs or classes. Give each "
            "the same number of columns in y, or the same classes."
        )
    return next((kind[0] for kind in kinds if kind), None)


def mean_loss(
    loss: str | Loss, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> Term:
    """Return the weighted mean of a loss at the scores f(X) + offset.

    Parameters
    ----------
    loss : str or Loss
    X : matrix of shape (n, d)
        An array, a list, a frame, a SciPy sparse matrix or a Dask collection.
    y : number, or array of shape (n,) or (n, K)
        −1 or 1 for a margin loss, a count for "poisson", a share for "binomial", an amount for
        "gamma" and Tweedie losses, any label for "multinomial", and a real number for the others.
        K columns give the sum of K means. Then, as with K classes, ``coef`` is K × d.
    sample_weight : array of shape (n,), optional
    offset : number, or array of shape (n,) or (n, K), optional

    Raises
    ------
    InputError
        If the data is unusable, or a label lies outside the loss's domain.
    """
    found = get_loss(loss)
    try:
        if not found.summands and found.argument is not Argument.CLASS:
            raise InputError("this loss is not continuous. It serves for evaluation, in pu_risk().")
        if y is None:
            raise InputError("y is None. Give one label for all rows, or one per row.")
        nested = isinstance(y, list) and y and isinstance(y[0], list)
        shape: tuple[int, ...] = (len(y), len(y[0])) if nested else getattr(y, "shape", ())
        if found.argument is Argument.CLASS or (len(shape) == 2 and shape[1] > 1):
            return Term.of(_output_loss(found, X, y, sample_weight, offset))
        rows, names = load_labelled(X, y, sample_weight, offset)
    except InputError as error:
        raise InputError(f"mean_loss({found.name!r}, ...): {error}") from None
    atom = MeanLoss(found, rows, names)
    if not is_dask(rows.y):
        atom.check_labels()
    return Term.of(atom)
