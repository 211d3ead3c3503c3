import json
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from pytest import approx

import bnq


def test_a_wheel_works_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parent.parent)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path / "site", text=True)

    found = python("-c", "from bnq.formats import bundled_path; print(bundled_path('asia'))")
    assert Path(found.strip()).resolve().is_relative_to(tmp_path.resolve())
    answer = json.loads(python("-m", "bnq", "query", "food_web.yaml", "P(H=h)", "--json"))
    assert answer["p"] == approx(0.436774)


def test_every_public_name_loads():
    assert [name for name in bnq.__all__ if not callable(getattr(bnq, name))] == []
