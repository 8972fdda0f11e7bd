import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from pusolve.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and require its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        found = main([*line.split(), *map(str, more)])
        result = Result(found, *capsys.readouterr())
        assert "Traceback" not in result.err
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def customers():
    """A table with an identifier, a date, three numbers, a category and a label."""
    rng, n = np.random.default_rng(0), 120
    positive = rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "customer id": [f"{i:04}" for i in range(n)],
            "joined": pd.date_range("2024-01-01", periods=n).strftime("%Y-%m-%d"),
            "age": rng.integers(20, 60, n) + 10 * positive,
            "balance": np.round(rng.normal(1000, 2000, n), 2),
            "usage": np.round(rng.normal(2 * positive, 1), 4),
            "region": rng.choice(["North", "South", "Süd"], n),
            "label": (positive & (rng.random(n) < 0.5)).astype(int),
        }
    )


@pytest.fixture
def encoded(customers):
    """The matrix that the command line should make of the customers, built by pandas."""
    return pd.get_dummies(customers[["age", "balance", "usage", "region"]]).to_numpy(float)
