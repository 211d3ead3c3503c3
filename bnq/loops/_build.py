"""Compiles the loops, for hatchling when bnq is installed and for `make compiled` in a clone.

It runs before bnq is installed, so it imports nothing of bnq. Wheels leave it out.
"""

import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOOPS = Path(__file__).parent
# A fused multiply-add rounds once where Python rounds twice, and would change the last digits.
_FLAGS = ["/fp:strict"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]


def sources_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!_]*.py"))


def compile_into(destination: Path, sources: list[Path]) -> list[Path]:
    """The extensions, of which there are none if this machine cannot compile C for Python."""
    from setuptools import Extension
    from setuptools.errors import CCompilerError, ExecError, PlatformError

    with TemporaryDirectory() as scratch:
        # An empty extension shows at once whether translating the loops is worth the time.
        probe = Path(scratch, "probe.c")
        probe.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        try:
            _run_c_compiler([Extension("probe", [str(probe)])], scratch)
        except (CCompilerError, ExecError, PlatformError) as error:
            print(f"bnq's loops will run uncompiled, and slowly: {error}", file=sys.stderr)
            return []

        from Cython.Build import cythonize

        modules = [
            Extension(f"bnq.loops.{source.stem}", [str(source)], extra_compile_args=_FLAGS)
            for source in sources
        ]
        built = _run_c_compiler(cythonize(modules, build_dir=scratch, quiet=True), scratch)
        return [Path(shutil.move(extension, destination)) for extension in built]


def _run_c_compiler(modules: list[Any], scratch: str) -> list[str]:
    from setuptools import Distribution

    command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = scratch
    command.parallel = True
    command.ensure_finalized()
    command.run()
    return [command.get_ext_fullpath(module.name) for module in modules]


def refresh(folder: Path = LOOPS) -> None:
    """Brings the extensions in a clone up to date.

    Python prefers an extension to its source, so a stale one goes even if none can replace it.
    """
    suffix = EXTENSION_SUFFIXES[0]
    for extension in folder.glob(f"*{suffix}"):
        source = folder / f"{extension.name.removesuffix(suffix)}.py"
        if not source.exists() or source.stat().st_mtime > extension.stat().st_mtime:
            extension.unlink()
    missing = [source for source in sources_in(folder) if not source.with_suffix(suffix).exists()]
    if missing:
        compile_into(folder, missing)


class CompileLoops(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = TemporaryDirectory()
        if version == "editable":
            refresh()
            return
        for extension in compile_into(Path(self._scratch.name), sources_in(LOOPS)):
            build_data["force_include"][str(extension)] = f"bnq/loops/{extension.name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__":
    refresh()
