"""The few hot loops: plain typed Python over flat arrays, in Cython's pure Python mode.

`_build.py` compiles each module here into an extension beside it, which Python then imports in
its place. Where there was no C compiler the module itself runs, and gives the same answers.
"""

from functools import cache

from bnq.errors import note

HOW_TO_COMPILE = "Install a C compiler and Python's headers, and then install bnq again."


def are_compiled() -> bool:
    from importlib.machinery import ExtensionFileLoader
    from importlib.util import find_spec
    from pkgutil import iter_modules

    names = [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]
    specs = [find_spec(f"{__name__}.{name}") for name in names]
    return all(spec and isinstance(spec.loader, ExtensionFileLoader) for spec in specs)


@cache
def advise_compiling() -> None:
    """Called by a long job. Being cached, it speaks only once in a process."""
    if not are_compiled():
        note("bnq's loops are not compiled, which makes long jobs much slower.", HOW_TO_COMPILE)
