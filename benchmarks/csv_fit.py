"""`pusolve fit` on a large CSV, against the time that pandas takes to read it.

Run with ``python -m benchmarks.csv_fit``. The target is a ratio of at most 2.

``pandas.read_csv`` is timed alone, in a process that has already imported pandas. The command is
timed whole: starting Python, reading, checking, solving, certifying and saving the model.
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

TARGET = 2.0
_READ = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


def write_data(path: Path, n_rows: int, float_format: str | None) -> None:
    rng = np.random.default_rng(0)
    labelled = rng.random(n_rows) < 0.05
    positive = labelled | (rng.random(n_rows) < 0.3)
    X = rng.normal(size=(n_rows, 20)) + 0.4 * positive[:, None]
    frame = pd.DataFrame(X).add_prefix("f").assign(label=labelled.astype(int))
    frame.to_csv(path, index=False, float_format=float_format)


def python(*arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"{args.rows:,} × 20, pandas {pd.__version__}, best of {args.repeats}")
    print(f"{'numbers':<16}{'MB':>5}{'read_csv':>10}{'fit':>8}{'of it, solve':>14}{'ratio':>7}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.csv"), Path(folder, "model.json")
        flags = ["--label", "label", "--prior", 0.3, "--lam", 1e-3, "--json", "-o", model]
        for name, float_format in [("full precision", None), ("6 decimals", "%.6f")]:
            write_data(data, args.rows, float_format)
            reads, fits = [], []
            # In turn, so that a busy spell of the machine slows both.
            for _ in range(args.repeats):
                reads.append(float(python("-c", _READ, data)[1]))
                fits.append(python("-m", "pusolve", "fit", data, *flags))
            seconds, printed = min(fits)
            report = json.loads(printed)
            assert report["status"] == "optimal" and report["n_rows"] == args.rows
            ratios.append(seconds / min(reads))
            print(
                f"{name:<16}{data.stat().st_size / 1e6:>5.0f}{min(reads):>9.2f}s{seconds:>7.2f}s"
                f"{report['seconds']:>13.2f}s{ratios[-1]:>7.2f}"
            )
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
