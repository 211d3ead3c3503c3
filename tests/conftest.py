import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bnq.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def bnq_cli(tmp_path, monkeypatch):
    """Runs the command in this process and an empty folder, at 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments, stdin=None):
        arguments = [str(argument) for argument in arguments]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return run
