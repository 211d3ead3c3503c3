"""Every `console` and `python` block in the docs runs, and prints what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command_reference import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
LONG_NUMBER = re.compile(r"-?\d+\.\d{9,}(?:e-?\d+)?")


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def comparable(text):
    """Without trailing spaces, and without the last digits, which depend on the processor."""
    text = LONG_NUMBER.sub(lambda number: str(float(f"{float(number[0]):.8g}")), text)
    return "".join(line.rstrip() + "\n" for line in text.strip("\n").splitlines())


def run_session(session):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "COLUMNS": "80", "PYTHONUNBUFFERED": "1"}
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        printed = subprocess.run(
            ["bash", "-c", command],
            env=environment | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ).stdout
        lines = comparable(shown).splitlines(keepends=True)
        pattern = "".join("(?:.*\n)*" if ln.strip() == "..." else re.escape(ln) for ln in lines)
        assert re.fullmatch(pattern, comparable(printed)), f"$ {command}\n{printed}"


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, title, body in FENCE.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(body, "utf-8")
        elif language == "console":
            run_session(body)
        elif language == "python":
            exec(compile(body, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text("utf-8") == reference(), "run `make docs`"
