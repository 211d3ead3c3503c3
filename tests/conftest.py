import sys
from importlib.machinery import FileFinder, SourceFileLoader

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bnq.cli import main
from bnq.loops._build import LOOPS, refresh

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--uncompiled", action="store_true", help="run bnq/loops as plain Python")


def pytest_configure(config):
    if config.getoption("--uncompiled"):
        sys.path_importer_cache[str(LOOPS)] = FileFinder(str(LOOPS), (SourceFileLoader, [".py"]))
    else:
        refresh()


@pytest.fixture
def bnq_cli(tmp_path, monkeypatch):
    """Runs the command in this process and an empty folder, at 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments, stdin=None):
        arguments = [str(argument) for argument in arguments]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return run
