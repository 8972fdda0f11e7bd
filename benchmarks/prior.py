"""Measure the error of ``estimate_prior``, and how often its interval holds the truth.

Run ``python -m benchmarks.prior``. It fails if the mean error on the target sets is above 0.02, or
above 0.04 with repeated rows.
"""

import argparse
import csv
import time

import numpy as np

from benchmarks.datasets import data_file, table
from benchmarks.trials import draw, print_table
from pusolve import estimate_prior

TARGET, TARGET_WITH_COPIES = 0.02, 0.04
RARE_PRIOR = 0.01
PRIORS = (0.1, 0.3, 0.5, 0.7)
# Each set with its positive label. Label 1 of pageblocks has too few rows for 600 positives.
TARGET_SETS = (("spambase", 1), ("mushroom", 1), ("waveform", 1), ("pageblocks", 0))
OTHER_SETS = (("pageblocks", 1), ("banana", 1), ("magic", 1))


def measure(name: str, label: int, repeats: int, most_copies: int = 1) -> np.ndarray:
    """Return the mean absolute error, bias, coverage, interval width and seconds."""
    X, y = table(name)
    results = []
    for prior in PRIORS:
        for seed in range(repeats):
            trial = draw(X, y == label, prior, 600, 1600, seed)
            rng = np.random.default_rng(seed)
            pos, unl = (
                rows.repeat(rng.integers(1, most_copies + 1, len(rows)), axis=0)
                for rows in (trial.X_pos, trial.X_unl)
            )
            began = time.process_time()
            found = estimate_prior(pos, unl)
            seconds, error = time.process_time() - began, found.prior - prior
            covered = found.low <= prior <= found.high
            results.append([abs(error), error, covered, found.high - found.low, seconds])
    return np.mean(results, axis=0)


def measure_rare(name: str, label: int, repeats: int) -> list[str]:
    """Describe the estimate over the truth, its coverage, and how often a large error is silent."""
    X, y = table(name)
    trials = (draw(X, y == label, RARE_PRIOR, 400, 5000, seed) for seed in range(repeats))
    found = [estimate_prior(trial.X_pos, trial.X_unl) for trial in trials]
    ratios = np.array([each.prior for each in found]) / RARE_PRIOR
    covered = [each.low <= RARE_PRIOR <= each.high for each in found]
    close, vague = np.abs(np.log(ratios)) <= np.log(1.5), [each.vague for each in found]
    shares = (close, covered, vague, ~(close | vague))
    spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    return [spread, *(f"{np.mean(share):.0%}" for share in shares)]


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
    print(f"Mean error {mean[0]:.4f}; KM2 as published {km2:.3f}.")
    copied = np.mean([measure(*each, max(repeats // 3, 1), 4) for each in TARGET_SETS], axis=0)
    print(
        f"With each row listed one to four times: error {copied[0]:.3f}, holds {copied[2]:.0%}.\n"
    )
    print_table(
        [
            "Prior 0.01",
            "Estimate / truth",
            "Within 1.5",
            "Interval holds",
            "Warns",
            "Off, and silent",
        ],
        (
            [f"{name}, label {label}", *measure_rare(name, label, repeats)]
            for name, label in TARGET_SETS + OTHER_SETS
        ),
    )
    return int(mean[0] > TARGET or copied[0] > TARGET_WITH_COPIES)


if __name__ == "__main__":
    raise SystemExit(main())
