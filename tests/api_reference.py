"""Prints docs/reference/api.md from the docstrings of `bnq.__all__`. `make docs` runs it.

Signatures and fields are read from the source, so that the page is the same on every Python.
"""

import ast
import inspect

import bnq

WIDTH = 100
INTRODUCTION = """\
# API reference

These are the signatures and docstrings of everything that `import bnq` offers. `make docs` writes
this page. For examples, start with [Using bnq from Python](python.md).

In the signatures, `Given` is [evidence in any form](python.md#evidence), and `cases` is
[a table in any form](tables.md#in-python). `Listed` is a list of names, or text with commas between
them, `Pairs` is a list of arrows such as `[("A", "B")]`, and `Floats` is a NumPy array.
"""
GROUPS = (
    "The engine",
    "Functions",
    "Networks and their parts",
    "Answers to queries",
    "Other results and types",
    "Errors and warnings",
)
# The other methods of these classes serve bnq's own layers, and are no promise to its users.
METHODS_TO_LIST = {
    "Dataset": ("columns", "take", "folds"),
    "NoisyMax": (),
    "Scale": ("names",),
    "TemporalNetwork": ("unrolled",),
    "Term": (),
    "Variable": ("states", "scale", "label", "description", "table"),
}
# Of all the other classes, a user gets instances from calls and never builds one.
BUILT_BY_USERS = ("Dataset", "Engine", "Network", "NoisyMax", "Utility", "Variable")


def signature(function, name):
    """On one line if it fits, and otherwise with a line for each argument."""
    declared = function.args
    positional = [*declared.posonlyargs, *declared.args]
    defaults = [None] * (len(positional) - len(declared.defaults)) + declared.defaults
    arguments = [
        argument_text(argument, default)
        for argument, default in zip(positional, defaults)
        if argument.arg not in ("self", "cls")
    ]
    if declared.vararg:
        arguments.append(f"*{ast.unparse(declared.vararg)}")
    elif declared.kwonlyargs:
        arguments.append("*")
    arguments += map(argument_text, declared.kwonlyargs, declared.kw_defaults)
    if declared.kwarg:
        arguments.append(f"**{ast.unparse(declared.kwarg)}")

    result = ""
    if function.returns and not is_constructor(function):
        result = f" -> {ast.unparse(function.returns)}"
    if is_property(function):
        return name + result.replace(" ->", ":")
    one_line = f"{name}({', '.join(arguments)}){result}"
    if len(one_line) <= WIDTH:
        return one_line
    return "\n".join([f"{name}(", *(f"    {argument}," for argument in arguments), f"){result}"])


def argument_text(argument, default):
    if default is None:
        return ast.unparse(argument)
    return f"{ast.unparse(argument)} = {ast.unparse(default)}"


def is_constructor(function):
    return function.name in ("__init__", "__new__")


def is_property(function):
    return any(ast.unparse(each).endswith("property") for each in function.decorator_list)


def code_block(text):
    return f"```text\n{text}\n```"


def field_lines(definition, source_lines):
    """The public annotated attributes of a class, with the comments above and beside them."""
    lines = []
    for statement in definition.body:
        if isinstance(statement, ast.AnnAssign) and not statement.target.id.startswith("_"):
            first = statement.lineno - 1
            while source_lines[first - 1].lstrip().startswith("#"):
                first -= 1
            lines += source_lines[first : statement.end_lineno]
    return [line.removeprefix("    ") for line in lines]


def is_listed(public_class, method):
    if public_class.__name__ in METHODS_TO_LIST:
        return method.name in METHODS_TO_LIST[public_class.__name__]
    is_override = any(hasattr(base, method.name) for base in public_class.__bases__)
    if is_override and not ast.get_docstring(method):
        return False
    return not method.name.startswith("_")


def class_paragraphs(public_class, definition, source_lines):
    name = public_class.__name__
    bases = [base.__name__ for base in public_class.__mro__[1:] if base.__name__ in bnq.__all__]
    methods = [each for each in definition.body if isinstance(each, ast.FunctionDef)]
    constructors = [method for method in methods if is_constructor(method)]
    if name not in BUILT_BY_USERS:
        constructors = []

    if bases:
        yield f"A subclass of [`{bases[0]}`](#{bases[0].lower()})."
    if constructors:
        yield code_block(signature(constructors[-1], f"bnq.{name}"))
    yield ast.get_docstring(definition)
    yield from map(ast.get_docstring, constructors)
    if fields := field_lines(definition, source_lines):
        yield "Attributes:"
        yield code_block("\n".join(fields))
    for method in methods:
        if is_listed(public_class, method):
            yield code_block(signature(method, f"{name}.{method.name}"))
            yield ast.get_docstring(method)


def entry(name):
    public = getattr(bnq, name)
    source = inspect.getsource(public)
    definition = ast.parse(source).body[0]
    if inspect.isclass(public):
        paragraphs = list(class_paragraphs(public, definition, source.splitlines()))
    else:
        paragraphs = [code_block(signature(definition, f"bnq.{name}")), inspect.getdoc(public)]
    return "\n\n".join([f"### {name}", *filter(None, paragraphs)]) + "\n"


def group_of(name):
    public = getattr(bnq, name)
    if not inspect.isclass(public):
        return "Functions"
    if issubclass(public, BaseException):
        return "Errors and warnings"
    if issubclass(public, bnq.Answer):
        return "Answers to queries"
    if public is bnq.Engine:
        return "The engine"
    if public.__module__.startswith("bnq.model.") or issubclass(public, bnq.Network):
        return "Networks and their parts"
    return "Other results and types"


def reference():
    sections = [INTRODUCTION]
    for group in GROUPS:
        sections.append(f"## {group}\n")
        sections += [entry(name) for name in bnq.__all__ if group_of(name) == group]
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
