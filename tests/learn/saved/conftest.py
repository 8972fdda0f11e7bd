from tests.cli.conftest import cli, customers, encoded  # noqa: F401
