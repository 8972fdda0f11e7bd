"""What the problems on a positive and an unlabeled sample share."""

from typing import Any, Self

from pusolve.errors import InputError, unknown_choice
from pusolve.options import as_prior
from pusolve.problems.labels import ChunkedLabels, positive_mask
from pusolve.problems.risks import relabelled
from pusolve.problems.terms import Term
from pusolve.public.margins import MarginProblem
from pusolve.rows import Rows, is_dask, load_rows, load_sample
from pusolve.rows.inputs import column_names
from pusolve.rows.load import beside_memory, check_columns

SAMPLINGS = ("two-sample", "one-sample")


class TwoSampleProblem(MarginProblem):
    """A problem on positives P and unlabeled rows U."""

    X_pos: Any
    X_unl: Any
    prior: float
    pos_weight: Any
    unl_weight: Any
    _positives: Rows
    _unlabeled: Rows

    DATA = ("X_pos", "X_unl", "pos_weight", "unl_weight")

    @classmethod
    def from_labels(
        cls,
        X: Any,
        s: Any,
        *,
        prior: float,
        lam: float,
        sampling: str = "two-sample",
        pos_label: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Self:
        """Build the problem from one table and a column that marks its labelled positives.

        Parameters
        ----------
        X : matrix of shape (n, d)
        s : array of shape (n,)
            0/1, −1/1 or booleans; or any two values, with ``pos_label``. ``X``, ``s`` and
            ``sample_weight`` may be Dask collections, whose values the first solve checks.
        sampling : {"two-sample", "one-sample"}
            With "two-sample", U is the rows without a label and ``prior`` the share of positives
            among them. With "one-sample", the labelled rows were picked at random from the
            table's positives: U is every row and ``prior`` the share in the whole table.
        sample_weight : array of shape (n,), optional
        **options
            The constructor's other arguments, such as ``loss``.
        """
        if sampling not in SAMPLINGS:
            raise unknown_choice("sampling", sampling, SAMPLINGS)
        for name in options.keys() & {"pos_weight", "unl_weight"}:
            raise InputError(f"from_labels takes sample_weight, one for each row, not {name}.")
        options |= {"prior": prior, "lam": lam}
        labels = ChunkedLabels(pos_label, needs_unlabeled=sampling == "two-sample")
        if is_dask(X):
            return cls._from_dask(X, s, labels, sample_weight, options)
        rows, names = load_rows(X, "X", weight=sample_weight)
        labelled = positive_mask(beside_memory(s, "s", rows.n_rows, "X"), pos_label)[0]
        if len(labelled) != rows.n_rows:
            raise InputError(
                f"s has {len(labelled)} labels, but X has {rows.n_rows} rows. Give one label a row."
            )
        if sampling == "two-sample" and labelled.all():
            raise InputError("Every row is labelled, so U is empty. Add unlabeled rows.")
        pos = labelled.nonzero()[0]
        unl = (~labelled).nonzero()[0] if sampling == "two-sample" else slice(None)
        if sample_weight is not None:
            options |= {"pos_weight": rows.weight[pos], "unl_weight": rows.weight[unl]}
        problem = cls(*(rows.as_given.X[side] for side in (pos, unl)), **options)
        return problem.named(names) if names else problem

    @classmethod
    def _from_dask(
        cls, X: Any, s: Any, labels: ChunkedLabels, weight: Any, options: dict[str, Any]
    ) -> Self:
        from pusolve.rows.dask.load import split_dask

        if not is_dask(s):
            s = positive_mask(s, labels.pos_label)[0]
            labels = ChunkedLabels(True, labels.needs_unlabeled)
        pos, unl = split_dask(X, s, labels, weight, keep_labelled=not labels.needs_unlabeled)
        if weight is not None:
            options |= {"pos_weight": pos.weight, "unl_weight": unl.weight}
        problem = cls(pos.X, unl.X, **options)  # type: ignore[call-arg]
        # These two check the labels as well, and report a fault by its row in the whole table.
        problem._set(_positives=pos, _unlabeled=unl)
        return problem.named(column_names(X))

    def _check_options(self) -> None:
        super()._check_options()
        self._set(prior=as_prior(self.prior))

    def _load(self) -> None:
        pos, pos_names = load_sample(
            self.X_pos, "X_pos", weight=self.pos_weight, weight_name="pos_weight"
        )
        unl, names = load_sample(
            self.X_unl, "X_unl", weight=self.unl_weight, weight_name="unl_weight"
        )
        check_columns("X_pos", pos.n_features, pos_names, "X_unl", unl.n_features, names)
        pos.y = 1.0
        self._set(
            _positives=pos,
            _unlabeled=unl,
            feature_names=names or pos_names,
            X_pos=pos.as_given.X,
            X_unl=unl.as_given.X,
            pos_weight=None if self.pos_weight is None else pos.weight,
            unl_weight=None if self.unl_weight is None else unl.weight,
        )

    @property
    def samples(self) -> dict[str, Rows]:
        return {"P": self._positives, "U": self._unlabeled}

    def _on_positives(self, y: float) -> Term:
        """Return π·mean_P ℓ(y·f)."""
        return self.prior * self._mean_loss(relabelled(self._positives, y))
