"""A file is replaced by its update only if that loses nothing."""

from pathlib import Path

import pytest

import bnq
from tests.test_process import pytestmark, shell  # noqa: F401

COMMENTED = "echo '# from the survey' >> n.yaml"
BIF = "bnq convert n.yaml -o n.bif"


@pytest.mark.parametrize(
    ("setup", "command", "file"),
    [
        ("bnq convert umbrella -o w.yaml", "convert w.yaml --steps 3 -o w.yaml", "w.yaml"),
        ("true", "convert n.yaml --to bif -o n.yaml", "n.yaml"),
        ("true", "fit c.csv --network n.yaml --to uai -o n.yaml", "n.yaml"),
        (COMMENTED, "convert n.yaml --to json -o n.yaml", "n.yaml"),
        (COMMENTED, "convert n.yaml --expand -o n.yaml", "n.yaml"),
        (f"{BIF}; echo '// Rain' >> n.bif", "convert n.bif -o n.bif", "n.bif"),
        (f"{BIF}; sed -i '1a property by Ann;' n.bif", "convert n.bif -o n.bif", "n.bif"),
        ("sed -i '1i // March' c.csv", "score n.yaml c.csv -t Rain -o c.csv", "c.csv"),
        ("sed -i '1i Weather log' c.csv", "score n.yaml c.csv -t Rain -o c.csv", "c.csv"),
    ],
)
def test_a_loss_is_refused(shell, setup, command, file):  # noqa: F811
    assert shell(setup)[0] == 0
    before = Path(file).read_bytes()
    status, _, errors = shell(f"bnq {command}")
    assert (status, "would lose" in errors, Path(file).read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("setup", "command", "file"),
    [
        (COMMENTED, "fit c.csv --network n.yaml -o n.yaml", "n.yaml"),
        (COMMENTED, "convert - -o n.yaml < n.yaml", "n.yaml"),
        (f"{COMMENTED}; ln -s n.yaml l.bif", "convert n.yaml --to yaml -o l.bif", "n.yaml"),
        (f"{COMMENTED}; ln n.yaml l.yaml", "convert l.yaml -o n.yaml", "n.yaml"),
        (f"{COMMENTED}; gzip n.yaml", "convert n.yaml.gz -o n.yaml.gz", "n.yaml.gz"),
    ],
)
def test_comments_outlast_an_update(shell, setup, command, file):  # noqa: F811
    assert shell(setup)[0] == shell(f"bnq {command}")[0] == 0
    assert "# from the survey" in bnq.dumps(bnq.load(file))


@pytest.mark.parametrize("format", ["yaml", "json", "bif", "xmlbif", "net", "xdsl", "dne", "uai"])
def test_a_file_that_bnq_wrote_may_be_rewritten(shell, format):  # noqa: F811
    network = bnq.load("sprinkler").replace(description="Survey #3 of http://lawns 100%")
    bnq.save(network, f"own.{format}")
    assert shell(f"bnq convert own.{format} -o own.{format}")[0] == 0
