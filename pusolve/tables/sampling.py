"""A random sample, on which to choose the prior and λ when the data is too large to search."""

from dataclasses import dataclass
from typing import Any

import numpy as np

ROWS = 50_000
_FEWEST = 2000
_POSITIVES = 10_000
_CELLS = 20_000_000


@dataclass(frozen=True)
class Sampler:
    """The chance that a row is drawn. Positives are often few, so they have their own."""

    positive: float
    other: float
    seed: int

    @classmethod
    def of(cls, n_rows: int, n_positive: int, width: int, seed: int) -> "Sampler":
        """``n_positive`` is 0 for a regression. ``width`` limits the cells of the sample."""
        most = max(min(ROWS, _CELLS // width), _FEWEST)
        other = min(most / max(n_rows - n_positive, 1), 1.0)
        return cls(
            min(min(_POSITIVES, most) / n_positive, 1.0) if n_positive else other, other, seed
        )

    def draw(self, y: np.ndarray, number: int = 0) -> np.ndarray:
        """A mask over the rows of the piece with the given number."""
        chance = np.where(y != 0, self.positive, self.other)
        return np.random.default_rng([self.seed, number]).random(len(y)) < chance

    def weights(self, y: np.ndarray, weight: Any) -> Any:
        """Weight the drawn rows, so that P and U together still stand for the whole table."""
        if self.positive == self.other:
            return weight
        return np.where(y, self.other / self.positive, 1.0) * (1 if weight is None else weight)
