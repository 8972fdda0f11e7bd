import pytest

from pusolve.cli.console import Console
from pusolve.cli.dataset import load_dataset
from pusolve.cli.inputs import opened, read_options, request
from pusolve.cli.parser import build_parser
from tests.cli.conftest import cli, customers, encoded  # noqa: F401


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Read a file as `fit` does, without solving. Returns the data set and the notes."""
    monkeypatch.chdir(tmp_path)
    parser = build_parser()

    def run(contents, flags="--label label", name="data.csv"):
        if contents is not None:
            data = contents if isinstance(contents, bytes) else contents.encode()
            (tmp_path / name).write_bytes(data)
        args, console = parser.parse_args(["fit", name, *flags.split()]), Console(as_json=False)
        with opened(args, console, [name]) as (sources, workers):
            data, _ = load_dataset(sources, request(args), read_options(args, console), workers)
        return data, "\n".join(console.notes)

    return run
