import pytest

from pusolve.cli import main
from tests.released.stored import FILES


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command line among the stored files, and return what it printed."""
    monkeypatch.chdir(FILES)

    def run(*words):
        code = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert code == 0, err
        return out

    return run
