"""Imports go one way, and heavy ones wait until they are needed."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bnq.exact

PACKAGE = Path(__file__).parent.parent / "bnq"
# A layer may import itself and those on earlier lines, but not its neighbours on the same line.
LAYERS = [
    "attachments text methods version",
    "remedies",
    "errors",
    "loops",
    "files runtime presenting",
    "model",
    "query",
    "temporal.template",
    "temporal.network",
    "formats exact data",
    "sampling",
    "numeric",
    "analysis",
    "learning",
    "temporal",
    "api",
    "render",
    "explorer",
    "cli",
    "__init__ __main__",
]
HEIGHT = {name: height for height, line in enumerate(LAYERS) for name in line.split()}
ONLY_IN = {"click": {"cli"}, "rich": {"cli", "render"}}


def imports_of(path):
    """Every import, wherever it stands. A computed name counts as all that it could be."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Call) and re.fullmatch(
            r"(importlib\.)?import_module|__import__", ast.unparse(node.func)
        ):
            name = node.args[0]
            if isinstance(name, ast.Constant):
                yield name.value.split(".")
                continue
            start = name.values[0].value
            assert start.startswith("bnq."), f"{path} could import anything"
            yield from (
                module.split(".")
                for module, other in modules().items()
                if module.startswith(start) and other != path and other.name != "__main__.py"
            )
        elif isinstance(node, ast.Attribute):
            assert ast.unparse(node) != "sys.modules", f"{path} reaches a module by its name"


def layer_of(parts):
    """From the parts of a module's name after `bnq`."""
    return next(name for name in (".".join(parts[:2]), *parts[:1], "__init__") if name in HEIGHT)


def test_each_layer_imports_only_those_below():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        layer = layer_of(path.relative_to(PACKAGE).with_suffix("").parts)
        for top, *rest in imports_of(path):
            other = layer_of(rest) if top == "bnq" else layer
            if other != layer and HEIGHT[other] >= HEIGHT[layer]:
                wrong.append(f"{path} imports {other}")
            if layer not in ONLY_IN.get(top, {layer}):
                wrong.append(f"{path} imports {top}")
    assert wrong == []


def test_only_a_few_places_know_of_time():
    allowed = ("bnq.temporal", "bnq.formats", "bnq.api.time")
    assert [
        name
        for name, path in modules().items()
        if name != "bnq"
        and not name.startswith(allowed)
        and re.search(r"TemporalNetwork|\.timing\b", path.read_text("utf-8"))
    ] == []


def test_only_its_own_files_and_the_formats_ask_which_kind_a_distribution_is():
    allowed = ("bnq.model.distributions", "bnq.model.programs.compiling", "bnq.formats")
    asks = r"isinstance\([^)]*\b(NoisyMax|Gate|Formula|Rule)\b"
    assert [
        name
        for name, path in modules().items()
        if not name.startswith(allowed) and re.search(asks, path.read_text("utf-8"))
    ] == []


def modules():
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }


def test_nothing_imports_past_the_entry_to_exact_inference():
    assert [
        f"{name} imports {'.'.join(parts)}"
        for name, path in modules().items()
        for parts in imports_of(path)
        if name != "bnq"
        and parts[:2] == ["bnq", "exact"] != name.split(".")[:2]
        and not set(parts[2:]) <= set(bnq.exact.__all__)
    ] == []


def test_the_entry_to_exact_inference_offers_no_semiring_and_no_planner():
    for name in bnq.exact.__all__:
        offered = getattr(bnq.exact, name)
        assert callable(offered), name
        assert "planning" not in offered.__module__, name
        assert name == "Scaled" or "semirings" not in offered.__module__, name


def test_plans_know_nothing_of_numbers():
    for path in (PACKAGE / "exact/planning").glob("*.py"):
        assert not {"numpy", "kernel"} & {part for parts in imports_of(path) for part in parts}


def test_there_is_no_import_cycle():
    known = modules()

    def module_of(parts):
        return next((n for n in (".".join(parts), ".".join(parts[:-1])) if n in known), "")

    graph = {name: set(map(module_of, imports_of(path))) - {name} for name, path in known.items()}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(known)


def test_a_folder_holds_about_a_dozen_files_at_most():
    counts = Counter(path.parent for path in PACKAGE.rglob("[!_]*.py"))
    assert counts.most_common(1)[0][1] <= 13


def test_the_engines_name_no_kind_of_distribution_and_the_library_no_flag():
    for name, path in modules().items():
        layer, text = [*name.split("."), ""][1], path.read_text("utf-8")
        if layer in ("exact", "sampling", "learning", "analysis", "render"):
            assert not re.search("noisy", text, re.IGNORECASE), name
        if layer != "cli" and not name.startswith("bnq.render.results"):
            assert not re.search(r"[ `]--[a-z]", text), name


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
