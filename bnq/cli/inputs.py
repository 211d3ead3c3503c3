"""Making the network, the engine and the findings from the options that commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import click

from bnq.cli.messages import progress_bar
from bnq.cli.options import parameter_settings

if TYPE_CHECKING:
    from bnq.api.engine import Engine
    from bnq.model.network import Network
    from bnq.query.notation import Term


class Inputs(NamedTuple):
    engine: Engine
    given: list[Term]  # from --given and --evidence
    source: str  # which network this is, for a heading


def open_inputs(network: str | Network, options: dict[str, Any]) -> Inputs:
    """Load the network, and apply whichever encoding, evidence and budget options there are."""
    from bnq import formats
    from bnq.api.engine import Engine
    from bnq.query.evidence import given_terms

    encoding = options.get("encoding")
    model = load_network(network, encoding) if isinstance(network, str) else network
    engine = Engine(model, **budget_arguments(options), steps=options.get("steps"))
    model = engine.network
    given = given_terms(model, options.get("given"))
    for path in options.get("evidence", ()):
        given += formats.load_evidence(path, model, encoding=encoding)
    source = describe_source(network) if isinstance(network, str) else ""
    return Inputs(engine, given, source)


def load_network(source: str, encoding: str | None) -> Network:
    from bnq.formats import load

    return load(source, encoding=encoding, parameters=parameter_settings())


def open_network(network: str, options: dict[str, Any]) -> Network:
    """The network, unrolled if --steps is given."""
    model = load_network(network, options["encoding"])
    return model if options["steps"] is None else model.unrolled(options["steps"])


def budget_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The budget options as keyword arguments, with a progress bar for this command."""
    arguments = {name: options.get(name) for name in ("memory", "timeout", "jobs", "scheduler")}
    return arguments | {"progress": click.get_current_context().with_resource(progress_bar())}


def describe_source(network: str) -> str:
    from bnq.formats import bundled_path

    if network == "-":
        return "network from stdin"
    return f"bundled network {network.removesuffix('.yaml')}" if bundled_path(network) else network
