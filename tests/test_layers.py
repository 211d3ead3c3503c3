"""Imports go one way, and heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "bnq"
# A layer may import itself and those on earlier lines, but not its neighbours on the same line.
LAYERS = [
    "errors text methods",
    "files model runtime",
    "formats exact",
    "sampling analysis cases",
    "engine",
    "render",
    "cli",
    "__init__ __main__",
]
HEIGHT = {name: height for height, line in enumerate(LAYERS) for name in line.split()}
ONLY_IN = {"click": {"cli"}, "rich": {"cli", "render"}}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_layer_imports_only_those_below():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports_of(path):
            if top == "bnq" and rest[0] != layer and HEIGHT[rest[0]] >= HEIGHT[layer]:
                wrong.append(f"{path} imports {rest[0]}")
            if layer not in ONLY_IN.get(top, {layer}):
                wrong.append(f"{path} imports {top}")
    assert wrong == []


@pytest.mark.parametrize(
    ("arguments", "wanted", "unwanted"),
    [
        (["--help"], "click", {"numpy", "rich", "yaml", "pyarrow"}),
        (["query", "food_web", "--json"], "numpy", {"rich", "pyarrow"}),
        (["query", "food_web", "-m", "lw"], "rich", {"pyarrow", "distributed"}),
    ],
)
def test_heavy_imports_wait(arguments, wanted, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bnq", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in report.splitlines()}
    assert wanted in loaded
    assert not loaded & unwanted
