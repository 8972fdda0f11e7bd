"""Run a test's code in a new interpreter, where it may change the state of the whole process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_child(code, **environment):
    """Require the code to succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
