"""Measure the error of ``estimate_prior``, and how often its interval holds the truth.

Run ``python -m benchmarks.prior``. It fails if the mean error on the target sets is above 0.02.
"""

import argparse
import csv
import time

import numpy as np

from benchmarks.datasets import data_file, table
from benchmarks.trials import draw, print_table
from pusolve import estimate_prior

TARGET = 0.02
PRIORS = (0.1, 0.3, 0.5, 0.7)
# Each set with its positive label. Label 1 of pageblocks has too few rows for 600 positives.
TARGET_SETS = (("spambase", 1), ("mushroom", 1), ("waveform", 1), ("pageblocks", 0))
OTHER_SETS = (("pageblocks", 1), ("banana", 1), ("magic", 1))


def measure(name: str, label: int, repeats: int) -> np.ndarray:
    """Return the mean absolute error, bias, coverage, interval width and seconds."""
    X, y = table(name)
    results = []
    for prior in PRIORS:
        for seed in range(repeats):
            trial = draw(X, y == label, prior, 600, 1600, seed)
            began = time.process_time()
            found = estimate_prior(trial.X_pos, trial.X_unl)
            seconds, error = time.process_time() - began, found.prior - prior
            covered = found.low <= prior <= found.high
            results.append([abs(error), error, covered, found.high - found.low, seconds])
    return np.mean(results, axis=0)


def published_km2(names: list[str]) -> float:
    """Return KM2's mean error at its largest sample size, 3,200 rows."""
    with data_file("published/ramaswamy2016_table2.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["n"] == "3200"]
    return float(np.mean([float(row["KM2"]) for row in rows if row["dataset"] in names]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10, help="draws for each prior")
    repeats = parser.parse_args().repeats

    def measure_all(sets: tuple[tuple[str, int], ...]) -> dict[str, np.ndarray]:
        return {f"{name}, label {label}": measure(name, label, repeats) for name, label in sets}

    results = measure_all(TARGET_SETS)
    mean = np.mean(list(results.values()), axis=0)
    results |= {"**mean of these**": mean} | measure_all(OTHER_SETS)
    formats = (".3f", "+.3f", ".0%", ".2f", ".1f")
    print_table(
        ["Data, positive class", "Mean error", "Bias", "Interval holds", "Width", "Seconds"],
        ([name, *map(format, values, formats)] for name, values in results.items()),
    )
    km2 = published_km2([name for name, _ in TARGET_SETS])
    print(f"Mean error {mean[0]:.4f}; target {TARGET}; KM2 as published {km2:.3f}.")
    return int(mean[0] > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
