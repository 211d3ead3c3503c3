"""How the loops are compiled, and what bnq says where they are not."""

import ast
import os
import subprocess
import sys
import warnings
from collections import defaultdict
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from Cython.Compiler.Main import compile_single
from Cython.Compiler.Options import CompilationOptions

import bnq.loops
from bnq.loops._build import LOOPS, refresh, sources_in
from bnq.runtime.budget import Deadline

SUM = """\
# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
import cython


def total(values: cython.double[::1]):
    result: cython.double = 0
    start: cython.Py_ssize_t = 0
    n: cython.Py_ssize_t
    for n in range(values.shape[0]):
        result += values[start + n]
    with cython.nogil:
        while result > 1:
            result = halved(result)
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def halved(value: cython.double) -> cython.double:
    return value / 2
"""


def lines_by_kind(source):
    """The lines of each kind of statement, and those under each decorator or `with`."""
    lines = defaultdict(set)
    for node in ast.walk(ast.parse(source.read_text("utf-8"))):
        if isinstance(node, ast.stmt):
            lines[type(node)].update(range(node.lineno, node.end_lineno + 1))
        for mark in getattr(node, "decorator_list", getattr(node, "items", ())):
            name = ast.unparse(mark).removeprefix("cython.")
            lines[name].update(range(node.body[0].lineno, node.end_lineno + 1))
    return lines


def hot_lines_that_touch_python(source, folder):
    """A line is hot in a `for`, a `while` or a C function, unless it is a `raise`.

    Cython's annotation scores each line by its calls into Python. Without the GIL the compiler
    allows those only on the way to an error, or to ask after a call whether there was one.
    """
    options = CompilationOptions(annotate=True, output_file=str(folder / "loop.c"))
    assert compile_single(str(source), options, "loop").num_errors == 0
    lines = lines_by_kind(source)
    hot = (lines[ast.For] | lines[ast.While] | lines["cfunc"]) - lines[ast.Raise]
    without_gil = lines["nogil"] - lines["gil"]
    parts = (folder / "loop.html").read_text("utf-8").split('class="cython line score-')[1:]
    assert len(parts) >= len(source.read_text("utf-8").splitlines())
    return [
        line
        for line, part in enumerate(parts, 1)
        if line in hot and ("WithGIL" in part if line in without_gil else part[0] != "0")
    ]


@pytest.fixture
def only_once(request):
    if request.config.getoption("--uncompiled"):
        pytest.skip("It is the same either way.")


@pytest.mark.parametrize("source", sources_in(LOOPS), ids=lambda source: source.stem)
def test_no_hot_loop_touches_a_python_object(source, tmp_path, only_once):
    assert hot_lines_that_touch_python(source, tmp_path) == []


@pytest.mark.parametrize(
    ("typed", "untyped", "lines"),
    [
        ("", "", []),
        ("start: cython.Py_ssize_t = 0", "start = int('0')", [10]),
        ("values[start + n]", "float(str(values[n]))", [10]),
        ("(check=False)", "(check=True)", [13]),
        ("return value / 2", "with cython.gil:\n        return float(str(value))", [22]),
    ],
)
def test_a_python_object_in_a_hot_loop_is_noticed(typed, untyped, lines, tmp_path, only_once):
    source = tmp_path / "loop.py"
    source.write_text(SUM.replace(typed, untyped))
    assert hot_lines_that_touch_python(source, tmp_path) == lines


def test_a_stale_extension_goes_even_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    for name in ("edited", "deleted", "current"):
        (extension := tmp_path / f"{name}{EXTENSION_SUFFIXES[0]}").touch()
        os.utime(extension, (200, 200))
    for name, moment in (("edited", 300), ("current", 100)):
        (source := tmp_path / f"{name}.py").write_text(SUM)
        os.utime(source, (moment, moment))
    refresh(tmp_path)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"edited.py", "current.py", f"current{EXTENSION_SUFFIXES[0]}"}


def test_compiled_loops_do_not_import_cython():
    if not bnq.loops.are_compiled():
        pytest.skip("The loops are not compiled.")
    imports = [f"import bnq.loops.{source.stem}" for source in sources_in(LOOPS)]
    script = "; ".join([*imports, "import sys", "print({'cython', 'Cython'} & {*sys.modules})"])
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_version_says_if_the_loops_are_not_compiled(bnq_cli):
    from bnq.loops import family_fits

    is_interpreted = family_fits.__file__.endswith(".py")
    output = bnq_cli("--version").output
    assert output.startswith("bnq, version ")
    assert ("Install a C compiler" in output) == is_interpreted


def test_a_long_job_says_once_what_would_speed_it_up():
    bnq.loops.advise_compiling.cache_clear()
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        Deadline(100).check()
        assert not notes
        Deadline(100, spent=10).check()
        Deadline(100, spent=20).check()
    expected = [] if bnq.loops.are_compiled() else [bnq.loops.HOW_TO_COMPILE]
    assert [note.message.remedy for note in notes] == expected
