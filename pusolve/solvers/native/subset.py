"""A form on a set of columns, which reuses what was copied and multiplied for the last set."""

from dataclasses import dataclass, field

import numpy as np

from pusolve.form import Form
from pusolve.losses import Array
from pusolve.rows import Block, Indices

CACHED = 2**21  # The most entries of dense columns that are kept from one set to the next.


@dataclass
class Subset:
    """Sorted ``columns``, the rows on those, and their Hessian if that is a constant."""

    columns: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    blocks: tuple[Block, ...] = ()
    gram: Array | None = None

    @classmethod
    def of(cls, small: Form, columns: Indices, gram: Array | None = None) -> "Subset":
        blocks = tuple(part.rows.whole() for part in small.parts if small.n_entries <= CACHED)
        return cls(columns, blocks, gram)

    def restricted(self, form: Form, columns: Indices) -> Form:
        """Return the form on other columns, reading only those that are not here."""
        if not self.blocks or len(columns) == form.n_features or form.parts != form.data:
            return form.restricted(columns)
        pairs = zip(form.parts, self.blocks, strict=True)
        parts = (part.on(part.rows.columns(columns, (self.columns, own))) for part, own in pairs)
        return form.having(()).restricted(columns).having(parts)

    def extended(self, small: Form, columns: Indices) -> Array | None:
        """Return the Hessian of a squared loss on other columns, if most of it is here."""
        known = np.append(np.isin(columns, self.columns, kind="table"), True)
        is_mixed = any(part.rows.whole().is_implicit for part in small.parts)
        if self.gram is None or is_mixed or 2 * np.count_nonzero(known) < len(known):
            return None
        places = np.append(self.columns.searchsorted(columns), len(self.columns))
        gram, new = self.gram.take(places, axis=0).take(places, axis=1), np.flatnonzero(~known)
        if len(new):
            blocks = ((part.shape.curvature or 0.0, part.rows.whole()) for part in small.parts)
            gram[new] = sum(block.gram_rows(bend * block.weight, new) for bend, block in blocks)
            gram[:, new] = gram[new].T
        return gram
