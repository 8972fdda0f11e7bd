"""A random sample, on which to choose the prior and λ when the data is too large to search."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.cli.dataset import Dataset

_ROWS = 50_000
_FEWEST = 2000
_POSITIVES = 10_000
_CELLS = 20_000_000


@dataclass(frozen=True)
class SampleRates:
    """The chance that a row is drawn. Positives are often few, so they have their own."""

    positive: float
    other: float
    seed: int

    @classmethod
    def of(cls, task: str, n_rows: int, n_positive: int, width: int, seed: int) -> "SampleRates":
        most = max(min(_ROWS, _CELLS // width), _FEWEST)
        if task == "ridge":
            return cls(min(most / n_rows, 1.0), min(most / n_rows, 1.0), seed)
        positive = min(_POSITIVES, most) / max(n_positive, 1)
        return cls(min(positive, 1.0), min(most / max(n_rows - n_positive, 1), 1.0), seed)

    def draw(self, y: np.ndarray, number: int = 0) -> np.ndarray:
        """A mask over the rows of the piece with the given number."""
        chance = np.where(y != 0, self.positive, self.other)
        return np.random.default_rng([self.seed, number]).random(len(y)) < chance

    def sample_of(self, data: Dataset, X: Any, y: np.ndarray, weight: Any) -> Dataset:
        """Weight the drawn rows, so that P and U together still stand for the whole table."""
        if self.positive != self.other:
            weight = np.where(y, self.other / self.positive, 1.0) * (
                1 if weight is None else weight
            )
        return replace(data, X=X, y=y, weight=weight, n_positive=int(np.count_nonzero(y)))


def sample_in_memory(data: Dataset, seed: int) -> Dataset:
    """The data itself, unless it is large."""
    rates = SampleRates.of(data.task, data.n_rows, data.n_positive, 1, seed)
    if data.n_rows <= 2 * _ROWS:
        return data
    rows = np.flatnonzero(rates.draw(data.y))
    weight = None if data.weight is None else data.weight[rows]
    return rates.sample_of(data, data.X[rows], data.y[rows], weight)
