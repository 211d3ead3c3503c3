"""Every `console` and `python` block in the docs runs, and prints what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import api_reference, command_reference

ROOT = Path(__file__).resolve().parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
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


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links_in(page):
    """Each file that the page links to, with the link's anchor or else an empty string."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_links_lead_somewhere(page):
    for target, anchor in links_in(page):
        assert target.exists()
        assert not anchor or anchor in anchors_in(target), target


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_in(README)}
    assert [page_id(page) for page in PAGES if page not in listed and page != README] == []


@pytest.mark.parametrize(
    ("page", "generator"),
    [("docs/commands.md", command_reference), ("docs/reference/api.md", api_reference)],
    ids=["commands", "api"],
)
def test_the_generated_references_are_current(page, generator):
    assert (ROOT / page).read_text("utf-8") == generator.reference(), "run `make docs`"
