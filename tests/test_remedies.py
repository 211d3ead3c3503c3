"""No command or function advises an option that it lacks, or that it was given."""

import ast
import re
import warnings
from inspect import signature
from pathlib import Path

import click
import pytest

import bnq
from bnq.cli import COMMANDS, main, messages
from bnq.errors import BnqError, note
from bnq.remedies import worded

OPTION = r"\{([a-z_]+)(?::([\w-]+))?\}"
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"
EVERY_COMMAND = [main.get_command(click.Context(main), name) for name in COMMANDS]


def texts_in_source():
    """Each string that is no docstring, with " x" for whatever an f-string puts in."""
    for path in sorted(Path(bnq.__file__).parent.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                parts = [p.value if isinstance(p, ast.Constant) else " x" for p in node.values]
                yield "".join(parts)
            elif isinstance(node, ast.Constant) and node not in skipped:
                yield str(node.value)


REMEDIES = sorted(
    {text for text in texts_in_source() if re.search(OPTION, text) and text.endswith(".")}
)


def spelt_for(command, monkeypatch, remedy, given=None):
    context = click.Context(command)
    names = {flag.lstrip("-"): option.name for option in command.params for flag in option.opts}
    context.params = {names.get(name, name): value for name, value in (given or {}).items()}
    for name in context.params:
        context.set_parameter_source(name, click.core.ParameterSource.COMMANDLINE)
    monkeypatch.setattr(messages, "_running", context)
    return worded(remedy, messages.as_flag)


def test_the_remedies_are_found():
    assert len(REMEDIES) > 40 and "Raise {memory}." in REMEDIES


@pytest.mark.parametrize("command", EVERY_COMMAND, ids=COMMANDS)
def test_a_command_is_advised_only_its_own_options(command, monkeypatch):
    flags = {flag for option in command.params for flag in option.opts}
    for remedy in REMEDIES:
        text = spelt_for(command, monkeypatch, remedy)
        assert set(re.findall(FLAG, text)) <= flags, remedy
        assert not re.match(r"(?i)(or|with|and|exact)\b", text), remedy


@pytest.mark.parametrize("command", EVERY_COMMAND, ids=COMMANDS)
def test_an_option_that_was_given_is_named_only_to_change_it(command, monkeypatch):
    for remedy in REMEDIES:
        for name, value in re.findall(OPTION, remedy):
            text = spelt_for(command, monkeypatch, remedy, {name: value or "1"})
            flag = f"--{name.replace('_', '-')} {value}".strip()
            if re.search(rf"{flag}(?![\w-])", text):
                changes = "raise|lower|drop|another|larger|more|check|without"
                assert not value and re.search(rf"(?i)({changes})[^.]*{flag}", text), remedy


def test_every_option_in_a_remedy_exists(monkeypatch):
    for name, value in {pair for remedy in REMEDIES for pair in re.findall(OPTION, remedy)}:
        remedy = f"Use {{{name}:{value}}}."
        assert any(spelt_for(command, monkeypatch, remedy) for command in EVERY_COMMAND), remedy


@pytest.mark.parametrize("function", [bnq.learn, bnq.fit, bnq.Dataset])
def test_a_function_is_advised_only_its_own_arguments(function):
    class Troubled:
        def as_source(self):
            note("Why.", remedy)
            raise BnqError("Why.", remedy)

    options = {"naive_bayes": "A"} if function is bnq.fit else {}
    for remedy in REMEDIES:
        with warnings.catch_warnings(record=True) as notes, pytest.raises(BnqError) as caught:
            warnings.simplefilter("always")
            function(Troubled(), **options)
        assert str(notes[0].message) == str(caught.value)
        named = set(re.findall(r'`(\w+)(?:="[\w-]+")?`', str(caught.value)))
        in_remedy = {name for name, _ in re.findall(OPTION, remedy)}
        assert named & in_remedy <= set(signature(function).parameters), remedy
        if in_remedy == {"encoding"}:
            assert named == {"encoding"}


@pytest.mark.parametrize(
    ("lacking", "expected"),
    [
        ("", "Ask for less, raise T, or use M. Try N, or exact."),
        ("timeout", "Ask for less, or use M. Try N, or exact."),
        ("method", "Ask for less, or raise T. Try N, or exact."),
        ("n", "Ask for less, raise T, or use M."),
    ],
)
def test_the_other_ways_out_remain(lacking, expected):
    remedy = "Ask for less, raise {timeout}, or use {method:exact}. Try {n}, or exact."
    assert worded(remedy, lambda name, *_: None if name == lacking else name[0].upper()) == expected


def test_validate_is_not_told_to_give_steps(bnq_cli):
    Path("log.csv").write_text("Rain,Umbrella\nyes,yes\nno,no\n")
    result = bnq_cli("validate", "log.csv", "-t", "Rain", "--network", "umbrella")
    assert result.exit_code == 2 and "--steps" not in result.stderr
    with pytest.raises(bnq.QueryError) as caught:
        bnq.validate("log.csv", "Rain", "umbrella")
    assert "`steps`" not in str(caught.value)


def test_track_is_told_of_by_only_without_it(bnq_cli):
    Path("log.csv").write_text("m,_step,Umbrella\na,1,yes\na,0,no\n")
    assert "--by" in bnq_cli("track", "umbrella", "log.csv").stderr
    result = bnq_cli("track", "umbrella", "log.csv", "--by", "m")
    assert "Sort" in result.stderr and "--by" not in result.stderr


def test_an_encoding_that_failed_is_not_advised(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"Rain\n\x81\n")
    with pytest.raises(bnq.FileError) as caught:
        bnq.Engine(bnq.load("sprinkler")).score(path, encoding="cp1252")
    assert str(caught.value).endswith('Try `encoding="utf-16"`.')
