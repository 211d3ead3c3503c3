"""A query's conditions and formula, as further nodes of the network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from bnq.errors import QueryError
from bnq.model.factors import Scope
from bnq.model.formulas.expression import Expression, FormulaError
from bnq.model.network import Network, with_extension
from bnq.model.nodes import Extension
from bnq.model.programs.compiling import Compiler
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.tabulating import Summand
from bnq.model.variables import Variable
from bnq.query.notation import Term

_MOST_PARTS = 2000  # of a formula that is spelt out
_MOST_LEVELS = 5  # of totals within totals


def extended(
    network: Network, conditions: Sequence[Term], mean_of: Term | None
) -> tuple[Network, list[Summand]]:
    """The network with a node for each condition, and the summands of the formula `mean_of`.

    All are compiled together, so that they see one and the same number for a variable. If tables
    cannot hold them, each condition gets a node that only stands for it.
    """
    by_text = {term.about or term.variable: term.condition for term in conditions if term.condition}
    formulas = []
    if mean_of and mean_of.condition:
        formulas.append(_with_totals_spelt_out(network, with_payoffs(network, mean_of.condition)))
    names = list(dict.fromkeys(n for part in (*by_text.values(), *formulas) for n in part.names()))
    tabulator = Compiler(network.variables, network.nodes.number).tabulator(names)
    try:
        truth_nodes = [tabulator.truth(test) for test in tabulator.tests(list(by_text.values()))]
        summands = [
            summand
            for formula in formulas
            for summand in tabulator.summands(formula, may_add_nodes=True)
        ]
    except (NotExactError, FormulaError):  # A fault matters only if a possible case has it.
        return _with_placeholders(network, list(by_text)), []

    # The tabulator numbers its nodes from 0: first the named variables, and then its new ones.
    first_new = len(network.graph.sizes)
    new_nodes = range(first_new, first_new + len(tabulator.links))
    in_network = [*map(network.nodes.number, names), *new_nodes]

    def placed(scope: Scope) -> Scope:
        return tuple([in_network[node] for node in scope])

    steps = {
        node: Variable(f"step {node - first_new + 1}", hidden.states)
        for node, hidden in zip(new_nodes, tabulator.nodes[len(names) :])
    }
    condition_nodes = dict(zip(by_text, placed(tuple(truth_nodes))))
    _, spread, edges = tabulator.tables()
    nodes = steps | _condition_variables(condition_nodes)
    extension = Extension(nodes, condition_nodes, spread, edges=edges)
    links = [(placed(scope), table) for scope, table in tabulator.links]
    summands = [summand._replace(scope=placed(summand.scope)) for summand in summands]
    return with_extension(network, links, extension), summands


def _with_placeholders(network: Network, conditions: list[str]) -> Network:
    """The network with a node for each condition, whose table means nothing."""
    nodes = {text: node for node, text in enumerate(conditions, len(network.graph.sizes))}
    extension = Extension(_condition_variables(nodes), nodes, is_tabulated=False)
    return with_extension(network, [((), np.full(2, 0.5))] * len(nodes), extension)


def _with_totals_spelt_out(network: Network, formula: Expression) -> Expression:
    """The formula with the definition of each total in place of its name.

    A total of discrete values may have too many values for states, and yet an exact mean.
    """
    for _ in range(_MOST_LEVELS):
        totals = {
            name: variable.distribution.formula
            for name in formula.names()
            if not (variable := network[name]).states and variable.nature == "discrete"
            if variable.distribution and variable.distribution.formula
            if not variable.distribution.formula.is_random
        }
        if not totals:
            return formula
        longer = formula.substituted(totals)
        if next(islice(longer.walk(), _MOST_PARTS, None), None):
            return formula
        formula = longer
    return formula


def _condition_variables(nodes: dict[str, int]) -> dict[int, Variable]:
    return {node: Variable(f"[{text}]", ("false", "true")) for text, node in nodes.items()}


def with_payoffs(network: Network, formula: Expression) -> Expression:
    """The formula with each utility's own formula or table in place of its name."""
    utilities, payoffs = {utility.name: utility for utility in network.utilities}, {}
    mentions = Counter(part.value for part in formula.walk() if part.operation == "variable")
    for name in mentions.keys() & utilities.keys():
        utility = utilities[name]
        rule, values = utility.rule, utility.values
        # A table of means would lose how the payoff varies within one case of the parents.
        if rule and (rule.text or rule.spread or rule.edges or values is None):
            payoffs[name] = rule.as_formula()
            if mentions[name] > 1 and payoffs[name].is_random:
                raise QueryError(f"{name} is random, and stands twice. Make it a variable.")
        else:
            payoffs[name] = Expression.table(values, utility.parents)
    return formula.substituted(payoffs) if payoffs else formula
