"""An editor can show what each public function takes and gives."""

import inspect
import re

import pytest

import bnq


def public_functions():
    for name in bnq.__all__:
        offered = getattr(bnq, name)
        if not inspect.isclass(offered):
            yield name, offered
            continue
        for member, method in inspect.getmembers(offered, inspect.isfunction):
            if not member.startswith("_"):
                yield f"{name}.{member}", method
    yield from ((kind.__name__, kind) for kind in (bnq.Engine, bnq.Network, bnq.Variable))


def test_every_argument_has_a_name():
    open_ended = {
        name.rpartition(".")[2]
        for name, function in public_functions()
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    assert open_ended == {"with_variable", "with_parameters"}  # Their keys come from the file.


def test_the_type_of_each_result_is_exported():
    for name, function in public_functions():
        if "." not in name or name.startswith("Engine."):
            result = str(function.__annotations__.get("return", ""))
            assert set(re.findall(r"\b[A-Z]\w+", result)) <= {*bnq.__all__, "None", "Table"}, name


def test_replace_takes_what_the_constructor_takes():
    names = list(inspect.signature(bnq.Network.replace).parameters)
    assert names[1:] == list(inspect.signature(bnq.Network).parameters)
    limited = bnq.load("umbrella").replace(steps=3)
    assert limited.replace(name="Other").steps == 3
    assert limited.replace(steps=None).steps is None


@pytest.mark.parametrize(
    ("has_network", "options", "advice"),
    [
        (True, {"folds": 2, "effort": 0}, "Drop `effort`, which is for learning without `network`"),
        (True, {"pseudo_count": 0}, "Drop `pseudo_count`, which is for `network` with `folds`"),
        (False, {"keep": "Rain"}, "Drop `keep`, which is for `network` with `folds`"),
    ],
)
def test_validate_refuses_an_option_that_would_do_nothing(has_network, options, advice):
    network = bnq.load("sprinkler")
    cases = bnq.Engine(network).sample(20, seed=1)
    with pytest.raises(bnq.QueryError, match=advice):
        bnq.validate(cases, "Rain", network if has_network else None, **options)
