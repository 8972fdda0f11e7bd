"""`pusolve fit` on a large CSV, against the time that pandas takes to read it.

Run with ``python -m benchmarks.csv_fit``. The target is a ratio of at most 2.

The command reads, checks, solves, certifies and saves the model. It and ``pandas.read_csv`` each
run in a fresh process, and are timed twice: the whole process, and the work after the imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import describe_machine

TARGET = 2.0
_READ = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start, file=sys.stderr)
"""
_FIT = """
import sys, time, pusolve.cli.commands.fit
start = time.perf_counter()
pusolve.cli.main()
print(time.perf_counter() - start, file=sys.stderr)
"""


def write_data(path: Path, n_rows: int, float_format: str | None) -> None:
    rng = np.random.default_rng(0)
    labelled = rng.random(n_rows) < 0.05
    positive = labelled | (rng.random(n_rows) < 0.3)
    X = rng.normal(size=(n_rows, 20)) + 0.4 * positive[:, None]
    frame = pd.DataFrame(X).add_prefix("f").assign(label=labelled.astype(int))
    frame.to_csv(path, index=False, float_format=float_format)


def timed(script: str, *arguments: object) -> tuple[float, float]:
    """Return the seconds of the whole process, and of the work that it timed itself."""
    start = time.perf_counter()
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, float(done.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    print(describe_machine(["pandas", "numpy"]))
    print(f"{args.rows:,} × 20, double hinge, best of {args.repeats}.\n")
    print("| Numbers | File | Timed | `read_csv` | `pusolve fit` | Ratio |\n" + "|---" * 6 + "|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.csv"), Path(folder, "model.json")
        flags = ["--label", "label", "--prior", 0.3, "--lam", 1e-3, "-o", model]
        for name, float_format in [("full precision", None), ("6 decimals", "%.6f")]:
            write_data(data, args.rows, float_format)
            # In turn, so that a busy spell of the machine slows both.
            rounds = [
                (timed(_READ, data), timed(_FIT, "fit", data, *flags)) for _ in range(args.repeats)
            ]
            assert json.loads(model.read_text())["certificate"]["status"] == "optimal"
            model.unlink()
            best = np.min(rounds, axis=0).T
            for part, (read, fit) in zip(["whole process", "after imports"], best, strict=True):
                ratios.append(fit / read)
                size = data.stat().st_size / 1e6
                print(f"| {name} | {size:.0f} MB | {part} | {read:.2f} s | {fit:.2f} s | ", end="")
                print(f"{ratios[-1]:.2f} |")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
